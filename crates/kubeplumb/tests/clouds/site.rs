//! Closes the loop: for each machine that a cloud reports, a container boots at its addresses and runs its user data.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::net::Ipv4Addr;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use crate::stand_ins::Reported;
use crate::support::hosts::{Hosts, ip};
use crate::support::{Cluster, Ran, Run};

pub const FIRST: &str = "demo-control-plane-1";

/// The network of a test. Its cloud must be started once this exists, so that it is in there too.
pub struct Site {
    pub hosts: Hosts,
    cloud_init: Vec<u8>,
    booted: BTreeSet<String>,
}

impl Site {
    pub fn new() -> Self {
        let outside = File::open("/proc/thread-self/ns/net").unwrap();
        let hosts = Hosts::new(&[]);
        Self { cloud_init: fetch_cloud_init(hosts.cache.parent().unwrap(), outside), hosts, booted: BTreeSet::new() }
    }

    /// A cluster named `demo`, whose commands get `variables`, and whose add-ons' images are stand-ins.
    pub fn cluster(&self, variables: &[(String, String)], settings: Value) -> Cluster {
        let mut spec = self.hosts.spec();
        json_patch::merge(&mut spec, &json!({"name": "demo", "provider": null, "controlPlane": {"endpoint": null}}));
        json_patch::merge(&mut spec, &settings);
        let with_variables = |mut cluster: Cluster| {
            cluster.variables = variables.into();
            cluster
        };
        self.pack_stand_in(&with_variables(Cluster::new(spec.clone())));
        spec["images"]["archives"] = json!([self.hosts.path("stand-in.tar")]);
        with_variables(Cluster::new(spec))
    }

    fn pack_stand_in(&self, cluster: &Cluster) {
        cluster.run(&["render", "--out", "out"]).exits(0);
        let listed = fs::read(cluster.path("out/groups/control-plane/etc/kubernetes/kubeplumb/add-ons.json")).unwrap();
        let objects: Vec<Value> = serde_json::from_slice(&listed).unwrap();
        let pods = objects.iter().filter_map(|object| object["spec"]["template"]["spec"]["containers"].as_array());
        let containers: Vec<&Value> = pods.flatten().collect();
        let names = BTreeSet::from_iter(containers.iter().filter_map(|container| container["image"].as_str()));
        let arguments = ["pack-image", &json!(names).to_string(), include_str!("controller")].map(String::from);
        let mut pack = self.hosts.command("jump", &["sh", "-c", include_str!("pack-image")]);
        pack.args(arguments).args(containers.iter().filter_map(|container| container["command"][0].as_str()));
        assert!(pack.stdout(File::create(self.hosts.path("stand-in.tar")).unwrap()).status().unwrap().success());
    }

    /// Runs `apply`, and boots the machines as the cloud comes to report them.
    pub fn apply(&mut self, cluster: &Cluster, flags: &[&str], instances: impl Fn() -> Vec<Reported>) -> Ran {
        let log = File::create(cluster.path("apply.log")).unwrap();
        let mut command = cluster.command(&["apply", "--yes"]);
        command.args(flags).stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
        let mut apply = command.spawn().unwrap();
        let status = loop {
            if let Some(status) = apply.try_wait().unwrap() {
                break status;
            }
            self.boot_new(cluster, &instances());
            sleep(Duration::from_secs(2));
        };
        Ran { code: status.code(), stdout: cluster.apply_log(), stderr: String::new() }
    }

    pub fn boot_new(&mut self, cluster: &Cluster, instances: &[Reported]) {
        let record = fs::read(cluster.path("home/clusters/demo/cluster.json")).unwrap_or_default();
        let record: Value = serde_json::from_slice(&record).unwrap_or_default();
        let endpoint = record["fixed"]["controlPlane.endpoint"].as_str().and_then(|it| it.strip_suffix(":6443"));
        let Some(endpoint) = endpoint.filter(|host| *host != "made-by-the-cloud.invalid") else { return };
        let mut control_plane = instances.iter().filter(|instance| instance.name.contains("control-plane"));
        let Some(first) = control_plane.clone().find(|it| it.name == FIRST).or(control_plane.next()) else { return };
        if first.name != FIRST && self.booted.remove(FIRST) {
            // As a load balancer would, once that machine has been replaced.
            self.hosts.scrap(FIRST);
            self.hosts.sh(&first.name, &format!("ip address add {endpoint}/32 dev eth0"));
            self.booted.iter().for_each(|name| _ = self.hosts.sh(name, "ip neighbour flush all"));
        }
        for instance in instances {
            if self.booted.insert(instance.name.clone()) {
                self.plug_in(instance, endpoint, first);
                if instance.name.contains("control-plane") {
                    crate::relay::lead_to_the_stand_in(&self.hosts, &instance.name, &cluster.variables);
                }
                self.boot(instance);
            }
        }
    }

    /// The endpoint leads to `first`, and only public addresses can be reached from the test.
    fn plug_in(&self, instance: &Reported, endpoint: &str, first: &Reported) {
        let Reported { name, private, public, .. } = instance;
        self.hosts.add(name);
        let own_endpoint = endpoint.parse::<Ipv4Addr>().ok().filter(|_| instance == first);
        for address in BTreeSet::from_iter([Some(*private), *public, own_endpoint].into_iter().flatten()) {
            self.hosts.sh(name, &format!("ip address add {address}/32 dev eth0"));
        }
        public.inspect(|address| ip(&format!("route replace {address}/32 dev office")));
        self.hosts.sh(name, &format!("ip route add default dev eth0 src {private}"));
        self.hosts.sh(name, &format!("echo {} {endpoint} >>/etc/hosts", first.private));
        // No cloud's image has them.
        self.hosts.sh(name, "rm /usr/bin/kubeadm /usr/bin/kubelet /usr/bin/kubectl");
    }

    pub fn boot(&self, Reported { name, instance_id, hostname, zone, user_data, .. }: &Reported) {
        let meta_data = json!({"instance-id": instance_id, "local-hostname": hostname, "availability-zone": zone});
        let argv = ["sh", "-c", include_str!("boot"), "boot", &meta_data.to_string(), user_data];
        self.hosts.command(name, &argv).feed(&self.cloud_init).exits(0);
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        for name in self.booted.iter().filter(|name| std::thread::panicking() && self.hosts.has(name)) {
            eprintln!("{name}: {}", self.hosts.try_sh(name, "journalctl --no-pager -n 40 -u 'kubeplumb-*'").all());
        }
    }
}

/// `outside` is the network namespace that has the package repositories.
fn fetch_cloud_init(cache: &Path, outside: File) -> Vec<u8> {
    const SCRIPT: &str = include_str!("fetch-cloud-init");
    let archive = cache.join(format!("test-cloud-init-{:.10}.tar", kubeplumb_protocol::sha256(SCRIPT)));
    if !archive.exists() {
        let mut fetch = Command::new("nsenter");
        fetch.args(["--net=/dev/stdin", "unshare", "--mount", "bash", "-c", SCRIPT, "fetch-cloud-init"]);
        Ran::from(fetch.arg(cache).arg(&archive).stdin(outside).output().unwrap()).exits(0);
    }
    fs::read(archive).unwrap()
}
