//! Has the trial pod try what its NetworkPolicy forbids: the API's Service, and over IPv6 the node's kubelet.

use std::net::{SocketAddr, TcpStream};
use std::thread::sleep;
use std::time::{Duration, Instant};

use kubeplumb_cluster::backoff;
use kubeplumb_node::network_policy::running_enforcer;
use kubeplumb_node::trial_check::TrialCheck;
use kubeplumb_protocol::network_policy::{FORBIDDEN_PORTS, Forbidden};

use super::pod::{Prober, TrialPod};

/// The enforcer learns of a pod only once the kubelet has reported its address.
const LEARNING: Duration = Duration::from_secs(20);
const TIMEOUT: Duration = Duration::from_secs(1);

/// `None` without an enforcer, or where the node itself does not reach the API's Service.
pub fn try_forbidden(prober: &Prober, pod: &TrialPod) -> Option<Forbidden> {
    running_enforcer(&prober.cri).ok()??;
    if pod.is_borrowed() {
        return Some(Forbidden::Untried);
    }
    let api = SocketAddr::new(pod.api_address()?, 443);
    let (began, mut outcome) = (Instant::now(), None);
    while began.elapsed() < LEARNING && outcome != Some(Forbidden::Denied) && !prober.is_cancelled() {
        sleep(backoff::pause(began));
        outcome = attempt(prober, pod, api);
    }
    outcome
}

fn attempt(prober: &Prober, pod: &TrialPod, api: SocketAddr) -> Option<Forbidden> {
    let kubelet = prober.ipv6_address().map(|address| (address, FORBIDDEN_PORTS[1]).into());
    for address in [api].into_iter().chain(kubelet) {
        let is_refused = pod.run(&TrialCheck::Refused { address }).ok()?.is_ok();
        // A server that is down refuses everyone.
        TcpStream::connect_timeout(&address, TIMEOUT).ok()?;
        if !is_refused {
            return Some(Forbidden::Allowed);
        }
    }
    Some(Forbidden::Denied)
}
