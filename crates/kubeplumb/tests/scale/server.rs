//! A real kube-apiserver and etcd.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use kube::Client;
use serde_json::json;

use crate::support::hosts::cache_root;
use crate::support::{Run, eventually};

pub const ADDRESS: &str = "127.0.0.1:6443";
pub const ADMIN: &str = "admin";

/// Ends with its owner.
pub struct Process(pub Child);

impl Process {
    pub fn start(command: &mut Command, log: &Path) -> Self {
        let log = File::create(log).unwrap();
        Self(command.env_clear().stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

pub struct Server {
    folder: PathBuf,
    pub api: Option<Process>,
    #[allow(dead_code, reason = "only the benchmark looks at it")]
    pub etcd: Process,
}

impl Server {
    /// Each of `nodes` may log in as its kubelet would.
    pub fn new(folder: PathBuf, nodes: &[&str]) -> Self {
        fs::create_dir(&folder).unwrap();
        let users = nodes.iter().map(|node| format!("{node},system:node:{node},{node},system:nodes\n"));
        fs::write(folder.join("tokens"), format!("{ADMIN},{ADMIN},0,system:masters\n{}", String::from_iter(users)))
            .unwrap();
        let keygen = ["-q", "-t", "ecdsa", "-m", "PEM", "-N", "", "-f", "accounts.key"];
        Command::new("ssh-keygen").args(keygen).current_dir(&folder).ran().exits(0);
        let mut etcd = Command::new(cached("etcd-programs-", "", "etcd"));
        etcd.args(["--listen-client-urls=http://127.0.0.1:2379", "--advertise-client-urls=http://127.0.0.1:2379"]);
        let etcd = Process::start(etcd.current_dir(&folder), &folder.join("etcd.log"));
        let mut server = Self { folder, api: None, etcd };
        server.start();
        server
    }

    pub fn start(&mut self) {
        let mut api = Command::new(cached("kubernetes-", "-1.34.", "kube-apiserver"));
        api.current_dir(&self.folder).args([
            "--etcd-servers=http://127.0.0.1:2379",
            "--bind-address=127.0.0.1",
            "--advertise-address=192.0.2.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--cert-dir=.",
            "--allow-privileged",
            "--token-auth-file=tokens",
            "--authorization-mode=Node,RBAC",
            "--enable-admission-plugins=NodeRestriction",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
        ]);
        let api = self.api.insert(Process::start(&mut api, &self.folder.join("kube-apiserver.log")));
        eventually("the API server listens", || {
            assert_eq!(
                api.0.try_wait().unwrap(),
                None,
                "{:?}",
                fs::read_to_string(self.folder.join("kube-apiserver.log"))
            );
            std::net::TcpStream::connect(ADDRESS).is_ok()
        });
    }

    pub fn kill(&mut self) {
        self.api = None;
    }

    /// Writes one, beside a copy of the server's certificate.
    pub fn kubeconfig(&self, user: &str, path: &Path) -> String {
        let certificate = path.with_file_name("apiserver.crt");
        if !certificate.exists() {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::copy(self.folder.join("apiserver.crt"), certificate).unwrap();
        }
        let cluster = json!({"server": format!("https://{ADDRESS}"), "certificate-authority": "apiserver.crt"});
        let kubeconfig = json!({
            "clusters": [{"name": "it", "cluster": cluster}],
            "users": [{"name": "it", "user": {"token": user}}],
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "current-context": "it",
        });
        fs::write(path, kubeconfig.to_string()).unwrap();
        path.display().to_string()
    }
}

pub async fn get(client: &Client, path: &str) -> kube::Result<String> {
    client.request_text(http::Request::get(path).body(Vec::new()).unwrap()).await
}

/// Adds up a metric's samples that have all of these labels.
pub fn total(metrics: &str, name: &str, labels: &[&str]) -> u64 {
    let samples = metrics.lines().filter(|line| line.starts_with(&format!("{name}{{")));
    let wanted = samples.filter(|line| labels.iter().all(|label| line.contains(label)));
    wanted.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap() as u64).sum()
}

pub fn cached(prefix: &str, part: &str, program: &str) -> PathBuf {
    let names = fs::read_dir(cache_root()).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let newest = names.filter(|name| name.starts_with(prefix) && name.contains(part)).max().unwrap();
    cache_root().join(newest).join(program)
}
