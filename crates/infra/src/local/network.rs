//! The hub: a network namespace in which a bridge joins the machines and routes between their pods.
//!
//! The gateway and the machines' supervisors run in it, and it lasts as long as any of them.

use std::fs::File;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use nix::sched::{CloneFlags, setns, unshare};

use super::layout::{HUB, NODE_NETWORK};
use super::machine::Container;
use super::state::{Cluster, State};
use crate::run::{self, if_found};

pub const BRIDGE: &str = "kubeplumb0";
const UPLINK: &str = "uplink";
const OWN_NAMESPACE: &str = "/proc/thread-self/ns/net";

pub struct Hub(File);

impl Hub {
    fn find(state: &State) -> Result<Option<Self>> {
        let supervisors = state.machine_folders()?.into_iter().map(|name| Container::new(state, &name).supervisor());
        for daemon in [state.gateway()].into_iter().chain(supervisors) {
            let Some(pid) = daemon.pid()? else { continue };
            let Some(namespace) = if_found(File::open(format!("/proc/{pid}/ns/net")))? else { continue };
            // Until it is seen again, the number may have passed to another process.
            if daemon.pid()? == Some(pid) {
                let is_own = namespace.metadata()?.ino() == fs_err::metadata(OWN_NAMESPACE)?.ino();
                ensure!(!is_own, "run kubeplumb outside the cluster's network namespace");
                return Ok(Some(Self(namespace)));
            }
        }
        Ok(None)
    }

    fn create() -> Result<Self> {
        in_new_namespace(|| {
            fs_err::write("/proc/sys/net/ipv4/ip_forward", "1")?;
            // The hub sends pods' packets back out on the link that they came from.
            for link in ["all", "default"] {
                fs_err::write(format!("/proc/sys/net/ipv4/conf/{link}/send_redirects"), "0")?;
            }
            ip("link set lo up")?;
            // Without a fixed address, a bridge changes its own when a port is added.
            ip(&format!("link add {BRIDGE} address 02:00:00:00:00:01 up type bridge"))?;
            ip(&format!("address add {HUB}/24 dev {BRIDGE}"))?;
            Ok(Self(File::open(OWN_NAMESPACE)?))
        })
    }

    pub fn within<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        on_own_thread(|| {
            setns(&self.0, CloneFlags::CLONE_NEWNET).context("cannot enter the cluster's network")?;
            work()
        })
    }
}

pub fn in_new_namespace<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    on_own_thread(|| {
        unshare(CloneFlags::CLONE_NEWNET).context("cannot make a network namespace")?;
        work()
    })
}

/// A network namespace belongs to a thread, and passes to the programs that it starts.
fn on_own_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(work).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

pub fn ip(words: &str) -> Result<()> {
    run::output(Command::new("ip").args(words.split(' '))).map(drop)
}

/// Starts whatever is not running. The caller holds the state's lock.
pub fn bring_up(state: &State, cluster: &mut Cluster) -> Result<Hub> {
    state.refresh_program()?;
    let hub = match Hub::find(state)? {
        Some(hub) => hub,
        None => state.egress().kill().and_then(|()| Hub::create())?,
    };
    if state.gateway().pid()?.is_none() {
        let listen = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
        let listener = listen(cluster.port).or_else(|_| listen(0)).context("cannot listen on 127.0.0.1")?;
        cluster.port = listener.local_addr()?.port();
        state.save(cluster)?;
        hub.within(|| state.gateway().spawn(state, &["gateway"], OwnedFd::from(listener).into()))
            .context("cannot start the gateway to the API")?;
    }
    if cluster.settings.egress {
        open_egress(state, &hub).context("cannot give the nodes a route out")?;
    } else {
        state.egress().kill()?;
    }
    Ok(hub)
}

fn open_egress(state: &State, hub: &Hub) -> Result<()> {
    let egress = state.egress();
    if egress.pid()?.is_none() {
        let gateway = state.gateway().pid()?.with_context(|| state.gateway().last_words())?;
        egress.spawn(state, &["egress", &gateway.to_string()], Stdio::null())?;
    }
    hub.within(|| {
        run::wait_for("slirp4netns to make its link", 30, || {
            egress.pid()?.with_context(|| egress.last_words())?;
            Ok(ip(&format!("link set {UPLINK} master {BRIDGE} up")).ok())
        })
    })
}

/// A router at 10.77.0.2 and a resolver at 10.77.0.3, which make ordinary connections from the host.
pub fn slirp(hub_process: &str) -> Command {
    let mut command = Command::new("slirp4netns");
    command.args(["--disable-host-loopback", "--cidr", NODE_NETWORK, "--netns-type=path"]);
    command.args([&format!("/proc/{hub_process}/ns/net"), UPLINK]);
    command
}
