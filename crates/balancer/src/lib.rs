//! Passes each connection, unopened, to an API server that is ready.
//!
//! It asks the servers when a connection comes, and not in between, so thousands of idle nodes cost them nothing.

use std::io::{self, ErrorKind};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use ureq::tls::TlsConfig;
use ureq::{Agent, Error, Timeout};

const SECOND: Duration = Duration::from_secs(1);

/// Best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Health {
    Ready,
    /// It took the connection, and did not answer in time.
    Busy,
    /// Starting, or closed to anonymous requests.
    Unknown,
    /// Its machine is off, or too busy for a handshake.
    Silent,
    Unready,
}

/// With `silence`, a connection ends when its server's machine has acknowledged nothing for that long, and there
/// are other servers. Its client would otherwise wait for minutes on a machine that has lost power.
pub fn serve(listener: &TcpListener, silence: Option<Duration>, servers: impl Fn() -> Vec<SocketAddr> + Sync) {
    thread::scope(|scope| {
        for client in listener.incoming() {
            let servers = &servers;
            let pass_on =
                |client| thread::Builder::new().spawn_scoped(scope, move || relay(&client, &servers(), silence));
            // Either fails for want of descriptors or threads, which come free again.
            if client.and_then(pass_on).is_err() {
                thread::sleep(SECOND / 4);
            }
        }
    });
}

/// To the first server that says it is ready, or else to the least bad.
pub fn connect(servers: &[SocketAddr]) -> Option<TcpStream> {
    let open = |server: &SocketAddr| TcpStream::connect_timeout(server, SECOND * 3 / 2).ok();
    if let [only] = servers {
        return open(only);
    }
    let (sender, answers) = mpsc::channel();
    // The one that is asked first has a head start.
    let mut servers = servers.to_vec();
    fastrand::shuffle(&mut servers);
    for (server, sender) in servers.into_iter().zip(std::iter::repeat(sender)) {
        thread::Builder::new().spawn(move || sender.send((probe(server), server))).ok()?;
    }
    let mut others = Vec::new();
    for (health, server) in answers {
        match health {
            Health::Ready if let Some(stream) = open(&server) => return Some(stream),

            _ => others.push((health, server)),
        }
    }
    others.sort();
    others.iter().find_map(|(_, server)| open(server))
}

fn probe(server: SocketAddr) -> Health {
    // The probe sends no secret, and each client checks the server's certificate for itself.
    let tls = TlsConfig::builder().disable_verification(true).build();
    let config = Agent::config_builder().tls_config(tls).proxy(None);
    let agent: Agent = config.timeout_connect(Some(SECOND)).timeout_global(Some(SECOND * 2)).build().into();
    match agent.get(format!("https://{server}/readyz")).call() {
        Ok(_) => Health::Ready,
        Err(Error::Timeout(Timeout::Connect)) => Health::Silent,
        Err(Error::Timeout(_)) => Health::Busy,
        Err(Error::StatusCode(401 | 403)) => Health::Unknown,
        Err(_) => Health::Unready,
    }
}

fn relay(client: &TcpStream, servers: &[SocketAddr], silence: Option<Duration>) -> io::Result<()> {
    let server = &connect(servers).ok_or(ErrorKind::ConnectionRefused)?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    if servers.len() > 1 && silence.is_some() {
        SockRef::from(server).set_tcp_keepalive(&TcpKeepalive::new().with_time(SECOND).with_interval(SECOND))?;
        SockRef::from(server).set_tcp_user_timeout(silence)?;
    }
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || pump(client, server))?;
        pump(server, client)
    })
}

fn pump(mut from: &TcpStream, mut to: &TcpStream) -> io::Result<()> {
    let how = if io::copy(&mut from, &mut to).is_ok() { Shutdown::Write } else { Shutdown::Both };
    to.shutdown(how)
}
