//! Passes connections, from the host's loopback and from the nodes, to an API server that is ready.

use std::io::{self, ErrorKind};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use kubeplumb_spec::CONTROL_PLANE_GROUP;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use ureq::Agent;
use ureq::tls::TlsConfig;

use super::layout::{API_PORT, ENDPOINT};
use super::state::State;

// Together these stay below the two seconds for which an API server fails /readyz before it stops.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
const TIMEOUT: Duration = Duration::from_secs(1);

/// Best first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Health {
    Ready,
    /// It was ready when it last answered in time.
    Slow,
    /// Starting, or closed to anonymous requests.
    Unknown,
    Unready,
}

#[derive(Default)]
struct Backends {
    health: Vec<(Health, SocketAddr)>,
    turn: usize,
}

impl Backends {
    fn learn(&mut self, mut found: Vec<(Health, SocketAddr)>) {
        for (health, server) in found.iter_mut().filter(|(health, _)| *health == Health::Slow) {
            if !self.health.iter().any(|(before, address)| address == server && *before <= Health::Slow) {
                *health = Health::Unknown;
            }
        }
        self.health = found;
    }

    /// The order in which to try them for one connection. Equals take turns.
    fn next_order(&mut self) -> Vec<SocketAddr> {
        self.turn = self.turn.wrapping_add(1);
        self.health.sort();
        let mut order = self.health.clone();
        for equals in order.chunk_by_mut(|a, b| a.0 == b.0) {
            equals.rotate_left(self.turn % equals.len());
        }
        order.into_iter().map(|(_, address)| address).collect()
    }
}

/// Runs in the hub until the cluster's record is gone. The host's listener is standard output.
pub fn serve(state: &State) -> Result<()> {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
    let backends = Arc::new(Mutex::new(Backends::default()));
    let mut listeners = vec![io::stdout().as_fd().try_clone_to_owned()?.into(), TcpListener::bind(ENDPOINT)?];
    let agent = prober();
    while let Some(cluster) = state.load()? {
        let servers = cluster.members.iter().filter(|member| member.group == CONTROL_PLANE_GROUP);
        let health = survey(&agent, &servers.map(|member| (member.address(), API_PORT).into()).collect::<Vec<_>>());
        backends.lock().expect("no holder panics").learn(health);
        // Not before the first survey, or early clients would find no server.
        for listener in listeners.drain(..) {
            let backends = backends.clone();
            thread::spawn(move || accept(&listener, &backends));
        }
        thread::sleep(POLL_INTERVAL);
    }
    Ok(())
}

fn prober() -> Agent {
    // The probe sends no secret, and each client checks the server's certificate for itself.
    let tls = TlsConfig::builder().disable_verification(true).build();
    Agent::config_builder().tls_config(tls).proxy(None).timeout_global(Some(TIMEOUT)).build().into()
}

fn survey(agent: &Agent, servers: &[SocketAddr]) -> Vec<(Health, SocketAddr)> {
    if let [only] = servers {
        return vec![(Health::Unknown, *only)];
    }
    thread::scope(|scope| {
        let probes: Vec<_> =
            servers.iter().map(|&server| scope.spawn(move || (probe(agent, server), server))).collect();
        probes.into_iter().filter_map(|probe| probe.join().ok()).collect()
    })
}

fn probe(agent: &Agent, server: SocketAddr) -> Health {
    // Reading the body lets the connection be used again.
    match agent.get(format!("https://{server}/readyz")).call().and_then(|mut reply| reply.body_mut().read_to_vec()) {
        Ok(_) => Health::Ready,
        Err(ureq::Error::Timeout(_)) => Health::Slow,
        Err(ureq::Error::StatusCode(401 | 403)) => Health::Unknown,
        Err(_) => Health::Unready,
    }
}

fn accept(listener: &TcpListener, backends: &Mutex<Backends>) {
    for client in listener.incoming() {
        let order = backends.lock().expect("no holder panics").next_order();
        let started = client.and_then(|client| thread::Builder::new().spawn(move || relay(&client, &order)));
        if let Err(error) = started {
            eprintln!("cannot take a connection: {error}");
            thread::sleep(POLL_INTERVAL);
        }
    }
}

fn relay(client: &TcpStream, order: &[SocketAddr]) -> io::Result<()> {
    let server = order.iter().find_map(|server| TcpStream::connect_timeout(server, TIMEOUT).ok());
    let server = &server.ok_or(ErrorKind::ConnectionRefused)?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || pump(client, server))?;
        pump(server, client)
    })
}

fn pump(mut from: &TcpStream, mut to: &TcpStream) -> io::Result<()> {
    let how = if io::copy(&mut from, &mut to).is_ok() { Shutdown::Write } else { Shutdown::Both };
    to.shutdown(how)
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};

    use super::*;

    fn address(port: u16) -> SocketAddr {
        ([127, 0, 0, 1], port).into()
    }

    #[test]
    fn ready_servers_take_turns_and_the_others_come_last() {
        let health = [(Health::Unready, 1), (Health::Ready, 2), (Health::Unknown, 3), (Health::Ready, 4)];
        let mut backends = Backends { health: health.map(|(health, port)| (health, address(port))).into(), turn: 0 };
        assert_eq!(backends.next_order(), [4, 2, 3, 1].map(address));
        assert_eq!(backends.next_order(), [2, 4, 3, 1].map(address));
    }

    #[test]
    fn a_busy_server_comes_before_one_that_is_starting() {
        let mut backends = Backends::default();
        backends.learn(vec![(Health::Unready, address(1)), (Health::Ready, address(2))]);
        for _ in 0..2 {
            backends.learn(vec![(Health::Slow, address(1)), (Health::Slow, address(2))]);
            assert_eq!(backends.next_order(), [2, 1].map(address));
        }
    }

    #[test]
    fn a_connection_passes_over_a_closed_port_and_keeps_its_half_close() {
        let listen = || TcpListener::bind(address(0)).unwrap();
        let (front, server) = (listen(), listen());
        let mut client = TcpStream::connect(front.local_addr().unwrap()).unwrap();
        // The client's own port is taken, and nothing listens on it.
        let order = [client.local_addr().unwrap(), server.local_addr().unwrap()];
        thread::spawn(move || relay(&front.accept().unwrap().0, &order));
        client.write_all(b"question").unwrap();
        client.shutdown(Shutdown::Write).unwrap();

        let (mut connection, _) = server.accept().unwrap();
        assert_eq!(io::read_to_string(&connection).unwrap(), "question");
        connection.write_all(b"answer").unwrap();
        drop(connection);
        let mut answer = String::new();
        client.read_to_string(&mut answer).unwrap();
        assert_eq!(answer, "answer");
    }
}
