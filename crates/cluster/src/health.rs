//! Whether the parts that all pods depend on work, as far as the API can tell. It only reads.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, Result};
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use kubeplumb_protocol::leaves_election;

use crate::NodeInfo;
use crate::names::{CONTROLLER_LEASE, NAMESPACE, UNPROVED_TAINT};

pub(crate) const SYSTEM: &str = "kube-system";
pub(crate) const DNS_LABEL: &str = "k8s-app=kube-dns";
/// The second is in clusters that 0.2.0 made.
const FLANNEL: [&str; 2] = ["kube-flannel-ds", "flannel"];
/// A leader renews its lease every 2 s, and its successor waits 15 s.
const LEASE_LAPSE_SECONDS: i64 = 25;

/// The parts that the cluster is meant to have.
#[derive(Clone, Copy)]
pub struct Parts {
    pub dns: bool,
    pub kube_proxy: bool,
    pub flannel: bool,
}

impl Parts {
    /// `fixed` is a release's.
    pub fn of(fixed: &BTreeMap<String, String>) -> Self {
        let is = |name: &str, value: &str| fixed.get(name).is_some_and(|fixed| fixed == value);
        Self { dns: true, kube_proxy: !is("network.kubeProxy", "false"), flannel: is("network.plugin", "flannel") }
    }
}

#[derive(Clone, Default)]
pub struct Dns {
    /// As `NAME.NAMESPACE`.
    pub service: Option<String>,
    /// Each pod with its node.
    pub ready: Vec<(String, SocketAddr)>,
}

impl Dns {
    pub async fn read(client: &Client) -> Result<Self> {
        let slices = Api::<EndpointSlice>::namespaced(client.clone(), SYSTEM);
        let mut dns = Self::default();
        for slice in slices.list(&ListParams::default().labels(DNS_LABEL)).await? {
            let mut ports = slice.ports.iter().flatten().filter(|port| port.protocol.as_deref() == Some("UDP"));
            let Some(port) = ports.find_map(|port| u16::try_from(port.port?).ok()) else { continue };
            dns.service = slice.labels().get("kubernetes.io/service-name").map(|name| format!("{name}.{SYSTEM}"));
            let ready =
                slice.endpoints.into_iter().filter(|it| it.conditions.as_ref().and_then(|it| it.ready) != Some(false));
            dns.ready.extend(ready.filter_map(|endpoint| {
                Some((endpoint.node_name?, (endpoint.addresses.first()?.parse::<IpAddr>().ok()?, port).into()))
            }));
        }
        Ok(dns)
    }

    pub fn elsewhere_than(&self, node: &str) -> impl Iterator<Item = SocketAddr> {
        self.ready.iter().filter(move |(on, _)| on != node).map(|(_, address)| *address)
    }
}

/// Each names a part that does not work, and why.
pub async fn faults(client: &Client, parts: Parts, members: &[NodeInfo]) -> Result<Vec<String>> {
    // A node that is joining or down speaks for itself, and one that is not kubeplumb's does not count.
    let is_settled = |node: &&NodeInfo| {
        node.ready && (node.trial().is_some() || node.taints.iter().all(|taint| taint.key != UNPROVED_TAINT))
    };
    let nodes = &members.iter().filter(is_settled).map(|node| &node.name).collect();
    // Side by side, each request would cost a TLS handshake.
    let faults = [
        when(parts.dns, dns(client)).await?,
        when(parts.kube_proxy, daemon_set(client, "kube-proxy", SYSTEM, &["kube-proxy"], nodes)).await?,
        when(parts.flannel, daemon_set(client, "the pod network", "kube-flannel", &FLANNEL, nodes)).await?,
    ];
    Ok(faults.into_iter().flatten().chain(control_plane(client).await?).collect())
}

async fn when(is_wanted: bool, look: impl Future<Output = Result<Option<String>>>) -> Result<Option<String>> {
    if is_wanted { unless_forbidden(look.await) } else { Ok(None) }
}

/// `status` also works for someone who may read only Nodes and kubeplumb's own ConfigMaps.
fn unless_forbidden<T: Default>(read: Result<T>) -> Result<T> {
    match read {
        Err(error) if matches!(error.downcast_ref(), Some(kube::Error::Api(it)) if it.code == 403) => Ok(T::default()),
        other => other,
    }
}

async fn dns(client: &Client) -> Result<Option<String>> {
    if !Dns::read(client).await?.ready.is_empty() {
        return Ok(None);
    }
    let pods = pods(client, SYSTEM, DNS_LABEL).await?;
    let cause = match pods.is_empty() {
        true => format!("{SYSTEM} has no pod with the label {DNS_LABEL}"),
        false => pods.iter().find_map(unreadiness).unwrap_or("its Service has no endpoint".into()),
    };
    Ok(Some(format!("cluster DNS does not work: {cause}")))
}

