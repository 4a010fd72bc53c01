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
use kubeplumb_bundle::paths::SHELF;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_util::io::ReaderStream;

use crate::live::command;
use crate::programs;

pub const PORT: u16 = 6444;
/// Gives up on a node that is away or stalls, so that the next is tried.
pub const CURL: &str =
    "curl --fail --silent --show-error --noproxy * --connect-timeout 5 --speed-time 30 --speed-limit 1000 --output";

/// Opens its port only once there is a shelf.
pub async fn serve(address: IpAddr) -> Result<Infallible> {
    while !Path::new(SHELF).exists() {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    let listener = TcpListener::bind((address, PORT)).await?;
    // Anyone on the nodes' network may connect, and the controller needs descriptors of its own.
    let seats = Arc::new(Semaphore::new(128));
    loop {
        let seat = seats.clone().acquire_owned().await?;
        let connection = TokioIo::new(listener.accept().await?.0);
        let served = http1::Builder::new().timer(TokioTimer::new()).serve_connection(connection, service_fn(answer));
        tokio::spawn(async move { (tokio::time::timeout(Duration::from_hours(1), served).await, drop(seat)) });
    }
}

async fn answer(
    request: Request<Incoming>,
) -> http::Result<
    Response<impl hyper::body::Body<Data = bytes::Bytes, Error: Into<Box<dyn std::error::Error + Send + Sync>>>>,
> {
    let name = request.uri().path().trim_start_matches('/');
    let is_digest = name.len() == 64 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
    if is_digest && let Ok(file) = tokio::fs::File::open(Path::new(SHELF).join(name)).await {
        let chunks = ReaderStream::with_capacity(file, 1 << 18).map_ok(Frame::data);
        return Response::builder().body(Either::Left(StreamBody::new(chunks)));
    }
    Response::builder().status(StatusCode::NOT_FOUND).body(Either::Right(Empty::new()))
}

/// Stages the file from the first of these nodes that has it.
pub fn take(shelves: &[Ipv4Addr], digest: &str) -> Result<PathBuf> {
    let path = programs::staged_path(digest);
    fs_err::create_dir_all(path.parent().unwrap_or(&path))?;
    let mut failure = anyhow!("no control-plane node is known");
    for shelf in shelves {
        let mut curl = Command::new("curl");
        curl.args(CURL.split(' ').skip(1)).arg(&path).arg(format!("http://{shelf}:{PORT}/{digest}"));
        match command::output(&mut curl).and_then(|_| programs::verify(&path)) {
            Ok(()) => return Ok(path),
            Err(error) => failure = error.context(format!("cannot fetch {digest:.12} from {shelf}")),
        }
    }
    Err(failure)
}
