//! Diagnoses any cluster through its API. A pod on each node only reads files, and the rules run here.

mod pod;
mod reader;

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Node;
use kube::api::ListParams;
use kube::config::Kubeconfig;
use kube::{Client, ResourceExt};
use kubeplumb_cluster::failure::readable;
use kubeplumb_cluster::names::GROUP_LABEL;
use kubeplumb_doctor::cluster::{ClusterReport, Examined, NodeInfo, Options};
use kubeplumb_protocol::random_hex;
use tokio::signal::unix::{SignalKind, signal};

use self::pod::Pods;
use crate::api::Api;
use crate::{Event, Progress};

pub use self::reader::{Reader, Shell};

/// How many nodes are read at once.
pub const AT_ONCE: usize = 32;
/// The labels by which installers and clouds name a node's pool.
const POOLS: [&str; 9] = [
    GROUP_LABEL,
    "cloud.google.com/gke-nodepool",
    "eks.amazonaws.com/nodegroup",
    "karpenter.sh/nodepool",
    "kops.k8s.io/instancegroup",
    "kubernetes.azure.com/agentpool",
    "magnum.openstack.org/nodegroup",
    "kubernetes.io/arch",
    "kubernetes.io/os",
];

pub struct Cluster {
    api: Api,
    server: String,
    nodes: Vec<Node>,
}

impl Cluster {
    /// Without a path, it takes the kubeconfig that kubectl would.
    pub fn open(kubeconfig: Option<&Path>) -> Result<Self> {
        let read = kubeconfig.map_or_else(Kubeconfig::read, Kubeconfig::read_from);
        // The parser's own message could quote a key.
        let kubeconfig = read.ok().context("cannot read the kubeconfig: name one with --kubeconfig or KUBECONFIG")?;
        let context = kubeconfig.contexts.iter().find(|it| Some(&it.name) == kubeconfig.current_context.as_ref());
        let name = context.and_then(|it| it.context.as_ref()).map(|it| &it.cluster);
        let cluster = kubeconfig.clusters.iter().find(|it| Some(&it.name) == name).and_then(|it| it.cluster.as_ref());
        let server = cluster.and_then(|it| it.server.clone()).context("the kubeconfig's context names no server")?;
        let api = Api::new(kubeconfig)?;
        let list = async |client: &Client| kube::Api::<Node>::all(client.clone()).list(&ListParams::default()).await;
        let nodes = api.call(list).with_context(|| format!("cannot list the nodes at {server}"))?.items;
        ensure!(!nodes.is_empty(), "the cluster at {server} has no nodes");
        Ok(Self { api, server, nodes })
    }

    /// What the user is asked to agree to.
    pub fn intention(&self) -> String {
        format!(
            "This starts a privileged pod in `{}` on each of the {} nodes at {}, and removes it again.\n\
             The pod uses an image that its node has, mounts the node's files read-only, and runs the node's own `sh`.\n\
             Configuration files, with any keys in them, are sent to this machine's memory. No secret is printed.",
            pod::NAMESPACE,
            self.nodes.len(),
            self.server
        )
    }

    pub fn diagnose(&self, options: Options, progress: Progress) -> Result<ClusterReport> {
        self.api.run(async |client| {
            let (pods, reader) = (Pods::new(client, random_hex(4)?), Reader::new(options));
            let [mut interrupt, mut terminate, mut hang_up] =
                [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?, signal(SignalKind::hangup())?];
            progress(Event::Step(&format!("reading {} nodes", self.nodes.len())));
            let (pods, reader) = (&pods, &reader);
            let read = |(number, node)| async move {
                let mut info = info_of(node);
                if options.cis && kubeplumb_cluster::is_ready(node) {
                    info.configz = pods.configz(&info.name).await;
                }
                let examined: Result<Examined> =
                    pods.on(node, number, async |shell| reader.read(shell, &info).await).await;
                (info, examined.map_err(|error| format!("{:#}", readable(error))))
            };
            let all =
                stream::iter(self.nodes.iter().enumerate()).map(read).buffer_unordered(AT_ONCE).collect::<Vec<_>>();
            let nodes = tokio::select! {
                nodes = all => Some(nodes),
                _ = interrupt.recv() => None,
                _ = terminate.recv() => None,
                _ = hang_up.recv() => None,
            };
            if let Err(error) = pods.remove_all().await {
                progress(Event::Step(&format!("warning: {error:#}")));
            }
            let Some(mut nodes) = nodes else { bail!("interrupted") };
            nodes.sort_by(|(a, _), (b, _)| a.name.cmp(&b.name));
            Ok(ClusterReport::new(nodes))
        })
    }
}

fn info_of(node: &Node) -> NodeInfo {
    let status = node.status.as_ref();
    let system = status.and_then(|it| it.node_info.clone()).unwrap_or_default();
    let tells_pool = |key: &str| key.starts_with("node-role.kubernetes.io/") || POOLS.contains(&key);
    let pool = node.labels().iter().filter(|(key, _)| tells_pool(key)).map(|(key, value)| format!("{key}={value},"));
    NodeInfo {
        name: node.name_any(),
        pool: pool.collect(),
        addresses: status.iter().flat_map(|it| it.addresses.iter().flatten()).map(|it| it.address.clone()).collect(),
        kubelet_version: system.kubelet_version,
        runtime_version: system.container_runtime_version,
        configz: None,
    }
}
