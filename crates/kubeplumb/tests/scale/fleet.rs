//! The real controller, command line and agents around a real API, with any number of made-up machines.

#![allow(dead_code, reason = "the test and the benchmark each use their own part")]

use std::fs;
use std::process::Command;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{ConfigMap, Node};
use kube::api::{Patch, PostParams};
use kube::{Api, Client};
use kubeplumb_agent::{Agent, feed};
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_cluster::rollout::Rollout;
use kubeplumb_cluster::{ReleaseHistory, access, objects, store};
use kubeplumb_node::disk::Tree;
use kubeplumb_node::live::api_client;
use kubeplumb_node::state::{self, Applied};
use kubeplumb_protocol::paths::ADMIN_KUBECONFIG;
use kubeplumb_protocol::{Bundle, Identity, Release, SigningKey, Trust};
use kubeplumb_workflows::desired::render_offline;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::host::MadeUp;
use crate::server::{self, ADMIN, Process, Server};
use crate::support::hosts::Loopback;
use crate::support::{Cluster, eventually, example};

const VERSION: &str = "1.34.0";

pub struct Fleet {
    pub nodes: usize,
    /// Without it the agents end.
    feeds: Option<Runtime>,
    agents: Vec<JoinHandle<()>>,
    pub controller: Process,
    client: Client,
    runtime: Runtime,
    pub server: Server,
    pub cluster: Cluster,
    /// Dropped last, because the cluster's `destroy` looks up the hosts' names.
    loopback: Loopback,
}

impl Fleet {
    pub fn new(nodes: usize) -> Self {
        let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
        assert!(most > 3 * nodes as u64, "{nodes} agents need more open files than `ulimit -Hn` allows");
        setrlimit(Resource::RLIMIT_NOFILE, most, most).unwrap();
        let names: Vec<String> = (1..nodes).map(|n| format!("compute-{n}")).collect();
        let names: Vec<&str> = ["control-plane-1"].into_iter().chain(names.iter().map(String::as_str)).collect();
        Cluster::new(example()).run(&["fetch"]).exits(0);
        let loopback = Loopback::enter();
        let cluster = Cluster::new(spec(&names));
        let server = Server::new(cluster.path("server"), &names);
        let runtime = Runtime::new().unwrap();
        let client = runtime.block_on(api_client(&server.kubeconfig(ADMIN, &cluster.path(ADMIN)))).unwrap();
        eventually("the API is ready", || runtime.block_on(server::get(&client, "/readyz")).is_ok());

        let (trust, bundles) = runtime.block_on(publish_first(&cluster, &client)).unwrap();
        let host = |name: &&str| {
            let bundle = bundles.iter().find(|bundle| name.starts_with(&bundle.group)).unwrap().clone();
            MadeUp {
                identity: Identity {
                    provider_id: None,
                    name: (*name).into(),
                    group: bundle.group.clone(),
                    address: [127, 0, 0, 1].into(),
                },
                applied: Applied { release: 1, bundle, ..Applied::default() },
                trust: trust.clone(),
                api: None,
            }
        };
        let hosts: Vec<MadeUp> = names.iter().map(host).collect();
        let api = Api::<Node>::all(client.clone());
        let create = async |host: &MadeUp| api.create(&PostParams::default(), &host.node(nodes)).await.map(drop);
        runtime.block_on(stream::iter(&hosts).map(create).buffer_unordered(16).try_collect::<()>()).unwrap();

        let controller = start_controller(&cluster, &server, &hosts[0]);
        let feeds = Some(Runtime::new().unwrap());
        let mut fleet =
            Self { nodes, feeds, agents: Vec::new(), controller, client, runtime, server, cluster, loopback };
        hosts.into_iter().for_each(|host| fleet.start_agent(host));
        fleet.await_agents();
        eventually("the controller is done", || fleet.runtime.block_on(Rollout::read(&fleet.client)).unwrap().settled);
        fleet
    }

    fn start_agent(&mut self, mut host: MadeUp) {
        let name = &host.identity.name;
        let kubeconfig = self.server.kubeconfig(name, &self.cluster.path(&format!("agents/{name}")));
        let mut feed = feed::start(self.feeds.as_ref().unwrap().handle(), &host.identity, &kubeconfig).subscribe();
        // Real machines do not all boot in the same instant either.
        if self.agents.len().is_multiple_of(16) {
            self.runtime.block_on(feed.wait_for(Option::is_some)).unwrap();
        }
        host.api = Some((self.runtime.handle().clone(), kubeconfig.clone(), feed.clone()));
        let agent = Agent::new(host, self.runtime.handle().clone(), &kubeconfig);
        self.agents.push(thread::spawn(move || drop(agent.run(feed))));
    }

    /// Until each one watches its Node.
    pub fn await_agents(&self) {
        eventually("every agent watches", || {
            thread::sleep(Duration::from_millis(500));
            let metrics = self.runtime.block_on(server::get(&self.client, "/metrics")).unwrap_or_default();
            let own_node = ["resource=\"nodes\"", "scope=\"resource\""];
            server::total(&metrics, "apiserver_longrunning_requests", &own_node) >= self.nodes as u64
        });
    }

    /// All that the API has answered about the kinds that kubeplumb uses, whoever asked.
    pub fn requests(&self) -> u64 {
        let metrics = self.runtime.block_on(server::get(&self.client, "/metrics")).unwrap();
        let of_kind = |kind| server::total(&metrics, "apiserver_request_total", &[&format!(",resource=\"{kind}\"")]);
        ["nodes", "configmaps", "secrets", "events", "pods", "endpointslices"].map(of_kind).iter().sum()
    }

