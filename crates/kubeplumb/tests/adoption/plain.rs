//! A cluster that kubeadm alone has built, as an operator would.

use std::collections::BTreeMap;

use kubeplumb_infra::local::layout;
use serde_json::{Value, json};

use crate::support::hosts::Hosts;
use crate::support::{Run, eventually};

pub const NODES: [&str; 3] = ["cp1", "w1", "w2"];
const API_VERSION: &str = "kubeadm.k8s.io/v1beta4";
/// Where the programs are on a host that has no packages of them.
const BY_HAND: &str = "mv /usr/bin/kubeadm /usr/bin/kubelet /usr/local/bin
    sed -i s,/usr/bin/kubelet,/usr/local/bin/kubelet, $(systemctl show --value -p FragmentPath,DropInPaths kubelet)
    systemctl daemon-reload";

pub struct Plain {
    pub hosts: Hosts,
}

impl Plain {
    pub fn new() -> Self {
        let plain = Self { hosts: Hosts::new(&NODES) };
        let version = plain.hosts.spec()["kubernetes"].as_str().unwrap().to_owned();
        let mut documents = layout::kubeadm_documents();
        documents
            .iter_mut()
            .filter(|it| it["kind"] == "KubeletConfiguration")
            .for_each(|it| it["containerLogMaxFiles"] = 7.into());
        // A container cannot size the host's table of connections.
        documents.push(json!({
            "apiVersion": "kubeproxy.config.k8s.io/v1alpha1", "kind": "KubeProxyConfiguration",
            "conntrack": {"maxPerCore": 0, "min": 0},
        }));
        documents.push(json!({
            "apiVersion": API_VERSION, "kind": "ClusterConfiguration", "kubernetesVersion": format!("v{version}"),
            "controlPlaneEndpoint": layout::ENDPOINT, "imageRepository": layout::IMAGE_REPOSITORY,
            "etcd": {"local": {"imageTag": layout::ETCD_TAG}},
            "networking": {"podSubnet": "10.244.0.0/16", "serviceSubnet": "10.96.0.0/16"},
            "apiServer": {"extraArgs": [{"name": "event-ttl", "value": "2h"}]},
        }));
        plain.kubeadm(
            "cp1",
            "init",
            documents,
            json!({"localAPIEndpoint": {"advertiseAddress": plain.hosts.address("cp1")}}),
        );

        let token = plain.hosts.sh("cp1", "kubeadm token create");
        let discovery =
            json!({"token": token, "apiServerEndpoint": layout::ENDPOINT, "unsafeSkipCAVerification": true});
        plain.hosts.sh("w1", "echo KUBELET_EXTRA_ARGS=--max-pods=200 >/etc/default/kubelet");
        plain.hosts.sh("w2", BY_HAND);
        for worker in ["w1", "w2"] {
            plain.kubeadm(worker, "join", Vec::new(), json!({"discovery": {"bootstrapToken": discovery}}));
        }
        plain.kubectl("label node w1 node-role.kubernetes.io/big=");
        plain.kubectl("taint node w1 big=yes:NoSchedule");
        plain.kubectl("wait --for=condition=Ready --timeout=4m nodes --all");
        plain
    }

    fn kubeadm(&self, node: &str, verb: &str, mut documents: Vec<Value>, mut own: Value) {
        own["apiVersion"] = API_VERSION.into();
        own["kind"] = if verb == "init" { "InitConfiguration" } else { "JoinConfiguration" }.into();
        own["nodeRegistration"] = json!({
            "kubeletExtraArgs": [{"name": "node-ip", "value": self.hosts.address(node)}],
            "ignorePreflightErrors": layout::IGNORED_PREFLIGHT_ERRORS,
        });
        documents.push(own);
        let text = documents.iter().map(Value::to_string).collect::<Vec<_>>().join("\n---\n");
        let script = format!("cat >/tmp/kubeadm.conf; kubeadm {verb} --config /tmp/kubeadm.conf");
        self.hosts.command(node, &["sh", "-ec", &script]).feed(text.as_bytes()).exits(0);
    }

    #[track_caller]
    pub fn kubectl(&self, words: &str) -> String {
        self.hosts.sh("cp1", &format!("kubectl --kubeconfig /etc/kubernetes/admin.conf {words}"))
    }

    /// The pid of each component, by `node/program`.
    pub fn processes(&self) -> BTreeMap<String, String> {
        let on_node = |node: &str| {
            let listing =
                self.hosts.sh(node, "pgrep -lx 'containerd|kubelet|etcd|kube-(apiserver|controller|scheduler)'");
            // A child has its parent's name until it runs its own program, so the lowest pid wins.
            let lines = listing.lines().rev().filter_map(|line| line.split_once(' '));
            lines.map(|(pid, program)| (format!("{node}/{program}"), pid.to_owned())).collect::<Vec<_>>()
        };
        NODES.into_iter().flat_map(on_node).collect()
    }

    /// The kubelet restarts a pod some time after its manifest has changed, and again when it changes back.
    pub fn await_scheduler(&self, with_flag: bool) {
        eventually("the scheduler follows its manifest", || {
            let line = self.hosts.try_sh("cp1", "pgrep -ax kube-scheduler").stdout;
            !line.is_empty() && line.contains("--v=3") == with_flag
        });
    }
}
