//! Positive signs that a process has finished starting. Each is an `Err` saying what is missing.

use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, anyhow, ensure};
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::api::core::v1::{Container, Node, NodeCondition, Pod, Probe};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::api::{Patch, PatchParams};
use kube::config::AuthInfo;
use kube::{Api, Client};
use kubeplumb_protocol::{Component, Identity, leaves_election, paths};
use serde_json::json;

use super::{Live, Running, http};

/// The kubelet passes /healthz before its container manager starts, which is where a bad
/// reservation or policy ends it. The manager's last step is to open this socket.
pub fn kubelet_started(kubelet: Running) -> Result<()> {
    ensure!(
        kubelet.listens_at("/var/lib/kubelet/device-plugins/kubelet.sock")?,
        "its container manager has not started"
    );
    Ok(())
}

pub fn containerd_started(live: &Live, needs_network: bool) -> Result<()> {
    let status = live.cri.status()?;
    ensure!(status.runtime_ready, "its runtime is not ready");
    ensure!(status.network_ready || !needs_network, "its pod network is not ready");
    Ok(())
}

/// Asks what the pod's own probe would ask, without waiting for the probe's first delay.
pub fn static_pod_ready(live: &Live, component: Component) -> Result<()> {
    ask_probe(live, component, |container| container.readiness_probe.or(container.liveness_probe))
}

pub fn static_pod_alive(live: &Live, component: Component) -> Result<()> {
    ask_probe(live, component, |container| container.liveness_probe)
}

fn ask_probe(live: &Live, component: Component, probe_of: fn(Container) -> Option<Probe>) -> Result<()> {
    let pod: Pod = serde_saphyr::from_str(&fs_err::read_to_string(paths::manifest(component))?)?;
    let mut container = pod.spec.and_then(|spec| spec.containers.into_iter().next()).context("it has no container")?;
    let ports = container.ports.take();
    let probe = probe_of(container).and_then(|probe| probe.http_get).context("it has no probe")?;
    let port = match probe.port {
        IntOrString::Int(port) => port,
        IntOrString::String(name) => {
            let mut ports = ports.into_iter().flatten();
            ports.find(|port| port.name.as_ref() == Some(&name)).context("its probe has no port")?.container_port
        }
    };
    let host = probe.host.filter(|host| host != "0.0.0.0" && !host.contains(':')).unwrap_or("127.0.0.1".into());
    let origin = format!("{}://{host}:{port}", probe.scheme.unwrap_or("http".into()).to_lowercase());
    let path = probe.path.unwrap_or_default();
    live.runtime.block_on(http::get_anonymously(&origin, &path)).with_context(|| format!("{path} fails"))?;
    Ok(())
}

/// The controller manager is healthy while it waits for the lease, and starts its controllers,
/// which may end it, only afterwards.
pub fn controllers_have_a_leader(live: &Live, manager: Running) -> Result<()> {
    if manager.arguments()?.iter().any(|word| leaves_election(word)) {
        return Ok(());
    }
    let lease = lease(live, paths::KUBELET_KUBECONFIG, Component::ControllerManager)?;
    let renewed = lease.renew_time.context("its lease was never held")?;
    ensure!(std::time::SystemTime::from(renewed.0) > manager.started, "no controller manager holds the lease");
    Ok(())
}

/// Empty if there is none.
pub fn lease(live: &Live, kubeconfig: &str, of: Component) -> Result<LeaseSpec> {
    live.runtime.block_on(async {
        let leases = Api::<Lease>::namespaced(http::api_client(kubeconfig).await?, "kube-system");
        let lease = tokio::time::timeout(http::TIMEOUT, leases.get_opt(of.program())).await??;
        Ok(lease.and_then(|lease| lease.spec).unwrap_or_default())
    })
}

/// An API server can be ready and still refuse the writes that any repair needs. Nothing is stored.
pub fn api_takes_writes(live: &Live, own_server: bool) -> Result<()> {
    let Identity { name, address, .. } = &live.identity;
    let rehearse = async {
        let mut config = http::api_config(paths::KUBELET_KUBECONFIG).await?;
        if own_server {
            config.cluster_url = format!("https://{address}:6443").parse()?;
        }
        let (client, nothing) = (Client::try_from(config)?, Patch::Merge(json!({})));
        let dry_run = PatchParams::default().dry_run();
        Api::<Node>::all(client.clone()).patch(name, &dry_run, &nothing).await?;
        Api::<Lease>::namespaced(client, "kube-node-lease").patch(name, &dry_run, &nothing).await?;
        anyhow::Ok(())
    };
    let outcome = live.runtime.block_on(async { tokio::time::timeout(http::TIMEOUT, rehearse).await? });
    outcome.map_err(|error| match error.downcast_ref() {
        Some(kube::Error::Api(status)) => anyhow!("the API refuses this node's writes: {}", status.message),
        _ => anyhow!("this node cannot reach the API: {error}"),
    })
}