async fn daemon_set(
    client: &Client,
    part: &str,
    namespace: &str,
    names: &[&str],
    nodes: &BTreeSet<&String>,
) -> Result<Option<String>> {
    let sets = Api::<DaemonSet>::namespaced(client.clone(), namespace).list(&ListParams::default()).await?;
    let Some(set) = sets.into_iter().find(|set| names.contains(&&*set.name_any())) else {
        return Ok(Some(format!("{part} does not work: the DaemonSet {namespace}/{} is missing", names[0])));
    };
    let (name, status) = (set.name_any(), set.status.unwrap_or_default());
    let (ready, desired) = (status.number_ready, status.desired_number_scheduled);
    if ready >= desired.max(1) {
        return Ok(None);
    }
    let labels = set.spec.and_then(|spec| spec.selector.match_labels).unwrap_or_default();
    let selector: Vec<String> = labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let mut pods = pods(client, namespace, &selector.join(",")).await?;
    pods.retain(|pod| pod.spec.as_ref().and_then(|spec| spec.node_name.as_ref()).is_some_and(|it| nodes.contains(it)));
    let has_too_few = pods.len() < nodes.len().min(desired.max(1).try_into()?);
    let cause =
        pods.iter().find_map(unreadiness).or(has_too_few.then(|| format!("see the DaemonSet {namespace}/{name}")));
    Ok(cause.map(|cause| format!("{part} does not work on every node, with {ready} of {desired} pods ready: {cause}")))
}

/// This machine's clock may be wrong.
pub(crate) async fn time_at_the_api(client: &Client) -> Result<Timestamp> {
    let answer = client.send(http::Request::get("/version").body(Vec::new().into())?).await?;
    let date = answer.headers().get(http::header::DATE).context("the API gives no time")?;
    Ok(jiff::fmt::rfc2822::parse(date.to_str()?)?.timestamp())
}

async fn control_plane(client: &Client) -> Result<Vec<String>> {
    let renewed = async |namespace, name| {
        let lease = Api::<Lease>::namespaced(client.clone(), namespace).get_opt(name).await;
        unless_forbidden(
            lease.map(|lease| Some(lease.and_then(|it| it.spec?.renew_time).map(|time| time.0))).map_err(Into::into),
        )
    };
    let now = time_at_the_api(client).await?;
    let pods = unless_forbidden(pods(client, SYSTEM, "tier=control-plane").await)?;
    let crashes = pods.iter().filter_map(crash).map(|cause| format!("the control plane does not work: {cause}"));
    let mut faults: Vec<String> = crashes.collect();
    for (namespace, name) in
        [(NAMESPACE, CONTROLLER_LEASE), (SYSTEM, "kube-controller-manager"), (SYSTEM, "kube-scheduler")]
    {
        let renewed = renewed(namespace, name).await?;
        let has_lapsed =
            |time: Option<Timestamp>| time.is_none_or(|it| now.duration_since(it).as_secs() > LEASE_LAPSE_SECONDS);
        if renewed.is_some_and(has_lapsed) && !pods.iter().any(|pod| has_own_election(pod, name)) {
            faults.push(format!("the control plane does not work: no {name} holds its lease"));
        }
    }
    Ok(faults)
}

/// Its configuration file may turn the election off too. The node's trial pod shows whether it works.
fn has_own_election(pod: &Pod, program: &str) -> bool {
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers).filter(|container| container.name == program);
    let mut words = containers.flat_map(|container| container.command.iter().flatten());
    words.any(|word| leaves_election(word) || word.starts_with("--config="))
}

pub(crate) async fn pods(client: &Client, namespace: &str, labels: &str) -> Result<Vec<Pod>> {
    Ok(Api::<Pod>::namespaced(client.clone(), namespace).list(&ListParams::default().labels(labels)).await?.items)
}

/// Why the kubelet cannot keep one of its containers running.
fn crash(pod: &Pod) -> Option<String> {
    let status = pod.status.as_ref()?;
    let mut containers = status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
    containers.find_map(|container| {
        let state = container.state.as_ref()?;
        let exit = state.terminated.as_ref().filter(|exit| exit.exit_code != 0);
        let waiting = state.waiting.as_ref().and_then(|waiting| waiting.reason.clone());
        let reason = waiting.filter(|reason| !matches!(&**reason, "ContainerCreating" | "PodInitializing"));
        let reason = reason.or(exit.map(|exit| format!("down, with exit status {}", exit.exit_code)))?;
        Some(format!("pod {} is {reason}; see its log", pod.name_any()))
    })
}

pub fn unreadiness(pod: &Pod) -> Option<String> {
    crash(pod).or_else(|| {
        let mut conditions = pod.status.as_ref()?.conditions.iter().flatten();
        let unmet = conditions.find(|it| it.status != "True" && matches!(&*it.type_, "Ready" | "PodScheduled"))?;
        Some(format!("pod {} is not ready: {}", pod.name_any(), unmet.message.as_deref().unwrap_or("see its node")))
    })
}
