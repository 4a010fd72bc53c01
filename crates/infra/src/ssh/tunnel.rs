//! The way to an API that this machine cannot reach by itself: a port on loopback, which ssh forwards.
//!
//! It outlives the command, so that the kubeconfig which names it goes on working.

use std::fs::File;
use std::net::{Ipv4Addr, TcpListener, TcpStream, ToSocketAddrs};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kubeplumb_protocol::endpoint::BALANCER;
use kubeplumb_protocol::paths::API_SERVERS;
use kubeplumb_spec::CONTROL_PLANE_GROUP;

use super::connection::{Connection, through_master};
use crate::run::{self, if_found};
use crate::{Machine, Transport};

const IDLE: &str = "12h";

pub fn is_direct(endpoint: &str) -> bool {
    let mut addresses = endpoint.to_socket_addrs().into_iter().flatten();
    addresses.any(|address| TcpStream::connect_timeout(&address, Duration::from_secs(2)).is_ok())
}

/// The `host:port` on loopback that leads to `endpoint`, through the first control-plane machine that answers.
pub fn reach(
    folder: &Path,
    endpoint: &str,
    machines: &[Machine],
    connect: impl Fn(&str) -> Result<Arc<Connection>>,
) -> Result<String> {
    let tunnel = Tunnel::at(folder)?;
    let mut failures = Vec::new();
    let through = |machine: &Machine| {
        let opened = connect(&machine.name).and_then(|host| tunnel.open(&host, endpoint));
        opened.map_err(|error| failures.push(format!("\n  {}: {error:#}", machine.name))).ok()
    };
    let port = tunnel
        .port(endpoint)
        .or_else(|| machines.iter().filter(|it| it.group == CONTROL_PLANE_GROUP).find_map(through));
    let port =
        port.with_context(|| format!("{endpoint} is out of reach, directly and by ssh:{}", failures.concat()))?;
    Ok(format!("127.0.0.1:{port}"))
}

pub fn leads_to_a_balancer(folder: &Path) -> bool {
    fs_err::read_to_string(folder.join("tunnel-end")).is_ok_and(|end| end == BALANCER)
}

pub fn close(folder: &Path) -> Result<()> {
    if folder.exists() { Tunnel::at(folder)?.close() } else { Ok(()) }
}

struct Tunnel {
    folder: PathBuf,
    lock: File,
}

impl Tunnel {
    fn at(folder: &Path) -> Result<Self> {
        Ok(Self { lock: run::lock(folder)?, folder: folder.into() })
    }

    /// The folder's own path may be longer than a socket's can be.
    fn socket(&self) -> PathBuf {
        format!("/proc/{}/fd/{}/tunnel", std::process::id(), self.lock.as_raw_fd()).into()
    }

    fn last_port(&self) -> Option<u16> {
        fs_err::read_to_string(self.folder.join("tunnel-port")).ok()?.parse().ok()
    }

    /// `None` unless the host at its other end answers, and still has its balancer if that is the endpoint.
    fn port(&self, endpoint: &str) -> Option<u16> {
        let check: &[&str] = if endpoint == BALANCER { &["test", "-e", API_SERVERS] } else { &["true"] };
        let is_taken = |port: &u16| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_err();
        self.last_port().filter(is_taken).filter(|_| through_master(&self.socket(), &[], check))
    }

    /// On the last one's port, if that is free.
    fn open(&self, through: &Connection, endpoint: &str) -> Result<u16> {
        self.close()?;
        let log = self.folder.join("tunnel.log");
        let mut output = through.master(&self.socket(), IDLE).stderr(File::create(&log)?).output()?;
        output.stderr = fs_err::read(log)?;
        ensure!(output.status.success(), through.failure(&output));

        let listen = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
        let port = listen(self.last_port().unwrap_or(0)).or_else(|_| listen(0))?.local_addr()?.port();
        let forward = format!("-L127.0.0.1:{port}:{endpoint}");
        ensure!(through_master(&self.socket(), &["-Oforward", &forward], &[]), "ssh cannot forward port {port}");
        run::replace(&self.folder.join("tunnel-port"), port.to_string().as_bytes())?;
        run::replace(&self.folder.join("tunnel-end"), endpoint.as_bytes())?;
        Ok(port)
    }

    fn close(&self) -> Result<()> {
        through_master(&self.socket(), &["-Oexit"], &[]);
        Ok(if_found(fs_err::remove_file(self.socket())).map(drop)?)
    }
}
