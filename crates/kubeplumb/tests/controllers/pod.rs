//! Runs a pod's containers as processes, in a root that holds only what a kubelet would give them.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::api;
use crate::server::Process;

const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

pub struct Pod {
    containers: Vec<(String, Process)>,
    root: TempDir,
}

impl Pod {
    /// `programs` has one for each container, in their order. Each also gets `variables`.
    pub fn start(spec: &Value, programs: &[PathBuf], variables: &[(&str, String)], authority: &Path) -> Self {
        let root = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let mut pod = Self { containers: Vec::new(), root };
        fs::set_permissions(pod.root.path(), fs::Permissions::from_mode(0o755)).unwrap();
        let account = format!("/api/v1/namespaces/kube-system/serviceaccounts/{}", text(&spec["serviceAccountName"]));
        let token = api::send("POST", &format!("{account}/token"), &json!({"spec": {}})).unwrap();
        pod.write(ACCOUNT, "token", text(&token["status"]["token"]).as_bytes());
        pod.write(ACCOUNT, "ca.crt", &fs::read(authority).unwrap());
        pod.write(ACCOUNT, "namespace", b"kube-system");
        assert_eq!(all(&spec["containers"]).len(), programs.len());
        for (container, program) in all(&spec["containers"]).iter().zip(programs) {
            all(&container["volumeMounts"]).iter().for_each(|mount| pod.mount(spec, mount));
            let name = text(&container["name"]);
            let copy = pod.inside(name);
            let linked = fs::hard_link(program, &copy).or_else(|_| fs::copy(program, &copy).map(drop));
            linked.unwrap_or_else(|error| panic!("{}: {error}", program.display()));
            let own = all(&container["env"]).iter().map(|it| (text(&it["name"]), text(&it["value"])));
            let service = [("KUBERNETES_SERVICE_HOST", "127.0.0.1"), ("KUBERNETES_SERVICE_PORT", "6443")];
            let variables = service.into_iter().chain(own).chain(variables.iter().map(|(key, it)| (*key, &**it)));
            let user = container["securityContext"]["runAsUser"].as_u64().unwrap_or(0);
            let mut command = Command::new("env");
            command.args(variables.map(|(key, value)| format!("{key}={value}")));
            command.args(["unshare", &format!("--setuid={user}"), "--root"]).arg(pod.root.path());
            command.arg(format!("/{name}")).args(all(&container["args"]).iter().map(text));
            pod.containers.push((name.into(), Process::start(&mut command, &pod.inside(&format!("{name}.log")))));
        }
        pod
    }

    /// No container has ended, or has been refused by the API server.
    #[track_caller]
    pub fn is_well(&mut self) {
        for (name, process) in &mut self.containers {
            assert_eq!(process.0.try_wait().unwrap(), None, "{name} has ended");
            let log = fs::read_to_string(self.root.path().join(format!("{name}.log"))).unwrap();
            assert_eq!(log.lines().find(|line| line.contains("is forbidden")), None, "{name}");
        }
    }

    fn mount(&self, spec: &Value, mount: &Value) {
        let folder = text(&mount["mountPath"]);
        fs::create_dir_all(self.inside(folder)).unwrap();
        let volume = all(&spec["volumes"]).iter().find(|volume| volume["name"] == mount["name"]).unwrap();
        if let Some(name) = volume["secret"]["secretName"].as_str() {
            let secret = api::send("GET", &format!("/api/v1/namespaces/kube-system/secrets/{name}"), &Value::Null);
            for (key, value) in secret.unwrap()["data"].as_object().unwrap() {
                self.write(folder, key, &BASE64_STANDARD.decode(text(value)).unwrap());
            }
        }
    }

    fn write(&self, folder: &str, name: &str, content: &[u8]) {
        fs::create_dir_all(self.inside(folder)).unwrap();
        fs::write(self.inside(folder).join(name), content).unwrap();
    }

    fn inside(&self, path: &str) -> PathBuf {
        self.root.path().join(path.trim_start_matches('/'))
    }
}

impl Drop for Pod {
    fn drop(&mut self) {
        for (name, _) in self.containers.iter().filter(|_| std::thread::panicking()) {
            let log = fs::read_to_string(self.inside(&format!("{name}.log"))).unwrap_or_default();
            let lines = Vec::from_iter(log.lines());
            eprintln!("{name}:\n{}", lines[lines.len().saturating_sub(40)..].join("\n"));
        }
    }
}

/// Empty for what is no list.
pub fn all(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no string"))
}
