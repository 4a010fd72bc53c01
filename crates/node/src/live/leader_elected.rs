//! The controller manager and the scheduler exit when the API server is away for longer than their leases allow.

use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use k8s_openapi::api::coordination::v1::LeaseSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kubeplumb_protocol::{Component, Reader};

use super::{Live, Running, health};

pub const ALL: [Component; 2] = [Component::ControllerManager, Component::Scheduler];

/// An `Err` says what is missing before it has come through the restart of `api_server`.
pub fn came_through(live: &mut Live, component: Component, api_server: Running) -> Result<()> {
    let running = live.process(&Reader::StaticPod(component)).inspect_err(|_| {
        let _ = live.cri.forget_exits(component, &live.identity.name);
    })?;
    // Readiness waits for informers, which back off for up to a minute.
    health::static_pod_alive(live, component)?;
    // Its own identity, because what matters is whether it can reach the lease.
    let kubeconfig = format!("/etc/kubernetes/{}.conf", component.program().trim_start_matches("kube-"));
    let lease = health::lease(live, &kubeconfig, component)?;
    ensure!(!may_yet_exit(&lease, running.started, api_server.started), "it has not renewed its lease");
    ensure!(running.is_alive(), "it has just exited");
    Ok(())
}

/// Names one that is away although the API server has long been back.
pub fn none_is_overdue(live: &mut Live) -> Result<()> {
    let server = live.process(&Reader::StaticPod(Component::ApiServer))?;
    if server.started + Duration::from_secs(60) > SystemTime::now() {
        return Ok(());
    }
    ALL.into_iter().try_for_each(|pod| live.process(&Reader::StaticPod(pod)).map(drop))
}

/// Only a leader exits, and it looks healthy until it does.
fn may_yet_exit(lease: &LeaseSpec, started: SystemTime, api_started: SystemTime) -> bool {
    let is_after = |time: &Option<MicroTime>, then| time.as_ref().is_some_and(|time| SystemTime::from(time.0) > then);
    is_after(&lease.acquire_time, started) && !is_after(&lease.renew_time, api_started)
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use super::*;

    #[test]
    fn only_a_leader_that_has_not_renewed_is_waited_for() {
        let at = |second| UNIX_EPOCH + Duration::from_secs(second);
        let stamp = |second| Some(MicroTime(at(second).try_into().unwrap()));
        let lease = |acquired, renewed| LeaseSpec {
            acquire_time: stamp(acquired),
            renew_time: stamp(renewed),
            ..<_>::default()
        };
        let api_started = at(100);
        assert!(may_yet_exit(&lease(11, 95), at(10), api_started));
        assert!(!may_yet_exit(&lease(11, 101), at(10), api_started));
        assert!(!may_yet_exit(&lease(11, 95), at(105), api_started), "its successor leads nothing yet");
        assert!(!may_yet_exit(&LeaseSpec::default(), at(10), api_started), "there is no election");
    }
}
