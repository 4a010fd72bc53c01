//! Ways of reading a cluster that do not go through kubeplumb's agent or proof.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use kubeplumb_protocol::Signed;
use serde_json::{Value, json};

use super::{Cluster, Ran, Run, eventually};

/// The pid of each component, by `node/program`.
#[derive(Debug, PartialEq)]
pub struct Processes(BTreeMap<String, String>);

impl Processes {
    pub fn restarted_since(&self, earlier: &Self) -> BTreeSet<&str> {
        let changed = self.0.iter().filter(|(name, pid)| earlier.0.get(*name).is_some_and(|old| old != *pid));
        changed.map(|(name, _)| name.as_str()).collect()
    }
}

impl Cluster {
    #[track_caller]
    pub fn sh(&self, node: &str, script: &str) -> String {
        self.try_sh(node, script).exits(0).stdout.trim_end().to_owned()
    }

    pub fn try_sh(&self, node: &str, script: &str) -> Ran {
        self.run(&["exec", node, "--", "sh", "-ec", script])
    }

    /// Runs on this machine, with what `kubeplumb kubeconfig` prints.
    pub fn kubectl_command(&self, arguments: &[&str]) -> Command {
        let (program, kubeconfig) = (self.path("kubectl"), self.path("kubeconfig"));
        if !program.exists() {
            let node = self.status()["groups"][0]["nodes"][0]["name"].as_str().unwrap().to_owned();
            let mut copy = self.command(&["exec", &node, "--", "cat", "/usr/bin/kubectl"]);
            assert!(copy.stdout(File::create(&program).unwrap()).status().unwrap().success());
            fs::set_permissions(&program, Permissions::from_mode(0o755)).unwrap();
            // An operator's own credential would not outlast a restore, a change of signers or `detach`.
            let mut document = self.run(&["kubeconfig", "-o", "json"]).exits(0).json();
            let admin: Value = serde_saphyr::from_slice(&fs::read(self.in_home("admin.conf")).unwrap()).unwrap();
            document["users"][0]["user"] = admin["users"][0]["user"].clone();
            fs::write(&kubeconfig, document.to_string()).unwrap();
        }
        let mut command = Command::new(program);
        command.arg("--cache-dir").arg(self.path("kubectl-cache")).args(arguments);
        command.env("KUBECONFIG", kubeconfig).env("NO_PROXY", "*");
        command
    }

    #[track_caller]
    pub fn kubectl(&self, arguments: &[&str]) -> String {
        self.kubectl_command(arguments).ran().exits(0).stdout
    }

    #[track_caller]
    pub fn get(&self, arguments: &[&str]) -> Value {
        self.kubectl_command(&["get", "-o", "json"]).args(arguments).ran().exits(0).json()
    }

    #[track_caller]
    pub fn create(&self, object: &Value) {
        self.kubectl_command(&["create", "-f", "-"]).feed(object.to_string().as_bytes()).exits(0);
    }

    #[track_caller]
    pub fn configz(&self, node: &str) -> Value {
        let page = self.kubectl(&["get", "--raw", &format!("/api/v1/nodes/{node}/proxy/configz")]);
        serde_json::from_str::<Value>(&page).unwrap()["kubeletconfig"].take()
    }

    /// `part` is `cmdline` or `environ`. Empty while the program does not run.
    pub fn of_process(&self, node: &str, program: &str, part: &str) -> Vec<String> {
        let words = self.try_sh(node, &format!("cat /proc/$(pgrep -nx {program:.15})/{part} </dev/null"));
        words.stdout.split_terminator('\0').filter(|_| words.code == Some(0)).map(String::from).collect()
    }

    pub fn has_argument(&self, node: &str, program: &str, argument: &str) -> bool {
        self.of_process(node, program, "cmdline").iter().any(|word| word == argument)
    }

    pub fn nodes(&self) -> Vec<String> {
        self.kubectl(&["get", "nodes", "-o", "jsonpath={.items[*].metadata.name}"])
            .split(' ')
            .map(String::from)
            .collect()
    }

    pub fn condition(&self, node: &str, kind: &str) -> Value {
        let node = self.get(&["node", node]);
        let mut conditions = node["status"]["conditions"].as_array().unwrap().iter();
        conditions.find(|condition| condition["type"] == kind).cloned().unwrap_or_default()
    }

    pub fn processes(&self) -> Processes {
        const PROGRAMS: [&str; 7] =
            ["containerd", "kubelet", "etcd", "kube-apiserver", "kube-controller", "kube-scheduler", "kube-proxy"];
        let mut found = BTreeMap::new();
        for node in self.nodes() {
            for line in self.sh(&node, "ps -eo comm=,pid= --sort=start_time").lines() {
                let (program, pid) = line.split_once(' ').unwrap();
                if PROGRAMS.contains(&program) {
                    // A child has its parent's name until it runs its own program.
                    found.entry(format!("{node}/{program}")).or_insert(pid.trim().to_owned());
                }
            }
        }
        Processes(found)
    }

    /// Starts a pod that serves its own name over HTTP, with the label `app=NAME`.
    pub fn start_pod(&self, name: &str, node: &str) -> Value {
        let metadata = json!({"name": name, "labels": {"app": name}});
        let mut spec = pod_spec(name);
        spec["nodeName"] = node.into();
        self.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}));
        eventually("the pod runs", || self.get(&["pod", name])["status"]["containerStatuses"][0]["ready"] == true);
        self.get(&["pod", name])
    }

    /// The newest release, as it is stored.
    pub fn head(&self) -> Signed {
        let data = self.get(&["-n", "kubeplumb", "cm", "release"])["data"].take();
        Signed {
            text: data["release.json"].as_str().unwrap().into(),
            signature: data["signature"].as_str().unwrap().into(),
            body: data["body.json"].as_str().unwrap_or_default().into(),
        }
    }

    pub fn put_head(&self, signed: &Signed) {
        let patch =
            json!({"data": {"release.json": signed.text, "signature": signed.signature, "body.json": signed.body}});
        self.kubectl(&["-n", "kubeplumb", "patch", "cm", "release", "--type=merge", "-p", &patch.to_string()]);
    }

    pub fn kubelet_version(&self, node: &str) -> String {
        self.get(&["node", node])["status"]["nodeInfo"]["kubeletVersion"].as_str().unwrap().into()
    }

    pub fn put_secret(&self, text: &str) {
        self.kubectl(&["create", "secret", "generic", "kept", &format!("--from-literal=text={text}")]);
    }

    pub fn secret(&self) -> String {
        self.kubectl(&["get", "secret", "kept", "-o", "go-template={{base64decode .data.text}}"])
    }

    /// Returns once the budget has counted its pods.
    pub fn protect(&self, app: &str, min_available: u32) {
        let spec = json!({"minAvailable": min_available, "selector": {"matchLabels": {"app": app}}});
        let metadata = json!({"name": app});
        self.create(
            &json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": spec}),
        );
        eventually("the budget counts", || self.get(&["pdb", app])["status"]["currentHealthy"].as_u64() > Some(0));
    }
}

pub fn pod_spec(page: &str) -> Value {
    let serve = format!("mkdir -p /www; echo {page} >/www/index.html; trap exit TERM; httpd -f -p 8080 -h /www & wait");
    let container = json!({"name": "main", "image": "kubeplumb.invalid/busybox:1", "command": ["sh", "-c", serve]});
    json!({"containers": [container], "terminationGracePeriodSeconds": 5})
}
