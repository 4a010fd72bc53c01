use serde_json::{Value, json};

use crate::support::{Cluster, Run, eventually, pod_spec};
use crate::web::{CONTROL_PLANE, api_server, assert_halts};

const ADMISSION: &str = "/etc/kubernetes/admission/admission.yaml";
const POLICY: &str = "/etc/kubernetes/admission/podsecurity.yaml";

/// It declares no volume.
fn enforcing(level: &str, exempt: &str) -> Value {
    let plugins = json!([{"name": "PodSecurity", "path": POLICY}]);
    let admission =
        json!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration", "plugins": plugins});
    let policy = json!({
        "apiVersion": "pod-security.admission.config.k8s.io/v1",
        "kind": "PodSecurityConfiguration",
        "defaults": {"enforce": level},
        "exemptions": {"namespaces": ["kube-system", "default"], "runtimeClasses": [exempt]},
    });
    let mut change = api_server(json!({"admission-control-config-file": ADMISSION}));
    change["controlPlane"]["files"] =
        json!({ADMISSION: {"content": admission.to_string()}, POLICY: {"content": policy.to_string()}});
    change
}

pub fn a_file_that_another_names_is_mounted_and_restarts_its_reader(cluster: &mut Cluster) {
    let admits_root = |cluster: &Cluster| {
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "root"}, "spec": pod_spec("")});
        let mut create = cluster.kubectl_command(&["-n", "kube-public", "create", "--dry-run=server", "-f", "-"]);
        create.feed(pod.to_string().as_bytes()).code == Some(0)
    };
    cluster.change(enforcing("baseline", "kata")).apply(&[]).exits(0);
    assert!(admits_root(cluster));
    cluster.change_for_good(enforcing("restricted", "kata")).apply(&[]).exits(0).says("restarts kube-apiserver");
    assert!(!admits_root(cluster));
    let said = assert_halts(cluster, enforcing("restricted", "No Name"), None);
    assert!(said.contains("kube-apiserver exited") && said.contains("PodSecurity invalid: exemptions"), "{said}");
}

pub fn a_control_plane_that_is_down_is_heard_and_mended(cluster: &mut Cluster) {
    // A rollback cannot help with a file that is not kubeplumb's, and was spoilt while the API server ran.
    cluster.sh(
        CONTROL_PLANE,
        "printf 'apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: None}]' >/etc/audit.yaml",
    );
    cluster
        .change(api_server(json!({"audit-policy-file": "/etc/audit.yaml", "audit-log-path": "-"})))
        .apply(&[])
        .exits(0);
    cluster.sh(CONTROL_PLANE, "echo spoilt >/etc/audit.yaml");
    let failed = cluster.change(api_server(json!({"event-ttl": "3h"}))).apply(&[]).exits(1);
    failed.says("the API is down").says("audit policy").says("Mend the spec and apply again");

    cluster
        .change(api_server(json!({"audit-policy-file": null, "audit-log-path": null})))
        .apply(&[])
        .exits(0)
        .says("taking its settings directly");
    assert!(cluster.has_argument(CONTROL_PLANE, "kube-apiserver", "--event-ttl=3h"));
    eventually("it is the last good release", || cluster.status()["rollout"]["lastGood"] == cluster.release());
}