    /// `requests`, once it stands still. Trial pods are still being removed when a command ends.
    pub fn settled_requests(&self) -> u64 {
        let mut requests = self.requests();
        eventually("the requests end", || {
            thread::sleep(Duration::from_secs(2));
            std::mem::replace(&mut requests, self.requests()) == requests
        });
        requests
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.cluster.command(arguments);
        command.args(["--kubeconfig", ADMIN, "--signing-key", "key"]);
        command
    }

    pub fn set_max_pods(&mut self, pods: u32) {
        self.cluster.change(json!({"nodeGroups": {"compute": {"kubelet": {"maxPods": pods}}}}));
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        self.feeds = None;
        self.agents.drain(..).for_each(|agent| agent.join().unwrap());
    }
}

/// The example's settings. The command line comes with --kubeconfig, so it never goes to the hosts.
fn spec(names: &[&str]) -> Value {
    let hosts: Vec<String> = names.iter().map(|name| format!("{name}.invalid")).collect();
    let mut spec = example();
    let patch = json!({
        "kubernetes": VERSION,
        "provider": {"local": null, "ssh": {"user": "root"}},
        "rollout": {"maxUnavailable": "10%"},
        "network": {"plugin": "none"},
        "controlPlane": {"count": null, "endpoint": "api.invalid:6443", "hosts": hosts[..1]},
        "nodeGroups": {"compute": {"count": null, "hosts": hosts[1..]}, "infra": null},
    });
    json_patch::merge(&mut spec, &patch);
    spec
}

async fn publish_first(cluster: &Cluster, client: &Client) -> anyhow::Result<(Trust, Vec<Bundle>)> {
    let key = SigningKey::generate()?;
    fs::write(cluster.path("key"), key.to_openssh()?)?;
    access::install(client).await?;
    store::put_salt(client, "salt").await?;
    make_up_system_objects(client).await?;
    let kubeadm: ConfigMap = serde_json::from_value(json!({"metadata": {"name": "kubeadm-config"}}))?;
    Api::namespaced(client.clone(), "kube-system").create(&PostParams::default(), &kubeadm).await?;

    let groups = render_offline(&kubeplumb_spec::load(&cluster.path("cluster.yaml"))?.spec.unwrap(), None)?;
    let history = ReleaseHistory::read(client, &Trust::initial("fleet", [key.signer()].into())).await?;
    for group in groups.values() {
        history.put_bundle(client, &group.bundle, &group.secrets).await?;
    }
    let release = Release {
        cluster: "fleet".into(),
        name: "demo".into(),
        sequence: 1,
        fixed: [(Bundle::VERSION.into(), VERSION.into())].into(),
        groups: groups.iter().map(|(name, group)| (name.clone(), group.bundle.reference())).collect(),
        ..Release::default()
    };
    let trust = history.publish(client, release, &key, &[]).await?;
    Ok((trust, groups.into_values().map(|group| group.bundle).collect()))
}

/// What the controller manager and the add-ons would have made, as far as kubeplumb looks at it.
async fn make_up_system_objects(client: &Client) -> anyhow::Result<()> {
    let object = |version: &str, kind: &str, name: &str, rest: Value| {
        let mut object =
            json!({"apiVersion": version, "kind": kind, "metadata": {"name": name, "namespace": "kube-system"}});
        json_patch::merge(&mut object, &rest);
        object
    };
    let dns = json!({
        "metadata": {"labels": {"k8s-app": "kube-dns", "kubernetes.io/service-name": "kube-dns"}},
        "addressType": "IPv4",
        "ports": [{"port": 53, "protocol": "UDP"}],
        "endpoints": [{"addresses": ["192.0.2.2"], "nodeName": "control-plane-1"}],
    });
    let unelected = ["kube-controller-manager", "kube-scheduler"];
    let containers = unelected.map(|name| json!({"name": name, "image": name, "command": ["--leader-elect=false"]}));
    let pod = json!({"metadata": {"labels": {"tier": "control-plane"}}, "spec": {"containers": containers}});
    let proxy = json!({"spec": {"selector": {"matchLabels": pod["metadata"]["labels"]}, "template": pod}});
    for object in [
        object("v1", "ServiceAccount", "default", json!({})),
        object("v1", "ServiceAccount", "default", json!({"metadata": {"namespace": "kubeplumb"}})),
        object("discovery.k8s.io/v1", "EndpointSlice", "kube-dns", dns),
        object("v1", "Pod", "control-plane", pod),
        object("apps/v1", "DaemonSet", "kube-proxy", proxy),
    ] {
        objects::put(client, &object).await?;
    }
    let ready = Patch::Merge(json!({"status": {"numberReady": 1}}));
    Api::<DaemonSet>::namespaced(client.clone(), "kube-system")
        .patch_status("kube-proxy", &Default::default(), &ready)
        .await?;
    Ok(())
}

/// In a root folder with the little that it reads of a node.
fn start_controller(cluster: &Cluster, server: &Server, host: &MadeUp) -> Process {
    assert_eq!(host.identity.group, CONTROL_PLANE);
    let root = cluster.path("controller");
    server.kubeconfig(ADMIN, &root.join(&ADMIN_KUBECONFIG[1..]));
    state::save(&Tree(root.clone()), &host.identity).unwrap();
    state::save(&Tree(root.clone()), &host.trust).unwrap();
    fs::copy(&cluster.program, root.join("kubeplumb")).unwrap();
    let mut chroot = Command::new("/usr/sbin/chroot");
    Process::start(chroot.arg(root).args(["/kubeplumb", "node", "controller"]), &cluster.path("controller.log"))
}
