//! Tells whether pods work, without kubeplumb's own trial, and crashes agents.

use std::process::Child;

use serde_json::{Value, json};

use crate::support::{Cluster, eventually, example, pod_spec};

pub const CONTROL_PLANE: &str = "control-plane-1";
pub const FIRST: &str = "compute-1";
pub const SECOND: &str = "compute-2";

pub fn compute(settings: Value) -> Value {
    json!({"nodeGroups": {"compute": settings}})
}

pub fn motd(text: &str) -> Value {
    compute(json!({"files": {"/etc/motd": {"content": text}}}))
}

pub fn cri(settings: Value) -> Value {
    compute(json!({"containerd": {"config": {"plugins": {"io.containerd.grpc.v1.cri": settings}}}}))
}

pub fn api_server(flags: Value) -> Value {
    json!({"controlPlane": {"apiServer": {"flags": flags}}})
}

/// With a Service `web`, whose pod is on the second worker.
pub fn create() -> Cluster {
    let mut cluster = Cluster::new(example());
    cluster.change_for_good(json!({"rollout": {"timeout": "10m"}})).apply(&[]).exits(0);
    // These tests count the workers' pods, and break their network.
    let pin = json!({"spec": {"template": {"spec": {"affinity": null, "nodeSelector": {"kubernetes.io/hostname": CONTROL_PLANE}}}}});
    cluster.kubectl(&["-n", "kube-system", "patch", "deployment", "coredns", "-p", &pin.to_string()]);
    cluster.kubectl(&["-n", "kube-system", "rollout", "status", "deployment/coredns"]);
    eventually("the earlier DNS pods are gone", || {
        cluster.kubectl(&["-n", "kube-system", "get", "pods", "-l", "k8s-app=kube-dns", "-o", "name"]).lines().count()
            == 2
    });
    // A kubelet that restarts with too low a `maxPods` ends pods, and only their owner brings them back.
    let (labels, mut pod) = (json!({"app": "web"}), pod_spec("web"));
    pod["nodeSelector"] = json!({"kubernetes.io/hostname": SECOND});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    cluster.create(&json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec}));
    cluster.kubectl(&["rollout", "status", "deployment/web"]);
    cluster.kubectl(&["expose", "deployment", "web", "--port=80", "--target-port=8080"]);
    cluster
}

pub fn reset(cluster: &mut Cluster) {
    cluster.revert().apply(&[]).exits(0);
    let kinds = "pods,replicasets,deployments,services,endpointslices";
    eventually("no trial has left anything", || {
        cluster.kubectl(&["-n", "kubeplumb", "get", kinds, "-o", "name"]).is_empty()
    });
}

/// A scheduled pod on that node must get the page of `web`, by name.
pub fn assert_pods_work(cluster: &Cluster, node: &str) {
    let mut spec = pod_spec("");
    spec["containers"][0]["command"][2] = "until wget -qO- http://web | grep web; do sleep 0.2; done".into();
    let placement = json!({"nodeSelector": {"kubernetes.io/hostname": node}, "tolerations": [{"operator": "Exists"}]});
    json_patch::merge(&mut spec, &placement);
    spec["restartPolicy"] = "Never".into();
    cluster.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "client"}, "spec": spec}));
    let has_page = || cluster.get(&["pod", "client"])["status"]["phase"] == "Succeeded";
    eventually(&format!("a pod on {node} reaches the Service"), has_page);
    cluster.kubectl(&["delete", "pod", "client", "--force"]);
}

/// A command that runs once the change's first file may move. The agent is killed when it ends.
pub type Crash = &'static str;

/// The change must be refused on its first node or undone there, and reach no other. Returns the halt's reason.
pub fn assert_halts(cluster: &mut Cluster, change: Value, crash: Option<Crash>) -> String {
    let group: &[&str] = if change["controlPlane"].is_null() { &[FIRST, SECOND] } else { &[CONTROL_PLANE] };
    let applied = |cluster: &Cluster| {
        [CONTROL_PLANE, FIRST, SECOND].map(|node| cluster.sh(node, "jq -c .bundle /var/lib/kubeplumb/applied.json"))
    };
    let before = applied(cluster);
    let strike = |node: &str| {
        let moment = crash?;
        cluster.sh(node, "rm -f /run/spared");
        let script = format!(
            "until test -e /var/lib/kubeplumb/journal/forward.json; do test ! -e /run/spared || exit; sleep 0.02; done
             {moment}; kill -KILL $(systemctl show --value -p MainPID kubeplumb-agent)"
        );
        Some(cluster.command(&["exec", node, "--", "sh", "-c", &script]).spawn().unwrap())
    };
    let strikes: Vec<_> = group.iter().filter_map(|node| Some((*node, strike(node)?))).collect();
    let ran = cluster.change(change).apply(&[]);
    let has_struck = |(node, mut strike): (&'static str, Child)| {
        cluster.sh(node, "touch /run/spared");
        strike.wait().unwrap().success().then_some(node)
    };
    let struck: Vec<&str> = strikes.into_iter().filter_map(has_struck).collect();
    let said = ran.exits(1).all();
    let halt = said.lines().find(|line| line.starts_with("error: release")).expect(&said);
    let node = *group.iter().find(|node| halt.contains(&format!("halted at {node}"))).expect(&said);
    assert_eq!(struck, Vec::from_iter(crash.filter(|_| !halt.contains("nothing was changed")).map(|_| node)), "{said}");
    assert!(group.iter().all(|other| *other == node || !said.contains(&format!("{other}: applying"))), "{said}");
    assert_eq!(applied(cluster), before, "{said}");
    assert_pods_work(cluster, node);
    cluster.revert();
    halt.to_owned()
}
