//! What kubeplumb does inside a trial pod. Each error names the step that failed.

use std::io::ErrorKind;
use std::net::{IpAddr, SocketAddr, TcpStream, UdpSocket};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};
use simple_dns::rdata::RData;
use simple_dns::{CLASS, Name, Packet, PacketFlag, Question, RCODE, TYPE};

use crate::live::status_of;

const DNS_PORT: u16 = 53;
const TIMEOUT: Duration = Duration::from_secs(1);
/// Linux overlooks a rejection that arrives within the call to connect, and takes the one for its retry a second later.
const REFUSAL: Duration = Duration::from_secs(4);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum TrialCheck {
    /// Resolves the DNS Service's own name, connects to it, and then to one of the pods on other nodes.
    Reach {
        service: String,
        peers: Vec<SocketAddr>,
        peers_refuse: bool,
    },
    /// Passes only if the connection is refused, or the pod has no address of that family.
    Refused {
        address: SocketAddr,
    },
    Get {
        url: String,
    },
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Resolver {
    pub servers: Vec<SocketAddr>,
    pub search: Vec<String>,
}

impl TrialCheck {
    pub fn run(&self, resolver: &Resolver) -> Result<()> {
        match self {
            Self::Reach { service, peers, peers_refuse } => {
                let address = resolver.resolve(service, TIMEOUT)?;
                let connect = |to: &SocketAddr| TcpStream::connect_timeout(to, TIMEOUT).map(drop);
                connect(&(address, DNS_PORT).into())
                    .with_context(|| format!("cannot reach the Service {service} at {address}"))?;
                let mut failure = Ok(());
                for peer in peers {
                    match connect(peer) {
                        Err(error) if !peers_refuse || error.kind() != ErrorKind::ConnectionRefused => {
                            failure = Err(anyhow!("cannot reach the pod at {} on another node: {error}", peer.ip()));
                        }
                        _ => return Ok(()),
                    }
                }
                failure
            }
            Self::Refused { address } => match TcpStream::connect_timeout(address, REFUSAL) {
                Err(error) if error.kind() == ErrorKind::ConnectionRefused => Ok(()),
                Err(error) if error.kind() == ErrorKind::NetworkUnreachable && address.is_ipv6() => Ok(()),
                _ => bail!("the connection to {address} was not refused"),
            },
            Self::Get { url } => {
                let url: http::Uri = url.parse()?;
                let host = url.host().context("it has no host")?;
                let status = status_of(&url, host.parse().or_else(|_| resolver.resolve(host, TIMEOUT))?)?;
                ensure!(status.is_success(), "it answered {status}");
                Ok(())
            }
        }
    }
}

impl Resolver {
    /// As the kubelet wrote it for this pod.
    pub fn of_this_pod() -> Result<Self> {
        let config = resolv_conf::Config::parse(fs_err::read("/etc/resolv.conf")?)?;
        let servers = config.nameservers.iter().map(|server| (IpAddr::from(server), DNS_PORT).into()).collect();
        Ok(Self { servers, search: config.get_last_search_or_domain().cloned().collect() })
    }

    /// As a kubelet with that configuration would write it.
    pub fn of_kubelet(config: &serde_json::Value) -> Self {
        let servers = config["clusterDNS"].as_array().into_iter().flatten();
        let servers = servers.filter_map(|server| Some(SocketAddr::new(server.as_str()?.parse().ok()?, DNS_PORT)));
        let search = config["clusterDomain"].as_str().map(|domain| format!("svc.{domain}"));
        Self { servers: servers.collect(), search: search.into_iter().collect() }
    }

    pub fn resolve(&self, name: &str, timeout: Duration) -> Result<IpAddr> {
        let mut failure = anyhow!("the pod has no name server");
        for server in &self.servers {
            let mut candidates = self.search.iter().map(|domain| format!("{name}.{domain}")).chain([name.into()]);
            failure = match candidates.find_map(|candidate| ask(*server, &candidate, timeout).transpose()) {
                Some(Ok(address)) => return Ok(address),
                Some(Err(error)) => anyhow!("{} does not answer: {error}", server.ip()),
                None => anyhow!("{} does not know the name", server.ip()),
            };
        }
        bail!("cannot resolve {name}: {failure}")
    }
}

/// `None` where the name has no address.
fn ask(server: SocketAddr, name: &str, timeout: Duration) -> Result<Option<IpAddr>> {
    let mut query = Packet::new_query(0);
    query.set_flags(PacketFlag::RECURSION_DESIRED);
    query.questions.push(Question::new(Name::new(name)?, TYPE::A.into(), CLASS::IN.into(), false));
    let socket = UdpSocket::bind("0.0.0.0:0")?;
    socket.set_read_timeout(Some(timeout))?;
    socket.connect(server)?;
    socket.send(&query.build_bytes_vec()?)?;
    let mut reply = [0; 1500];
    let length = match socket.recv(&mut reply) {
        Err(error) if error.kind() == ErrorKind::WouldBlock => bail!("the query timed out"),
        other => other?,
    };
    let reply = Packet::parse(&reply[..length])?;
    let address =
        |record: &RData| if let RData::A(found) = record { Some(IpAddr::V4(found.address.into())) } else { None };
    Ok(reply.answers.iter().find_map(|answer| address(&answer.rdata)).filter(|_| reply.rcode() == RCODE::NoError))
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::{Ipv4Addr, TcpListener};

    use simple_dns::ResourceRecord;

    use super::*;

    /// Knows one name, which is loopback's.
    fn resolver() -> Resolver {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        let servers = vec![socket.local_addr().unwrap()];
        std::thread::spawn(move || {
            let mut bytes = [0; 512];
            while let Ok((length, client)) = socket.recv_from(&mut bytes) {
                let mut reply = Packet::parse(&bytes[..length]).unwrap().into_reply();
                let name = reply.questions[0].qname.clone();
                if name.to_string() == "web.shop.svc.test" {
                    reply.answers.push(ResourceRecord::new(name, CLASS::IN, 5, RData::A(Ipv4Addr::LOCALHOST.into())));
                }
                socket.send_to(&reply.build_bytes_vec().unwrap(), client).unwrap();
            }
        });
        Resolver { servers, search: vec!["kubeplumb.svc.test".into(), "svc.test".into()] }
    }

    #[test]
    fn only_2xx_from_the_named_service_passes() {
        let (resolver, listener) = (resolver(), TcpListener::bind("127.0.0.1:0").unwrap());
        let port = listener.local_addr().unwrap().port();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let mut request = [0; 1024];
                let length = stream.read(&mut request).unwrap();
                let request = str::from_utf8(&request[..length]).unwrap();
                assert!(request.contains(&format!("host: web.shop:{port}")), "{request}");
                write!(stream, "HTTP/1.1 {} x\r\ncontent-length: 0\r\n\r\n", &request[5..8]).unwrap();
            }
        });
        let get = |host, status| TrialCheck::Get { url: format!("http://{host}:{port}/{status}") }.run(&resolver);
        get("web.shop", 204).unwrap();
        for status in [302, 503] {
            assert!(get("web.shop", status).unwrap_err().to_string().contains(&format!("answered {status}")));
        }
        assert!(get("other.shop", 200).unwrap_err().to_string().contains("does not know the name"));
    }
}
