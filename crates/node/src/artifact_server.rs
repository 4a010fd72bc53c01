//! Programs and image archives that a control-plane node keeps for machines which join by themselves.
//!
//! Each is named by its digest, which its taker has from user data or a signed release. So plain HTTP will do.

use std::convert::Infallible;
use std::net::{IpAddr, Ipv4Addr};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::TryStreamExt;
use http::{Request, Response, StatusCode};
use http_body_util::{Either, Empty, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use kubeplumb_protocol::paths::ARTIFACTS;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_util::io::ReaderStream;

use crate::live::command;
use crate::programs;

pub const PORT: u16 = 6444;
/// Gives up on a node that is away or stalls, so that the next is tried.
pub const CURL: &str =
    "curl --fail --silent --show-error --noproxy * --connect-timeout 5 --speed-time 30 --speed-limit 1000 --output";

/// Opens its port only once there are artifacts.
pub async fn serve(address: IpAddr) -> Result<Infallible> {
    while !Path::new(ARTIFACTS).exists() {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    serve_from(TcpListener::bind((address, PORT)).await?, ARTIFACTS.into()).await
}

async fn serve_from(listener: TcpListener, folder: PathBuf) -> Result<Infallible> {
    // Anyone on the nodes' network may connect, and the controller needs descriptors of its own.
    let connections = Arc::new(Semaphore::new(128));
    loop {
        let permit = connections.clone().acquire_owned().await?;
        let connection = TokioIo::new(listener.accept().await?.0);
        let folder = folder.clone();
        let service = service_fn(move |request: Request<Incoming>| answer(folder.clone(), request));
        let served = http1::Builder::new().timer(TokioTimer::new()).serve_connection(connection, service);
        tokio::spawn(async move { (tokio::time::timeout(Duration::from_hours(1), served).await, drop(permit)) });
    }
}

async fn answer(
    folder: PathBuf,
    request: Request<Incoming>,
) -> http::Result<
    Response<impl hyper::body::Body<Data = bytes::Bytes, Error: Into<Box<dyn std::error::Error + Send + Sync>>>>,
> {
    let name = request.uri().path().trim_start_matches('/');
    let is_digest = name.len() == 64 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
    if is_digest && let Ok(file) = tokio::fs::File::open(folder.join(name)).await {
        let chunks = ReaderStream::with_capacity(file, 1 << 18).map_ok(Frame::data);
        return Response::builder().body(Either::Left(StreamBody::new(chunks)));
    }
    Response::builder().status(StatusCode::NOT_FOUND).body(Either::Right(Empty::new()))
}

/// Stages the file from the first of these nodes that has it.
pub fn fetch(servers: &[Ipv4Addr], digest: &str) -> Result<PathBuf> {
    let path = programs::staged_path(digest);
    fs_err::create_dir_all(path.parent().unwrap_or(&path))?;
    let mut failure = anyhow!("no control-plane node is known");
    for server in servers {
        let mut curl = Command::new("curl");
        curl.args(CURL.split(' ').skip(1)).arg(&path).arg(format!("http://{server}:{PORT}/{digest}"));
        match command::output(&mut curl).and_then(|_| programs::verify(&path)) {
            Ok(()) => return Ok(path),
            Err(error) => failure = error.context(format!("cannot fetch {digest:.12} from {server}")),
        }
    }
    Err(failure)
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write, read_to_string};
    use std::net::{SocketAddr, TcpStream};

    use tokio::runtime::Runtime;

    use super::*;

    fn start(folder: &Path) -> (Runtime, SocketAddr) {
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).unwrap();
        let address = listener.local_addr().unwrap();
        runtime.spawn(serve_from(listener, folder.to_owned()));
        (runtime, address)
    }

    fn ask(address: SocketAddr, name: &str) -> TcpStream {
        let mut stream = TcpStream::connect(address).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
        stream.write_all(format!("GET /{name} HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n").as_bytes()).unwrap();
        stream
    }

    #[test]
    fn only_files_that_are_named_by_a_digest_are_served() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path().join("artifacts");
        fs_err::create_dir(&folder).unwrap();
        let (_runtime, address) = start(&folder);
        let outside = format!("../{}", "a".repeat(61));
        for (name, status) in [("a".repeat(64), 200), ("a".repeat(63), 404), ("g".repeat(64), 404), (outside, 404)] {
            fs_err::write(folder.join(&name), "the program").unwrap();
            let reply = read_to_string(ask(address, &name)).unwrap();
            assert!(reply.starts_with(&format!("HTTP/1.1 {status}")), "{name}: {reply}");
            assert_eq!(reply.contains("the program"), status == 200);
        }
    }

    #[test]
    fn a_connection_past_the_limit_waits() {
        let folder = tempfile::tempdir().unwrap();
        let (_runtime, address) = start(folder.path());
        let mut idle: Vec<_> = (0..127).map(|_| TcpStream::connect(address).unwrap()).collect();
        assert!(read_to_string(ask(address, "a")).unwrap().starts_with("HTTP/1.1 404"));

        idle.push(TcpStream::connect(address).unwrap());
        let mut waiting = ask(address, "a");
        waiting.set_read_timeout(Some(Duration::from_millis(300))).unwrap();
        assert_eq!(waiting.read_exact(&mut [0]).unwrap_err().kind(), std::io::ErrorKind::WouldBlock);

        drop(idle.pop());
        waiting.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
        assert!(read_to_string(waiting).unwrap().starts_with("HTTP/1.1 404"));
    }
}
