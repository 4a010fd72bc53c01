//! A cluster of plain kubeadm, made and changed over SSH as an operator's scripts would.

use std::process::Command;

use kubeplumb_infra::in_parallel;
use kubeplumb_infra::local::layout;
use serde_json::{Value, json};

use crate::measure::time;
use crate::support::Run;
use crate::support::hosts::{Hosts, cache_root};

const NODES: [&str; 3] = ["cp1", "w1", "w2"];
const API_VERSION: &str = "kubeadm.k8s.io/v1beta4";
const TOKEN: &str = "abcdef.0123456789abcdef";
const KUBECTL: &str = "kubectl --kubeconfig /etc/kubernetes/admin.conf";
const MANIFEST: &str = "/etc/kubernetes/manifests/kube-apiserver.yaml";
const IS_READY: &str = "curl --fail --silent --insecure https://127.0.0.1:6443/readyz";

pub struct Baseline {
    hosts: Hosts,
}

impl Baseline {
    /// With the time from nothing to all Ready. It leaves out what makes a local node into a plain host.
    pub fn new() -> (Self, f64) {
        fetch_python();
        let baseline = Self { hosts: Hosts::new(&[]) };
        let each = |nodes: &[&'static str], work: &(dyn Fn(&str) + Sync)| time(|| in_parallel(nodes.to_vec(), work));
        let boot = each(&NODES, &|node| baseline.hosts.boot(node));
        each(&NODES, &|node| baseline.make_plain(node));
        let import = each(&NODES, &|node| baseline.ssh(node, "ctr -n k8s.io images import /var/tmp/images.tar"));
        let init = time(|| baseline.init());
        let join = each(&NODES[1..], &|node| baseline.join(node));
        let all_ready = format!("{KUBECTL} wait --for=condition=Ready node/cp1 node/w1 node/w2");
        let ready = time(|| baseline.ssh("cp1", &until(&all_ready)));
        eprintln!(
            "kubeadm: boot {boot:.1} s, images {import:.1} s, init {init:.1} s, join {join:.1} s, Ready {ready:.1} s"
        );
        // These hosts' CoreDNS rejects kubeadm's Corefile, and would fail again and again.
        baseline.ssh("cp1", &format!("{KUBECTL} -n kube-system scale deployment/coredns --replicas=0"));
        (baseline, boot + import + init + join + ready)
    }

    /// A plain host has sshd, and an archive of the images that it needs.
    fn make_plain(&self, node: &str) {
        self.hosts.equip(node);
        self.hosts.leave_corefile_alone(node);
        let wanted = if node == "cp1" { "." } else { "pause|proxy|coredns|busybox" };
        let script = format!(
            "ctr -n k8s.io images export /var/tmp/images.tar $(ctr -n k8s.io images list -q | grep -v ^sha256 | grep -E '{wanted}')
             systemctl stop containerd; find /var/lib/containerd -mindepth 1 -delete; systemctl start containerd; sync -f /var/tmp"
        );
        self.hosts.sh(node, &script);
    }

    fn ssh(&self, node: &str, script: &str) {
        let mut ssh = Command::new("ssh");
        ssh.args(["-F", "ssh_config", "-o", "ControlMaster=auto", "-o", "ControlPath=%n", "-o", "ControlPersist=600"]);
        ssh.args(["-l", "root", node, "bash", "-es"]).current_dir(self.hosts.path("")).feed(script.as_bytes()).exits(0);
    }

    fn init(&self) {
        let mut documents = layout::kubeadm_documents();
        documents.push(json!({
            "apiVersion": API_VERSION, "kind": "ClusterConfiguration",
            "kubernetesVersion": self.hosts.spec()["kubernetes"],
            "controlPlaneEndpoint": layout::ENDPOINT, "imageRepository": layout::IMAGE_REPOSITORY,
            "etcd": {"local": {"imageTag": layout::ETCD_TAG}},
            "networking": {"podSubnet": "10.244.0.0/16", "serviceSubnet": "10.96.0.0/16"},
            "apiServer": {"extraArgs": [{"name": "event-ttl", "value": "2h"}]},
        }));
        documents.push(json!({
            "apiVersion": "kubeproxy.config.k8s.io/v1alpha1", "kind": "KubeProxyConfiguration",
            "conntrack": {"maxPerCore": 0, "min": 0},
        }));
        let endpoint = json!({"advertiseAddress": self.hosts.address("cp1")});
        let own =
            json!({"kind": "InitConfiguration", "localAPIEndpoint": endpoint, "bootstrapTokens": [{"token": TOKEN}]});
        self.kubeadm("cp1", "init", own, &documents);
    }

    fn join(&self, node: &str) {
        let token = json!({"token": TOKEN, "apiServerEndpoint": layout::ENDPOINT, "unsafeSkipCAVerification": true});
        self.kubeadm(node, "join", json!({"kind": "JoinConfiguration", "discovery": {"bootstrapToken": token}}), &[]);
    }

    fn kubeadm(&self, node: &str, verb: &str, mut own: Value, others: &[Value]) {
        own["apiVersion"] = API_VERSION.into();
        own["nodeRegistration"] = json!({
            "kubeletExtraArgs": [{"name": "node-ip", "value": self.hosts.address(node)}],
            "ignorePreflightErrors": layout::IGNORED_PREFLIGHT_ERRORS,
        });
        let text: String = others.iter().chain([&own]).map(|document| format!("---\n{document}\n")).collect();
        self.ssh(node, &format!("cat >kubeadm.conf <<'END'\n{text}END\nkubeadm {verb} --config kubeadm.conf"));
    }

    /// Also plays once, which opens Ansible's connections and compiles Python's library.
    pub fn with_python(self) -> Self {
        let archive = std::fs::read(fetch_python()).unwrap();
        for node in NODES {
            let unpack = ["tar", "-C", "/", "--keep-directory-symlink", "--skip-old-files", "-x", "./usr", "./lib"];
            self.hosts.command(node, &unpack).feed(&archive).exits(0);
        }
        self.ansible(50, 3, true);
        self
    }

    pub fn ansible(&self, max_pods: u32, at_once: u32, changes: bool) {
        let book = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/performance/ansible");
        let mut play = Command::new("/usr/bin/ansible-playbook");
        play.env_clear().envs([("PATH", "/usr/bin:/bin"), ("LC_ALL", "C.UTF-8")]).env("HOME", self.hosts.path(""));
        play.env("ANSIBLE_CONFIG", format!("{book}/ansible.cfg"))
            .env("ANSIBLE_SSH_CONTROL_PATH_DIR", self.hosts.path(""));
        play.args(["--inventory", &NODES.join(","), "--user=root", "--ssh-common-args"]);
        play.arg(format!("-F {}", self.hosts.path("ssh_config").display()));
        play.args(["--extra-vars", &format!("max_pods={max_pods} at_once={at_once}"), &format!("{book}/site.yml")]);
        let log = play.ran().exits(0).stdout;
        // A run that did other work than its label says is no baseline.
        assert_eq!(log.matches(if changes { " changed=2 " } else { " changed=0 " }).count(), NODES.len(), "{log}");
    }

    pub fn set_flag(&self, flag: &str) {
        let name = flag.split('=').next().unwrap();
        let runs = format!("pgrep -ax kube-apiserver | grep -qe {flag} && {IS_READY}");
        self.ssh("cp1", &format!("{}\n{}", edit(&format!("s/{name}=.*/{flag}/")), until(&runs)));
    }

    /// Returns once a Deployment's pod runs.
    pub fn start_pod(&self) {
        let image = "$(ctr -n k8s.io images list -q | grep -m1 /pause:)";
        let script = [
            until(&format!("{KUBECTL} create deployment new --image={image}")),
            format!("{KUBECTL} rollout status deployment/new"),
            format!("{KUBECTL} delete deployment new --wait=false"),
        ];
        self.ssh("cp1", &script.join("\n"));
    }

    /// As an operator would who watches the log, and loses no time.
    pub fn set_and_undo_bad_flag(&self, name: &str, value: &str) {
        let script = [
            format!("cp {MANIFEST} good.yaml; touch began"),
            edit(&format!("s,--allow-privileged=.*,--{name}={value},")),
            until(&format!(
                "find /var/log/pods/*kube-apiserver* -name '*.log' -newer began | xargs -r cat | grep -q {value}"
            )),
            format!("cp good.yaml {MANIFEST}"),
            until(IS_READY),
        ];
        self.ssh("cp1", &script.join("\n"));
    }
}

/// `sed -i` would leave a second manifest in the folder for a moment.
fn edit(expression: &str) -> String {
    format!("sed '{expression}' {MANIFEST} >edited.yaml; cp edited.yaml {MANIFEST}")
}

fn until(test: &str) -> String {
    format!("SECONDS=0; until {test}; do ((SECONDS < 400)); sleep 0.2; done")
}

/// Only the first time needs the network.
fn fetch_python() -> std::path::PathBuf {
    let (archive, partial) = (cache_root().join("bench-python.tar"), cache_root().join(".bench-python.tar"));
    if !archive.exists() {
        let terms = ["--mode=root", "--variant=extract", "--include=python3", "bookworm"];
        Command::new("mmdebstrap").args(terms).arg(&partial).ran().exits(0);
        std::fs::rename(partial, &archive).unwrap();
    }
    archive
}