/// Those with which this node's pods reach the API.
pub fn token_files() -> impl Iterator<Item = PathBuf> {
    let pods = fs_err::read_dir(format!("{}/pods", paths::KUBELET_ROOT)).into_iter().flatten().flatten();
    let volumes = pods.flat_map(|pod| fs_err::read_dir(pod.path().join("volumes/kubernetes.io~projected"))).flatten();
    let tokens = volumes.flatten().map(|volume| volume.path().join("token"));
    tokens.filter(|token| token.to_string_lossy().contains("/kube-api-access-") && token.exists())
}

/// The token file of a pod on this node, which its API server accepts.
pub fn accepted_token(live: &Live) -> Option<PathBuf> {
    token_files().take(5).find(|token| api_takes_token(live, token).is_ok())
}

/// A new issuer or audience locks out every running pod, and no new one. A token that has gone with its pod passes.
pub fn api_takes_token(live: &Live, token: &Path) -> Result<()> {
    let Ok(token) = fs_err::read_to_string(token) else { return Ok(()) };
    let ask = async {
        let mut config = http::api_config(paths::KUBELET_KUBECONFIG).await?;
        config.cluster_url = format!("https://{}:6443", live.identity.address).parse()?;
        config.auth_info = AuthInfo { token: Some(token.into()), ..AuthInfo::default() };
        anyhow::Ok(Client::try_from(config)?.list_core_api_versions().await?)
    };
    let answer = live.runtime.block_on(async { tokio::time::timeout(http::TIMEOUT, ask).await? });
    answer.map(drop).map_err(|_| anyhow!("the API server no longer accepts the tokens that running pods have"))
}

pub fn kubelet_posted(node: &Node, kubelet: Running) -> Result<()> {
    let started = i64::try_from(kubelet.started.duration_since(UNIX_EPOCH)?.as_secs())?;
    ensure!(heartbeat(node) >= Some(started), "the kubelet has not posted its status");
    Ok(())
}

/// The second in which a kubelet last posted the Node's status.
fn heartbeat(node: &Node) -> Option<i64> {
    Some(readiness(node)?.last_heartbeat_time.as_ref()?.0.as_second())
}

/// From the API itself, since the watch may be behind. It waits no longer than a kubelet takes to start.
pub fn stored_heartbeat(live: &Live) -> Option<i64> {
    let read = async {
        let nodes = Api::<Node>::all(http::api_client(paths::KUBELET_KUBECONFIG).await.ok()?);
        heartbeat(&nodes.get(&live.identity.name).await.ok()?)
    };
    live.runtime.block_on(async { tokio::time::timeout(Duration::from_millis(300), read).await.ok()? })
}

/// A kubelet says Ready only after the last step of its start at which it can exit.
pub fn said_ready_after(node: &Node, earlier_heartbeat: Option<i64>) -> bool {
    let is_later = earlier_heartbeat.is_some() && heartbeat(node) > earlier_heartbeat;
    is_later && readiness(node).is_some_and(|ready| ready.status == "True")
}

fn readiness(node: &Node) -> Option<&NodeCondition> {
    conditions(node).find(|condition| condition.type_ == "Ready")
}

/// The kubelet's conditions that are not as they should be.
pub fn bad_conditions(node: &Node) -> impl Iterator<Item = &NodeCondition> {
    conditions(node).filter(|condition| match condition.type_.as_str() {
        "Ready" => condition.status != "True",
        "MemoryPressure" | "DiskPressure" | "PIDPressure" => condition.status == "True",
        _ => false,
    })
}

fn conditions(node: &Node) -> impl Iterator<Item = &NodeCondition> {
    node.status.iter().flat_map(|status| status.conditions.iter().flatten())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_new_ready_ends_the_watch_of_a_kubelet() {
        let node = |status: &str, second: u8| -> Node {
            let time = format!("1970-01-01T00:00:{second:02}Z");
            let ready = json!({"type": "Ready", "status": status, "lastHeartbeatTime": time});
            serde_json::from_value(json!({"metadata": {}, "status": {"conditions": [ready]}})).unwrap()
        };
        assert!(said_ready_after(&node("True", 11), Some(10)));
        assert!(!said_ready_after(&node("True", 10), Some(10)), "the old kubelet may have said it");
        assert!(!said_ready_after(&node("True", 11), None), "what the old kubelet said is not known");
        assert!(!said_ready_after(&node("False", 11), Some(10)));
    }
}
