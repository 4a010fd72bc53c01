//! A cluster's machines in a stand-in, and its add-ons in a real API server. The test plays the kubelets.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use kubeplumb_clouds::{Driver, Found, InfraSpec, control_plane_name};
use kubeplumb_protocol::cloud::CONFIG_KEY;
use kubeplumb_spec::Spec;
use kubeplumb_workflows::cloud_config::Config;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::api;
use crate::pod::{Pod, all};
use crate::server::{ADMIN, Process, Server, cached};
use crate::stand_ins::Reported;
use crate::support::eventually;

const SECRET: &str = "cloud-config";

pub struct Site {
    pods: Vec<Pod>,
    _manager: Process,
    _server: Server,
    folder: TempDir,
    spec: Spec,
    pub objects: Vec<Value>,
    pub driver: Box<dyn Driver>,
}

impl Site {
    /// The thread must be in the stand-in's network namespace. `endpoints` follows the cloud config's last line.
    pub fn new(variables: Vec<(String, String)>, mut spec: Value, endpoints: &str) -> Self {
        for (name, value) in variables {
            // SAFETY: the tests run one at a time, and no other thread reads a variable.
            unsafe { std::env::set_var(name, value) };
        }
        json_patch::merge(&mut spec, &json!({"apiVersion": "kubeplumb/v1", "kind": "Cluster", "kubernetes": "1.36"}));
        let checked = kubeplumb_spec::parse("cluster.yaml", &spec.to_string(), Path::new("/"));
        let spec = checked.spec.unwrap_or_else(|| panic!("{:?}", checked.findings));
        let driver_with =
            |found: &Found| kubeplumb_clouds::driver(&spec, spec.provider.cloud().unwrap(), "0a1b2c", found);
        let found = driver_with(&Found::default()).complete().unwrap();
        let user_data = BTreeMap::from_iter(spec.groups.iter().map(|it| (it.name.clone(), "#!/bin/sh\n".into())));
        let control_plane = vec![control_plane_name(&spec.name, 1)];
        let driver = driver_with(&found);
        driver.build(&InfraSpec { control_plane, user_data, ..InfraSpec::default() }, &|_| ()).unwrap();

        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let server = Server::new(folder.path().join("server"), &[]);
        eventually("the API server is ready", || api::send("GET", "/readyz", &Value::Null).is_ok());
        let mut manager = Command::new(cached("kubernetes-", "-1.34.", "kube-controller-manager"));
        manager.args(["--kubeconfig", &server.kubeconfig(ADMIN, &folder.path().join("kubeconfig"))]);
        manager.args(["--secure-port=0", "--leader-elect=false"]);
        manager.arg("--controllers=serviceaccount,persistentvolume-binder,pvc-protection,pv-protection");
        let manager = Process::start(&mut manager, &folder.path().join("kube-controller-manager.log"));

        let mut objects = kubeplumb_clouds::add_ons(&spec, &found, SECRET);
        let config = Config::new(&spec, &found).unwrap().unwrap().text + endpoints;
        objects.iter_mut().find(|it| it["kind"] == "Secret").unwrap()["stringData"] = json!({CONFIG_KEY: config});
        objects.iter().for_each(|object| _ = api::create(object));
        Self { pods: Vec::new(), _manager: manager, _server: server, folder, spec, objects, driver }
    }

    /// The pod of one of `objects`.
    pub fn pod_of(&mut self, name: &str) -> &mut Value {
        let is_it = |object: &&mut Value| object["metadata"]["name"] == name && object["spec"]["template"].is_object();
        &mut self.objects.iter_mut().find(is_it).expect(name)["spec"]["template"]["spec"]
    }

    pub fn run(&mut self, name: &str, programs: &[PathBuf], variables: &[(&str, String)]) {
        let authority = self.folder.path().join("apiserver.crt");
        let pod = Pod::start(self.pod_of(name), programs, variables, &authority);
        self.pods.push(pod);
    }

    /// Fails as soon as a program has.
    #[track_caller]
    pub fn until(&mut self, what: &str, mut holds: impl FnMut() -> bool) {
        eventually(what, || {
            let holds = holds();
            self.pods.iter_mut().for_each(Pod::is_well);
            holds
        });
    }

    /// Makes a machine's Node, as kubeplumb does before its kubelet starts, and waits for the cloud's controller.
    pub fn join(&mut self, machine: &Reported) -> Value {
        let Reported { name, instance_id, hostname, zone, .. } = machine;
        let data = json!({"v1": {"instance_id": instance_id, "local_hostname": hostname, "availability_zone": zone}});
        let platform = kubeplumb_render::platform(self.spec.provider.cloud().unwrap());
        let id = kubeplumb_node::instance::described(&platform, &data.to_string()).unwrap().provider_id;
        let taint = kubeplumb_cluster::names::UNINITIALIZED_TAINT;
        let node = api::create(&json!({
            "apiVersion": "v1", "kind": "Node", "metadata": {"name": name},
            "spec": {"providerID": id, "taints": [{"key": taint, "value": "true", "effect": "NoSchedule"}]},
            "status": {"conditions": [{"type": "Ready", "status": "True"}]},
        }));
        let internal = json!({"type": "InternalIP", "address": machine.private});
        self.until("the Node has its address", || all(&api::get(&node)["status"]["addresses"]).contains(&internal));
        let node = api::get(&node);
        assert!(all(&node["spec"]["taints"]).iter().all(|it| it["key"] != taint), "{node}");
        assert_eq!(node["metadata"]["labels"]["topology.kubernetes.io/zone"], **zone);
        node
    }

    /// All of `nodes` fall silent, and the cloud has lost one's machine.
    pub fn keeps_only_the_nodes_of(&mut self, machines: &[Reported], nodes: &[Value]) {
        let has_machine = |node: &&Value| machines.iter().any(|it| node["metadata"]["name"] == it.name);
        let (kept, lost): (Vec<_>, Vec<_>) = nodes.iter().partition(has_machine);
        for node in kept.iter().chain(&lost) {
            api::patch(node, "status", json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}));
        }
        self.until("the lost machine's Node is gone", || api::get(lost[0]).is_null());
        assert!(kept.iter().all(|node| api::get(node).is_object()));
    }

    /// Makes a Service, and returns it once it has a load balancer's address.
    pub fn expose(&mut self, name: &str, annotations: Value) -> Value {
        let service = api::create(&json!({
            "apiVersion": "v1", "kind": "Service",
            "metadata": {"name": name, "namespace": "default", "annotations": annotations},
            "spec": {"type": "LoadBalancer", "ports": [{"port": 80}]},
        }));
        self.until("the Service has an address", || api::get(&service)["status"]["loadBalancer"]["ingress"].is_array());
        api::get(&service)
    }

    /// A finalizer keeps it until the cloud has nothing of it.
    pub fn delete(&mut self, object: &Value) {
        api::delete(object);
        self.until("it is gone", || api::get(object).is_null());
    }
}
