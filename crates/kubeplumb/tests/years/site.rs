//! The hosts, the cluster and the workload that the tests share.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::mpsc::{Sender, TryRecvError, channel};
use std::thread::{JoinHandle, sleep, spawn};
use std::time::Duration;

use serde_json::{Value, json};
use ureq::Agent;

use crate::bucket::{Bucket, SECRET};
use crate::support::hosts::Hosts;
use crate::support::{Cluster, Ran, Run, eventually, pod_spec};

pub const CONTROL_PLANE: [&str; 3] = ["cp1", "cp2", "cp3"];
pub const ALL: [&str; 5] = ["cp1", "cp2", "cp3", "w1", "w2"];
pub const QUOTA: u64 = 48 << 20;
const PORT: u16 = 30080;

pub struct Site {
    /// Each is dropped before what it needs.
    visitor: Option<(Sender<()>, JoinHandle<usize>)>,
    pub cluster: Cluster,
    pub bucket: Bucket,
    pub hosts: Hosts,
}

impl Site {
    pub fn new() -> Self {
        let hosts = Hosts::new(&ALL);
        let (bucket, mut cluster) = (Bucket::new(&hosts), Cluster::new(hosts.spec()));
        std::fs::write(cluster.path("bucket-key"), format!("\u{feff}{SECRET}\r\n")).unwrap();
        let etcd = json!({"flags": {"quota-backend-bytes": QUOTA}});
        cluster.change_for_good(json!({
            "controlPlane": {"endpoint": null, "hosts": CONTROL_PLANE, "etcd": etcd},
            "nodeGroups": {"compute": {"hosts": ["w1", "w2"], "sysctls": {"net.ipv4.tcp_keepalive_time": 601}}},
            "rollout": {"timeout": "10m"},
        }));
        cluster.apply(&[]).exits(0);

        let (labels, mut pod) = (json!({"app": "web"}), pod_spec("web"));
        pod["containers"][0]["readinessProbe"] = json!({"httpGet": {"port": 8080}, "periodSeconds": 2});
        pod["containers"][0]["lifecycle"] = json!({"preStop": {"sleep": {"seconds": 4}}});
        let spread =
            json!({"maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "ScheduleAnyway"});
        pod["topologySpreadConstraints"] = json!([spread]);
        pod["topologySpreadConstraints"][0]["labelSelector"] = json!({"matchLabels": labels});
        let template = json!({"metadata": {"labels": labels}, "spec": pod});
        let spec = json!({"replicas": 2, "selector": {"matchLabels": labels}, "template": template});
        cluster
            .create(&json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec}));
        cluster.kubectl(&["create", "service", "nodeport", "web", "--tcp=80:8080", &format!("--node-port={PORT}")]);
        cluster.kubectl(&["rollout", "status", "deployment/web"]);
        cluster.protect("web", 1);
        let mut site = Self { visitor: None, cluster, bucket, hosts };
        site.visit();
        site
    }

    pub fn reset(&mut self) {
        let (stop, visitor) = self.visitor.take().unwrap();
        drop(stop);
        assert_eq!(visitor.join().unwrap(), 0, "that many times the workload answered on no node's port");
        self.visit();
    }

    /// Asks as a load balancer would, which tries the next node.
    fn visit(&mut self) {
        let addresses = ALL.map(|name| self.hosts.address(name));
        let http: Agent =
            Agent::config_builder().proxy(None).timeout_global(Some(Duration::from_secs(5))).build().into();
        let answers = move || {
            let page = |address: &Ipv4Addr| {
                http.get(format!("http://{address}:{PORT}")).call().ok()?.body_mut().read_to_string().ok()
            };
            addresses.iter().any(|address| page(address).as_deref() == Some("web\n"))
        };
        eventually("the workload answers", &answers);
        let (stop, stopped) = channel();
        let goes_on = move |_: &_| stopped.try_recv() == Err(TryRecvError::Empty);
        let visits = std::iter::repeat_with(|| sleep(Duration::from_millis(300))).take_while(goes_on);
        self.visitor = Some((stop, spawn(move || visits.filter(|()| !answers()).count())));
    }

    /// Through the balancer of the first control-plane host that is up.
    pub fn try_kubectl(&self, words: &str) -> Ran {
        let host = CONTROL_PLANE.into_iter().find(|name| self.hosts.try_command(name, &["true"]).is_some()).unwrap();
        self.hosts
            .command(host, &["sh", "-c", &format!("kubectl --kubeconfig /etc/kubernetes/admin.conf {words}")])
            .ran()
    }

    #[track_caller]
    pub fn kubectl(&self, words: &str) -> String {
        self.try_kubectl(words).exits(0).stdout
    }

    /// From each host's kernel. One that is off has none.
    pub fn boots(&self) -> BTreeMap<&'static str, String> {
        let read = |name| Some(self.hosts.try_command(name, &["cat", "/proc/sys/kernel/random/boot_id"])?.ran().stdout);
        ALL.into_iter().filter_map(|name| Some((name, read(name).filter(|id| !id.is_empty())?))).collect()
    }

    pub fn rebooted_since(&self, before: &BTreeMap<&str, String>) -> Vec<&'static str> {
        self.boots().into_iter().filter(|(name, boot)| before[name] != *boot).map(|(name, _)| name).collect()
    }

    /// Whatever its exit status.
    pub fn status(&self) -> Value {
        serde_json::from_str(&self.cluster.run(&["status", "-o", "json"]).stdout).unwrap_or_default()
    }

    pub fn await_fault(&self, text: &str) {
        eventually(text, || self.status()["faults"].to_string().contains(text));
        self.cluster.run(&["status"]).exits(1);
    }

    pub fn await_health(&self) {
        eventually("status finds nothing wrong", || self.cluster.run(&["status"]).code == Some(0));
    }

    pub fn metric(&self, host: &str, name: &str) -> Option<u64> {
        let page = self.hosts.try_sh(host, "curl -sf 127.0.0.1:10290/metrics").stdout;
        page.lines().find_map(|line| line.strip_prefix(&format!("kubeplumb_{name} "))?.parse().ok())
    }
}
