//! Programs and image archives that a control-plane node keeps for machines which join by themselves.
//!
//! Each is named by its digest, which its taker has from user data or a signed release. So plain HTTP will do.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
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
use kubeplumb_protocol::JoinConfig;
use kubeplumb_protocol::paths::ARTIFACTS;
use kubeplumb_protocol::request::Store;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_util::io::ReaderStream;

use crate::programs;

/// Opens its port only once there are artifacts.
pub async fn serve(address: IpAddr) -> Result<Infallible> {
    while !Path::new(ARTIFACTS).exists() {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    serve_from(TcpListener::bind((address, JoinConfig::ARTIFACT_PORT)).await?, ARTIFACTS.into()).await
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

/// Stages the file from the first of these servers that has it.
pub fn fetch(servers: &[SocketAddr], digest: &str) -> Result<()> {
    // A server that is away or stalls must not keep the next from being tried.
    let (soon, whole) = (Some(Duration::from_secs(5)), Some(Duration::from_mins(15)));
    let config = ureq::Agent::config_builder().proxy(None).timeout_connect(soon).timeout_recv_response(soon);
    let agent = config.timeout_recv_body(whole).build().new_agent();
    let mut failure = anyhow!("no control-plane node is known");
    for server in servers {
        let response = agent.get(format!("http://{server}/{digest}")).call().map_err(anyhow::Error::from);
        match response.and_then(|it| programs::receive(Store::Staged, digest, it.into_body().into_reader())) {
            Ok(()) => return Ok(()),
            Err(error) => failure = error.context(format!("cannot fetch {digest:.12} from {server}")),
        }
    }
    Err(failure)
}

/// Removes the other artifacts an hour after they were first not needed, since a booting machine may yet fetch one.
pub fn prune(folder: &Path, keep: &BTreeSet<String>) -> Result<()> {
    for file in fs_err::read_dir(folder).into_iter().flatten() {
        let name = file?.file_name().to_string_lossy().into_owned();
        let marker = folder.join(format!(".{name}"));
        match (keep.contains(&name), marker.metadata().and_then(|found| found.modified())) {
            _ if name.starts_with('.') => {}
            (true, Ok(_)) => fs_err::remove_file(marker)?,
            (false, Err(_)) => fs_err::write(marker, "")?,
            (false, Ok(since)) if since.elapsed().is_ok_and(|age| age > Duration::from_hours(1)) => {
                [folder.join(name), marker].iter().try_for_each(fs_err::remove_file)?;
            }
            _ => {}
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write, read_to_string};
    use std::net::{Ipv4Addr, TcpStream};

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
    fn an_artifact_goes_an_hour_after_it_was_first_not_needed() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name);
        let prune = |keep: &[&str]| prune(folder.path(), &keep.iter().map(|it| it.to_string()).collect()).unwrap();
        ["kept", "old", "back", "recent"].iter().for_each(|name| fs_err::write(path(name), "").unwrap());
        prune(&["kept"]);
        let earlier = std::time::SystemTime::now() - Duration::from_mins(61);
        [".old", ".back"].iter().for_each(|it| std::fs::File::open(path(it)).unwrap().set_modified(earlier).unwrap());
        prune(&["kept", "back"]);
        prune(&["kept"]);
        assert_eq!(["kept", "old", "back", "recent"].map(|name| path(name).exists()), [true, false, true, true]);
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
