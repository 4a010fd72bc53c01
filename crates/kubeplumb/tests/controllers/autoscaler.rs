use serde_json::json;

use crate::aws::{OnAws, endpoints};
use crate::{api, built};

const NAME: &str = "cluster-autoscaler";
const REGION: &str = "us-east-1";

/// kubeplumb does not install it, so its flags are those of docs/aws.md, and its rights in the API are the test's.
pub fn a_group_grows_from_zero() {
    let group = |tier| json!({"autoscale": {"min": 0, "max": 2}, "labels": {"tier": tier}});
    let mut groups = json!({"batch": group("batch"), "web": group("web"), "fenced": group("batch")});
    groups["batch"]["taints"] = json!(["only=batch:NoSchedule"]);
    groups["fenced"]["taints"] = json!(["only=others:NoSchedule"]);
    let OnAws { site, cloud, .. } = &mut OnAws::new(groups);
    let control_plane = site.join(&cloud.instances()[0]);
    api::patch(&control_plane, "", json!({"spec": {"taints": null}}));

    let metadata = json!({"name": NAME, "namespace": "kube-system"});
    api::create(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}));
    api::create(&json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": NAME},
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "name": NAME, "namespace": "kube-system"}],
    }));
    // Most of its clients pass over the variable that names an endpoint.
    let overrides = ["autoscaling", "ec2", "eks"].map(|name| {
        let place = format!("Region = {REGION}\nSigningRegion = {REGION}\nURL = {}", cloud.url);
        format!("[ServiceOverride \"{name}\"]\nService = {name}\n{place}\n")
    });
    let data = json!({"endpoints.conf": overrides.concat()});
    api::create(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}));
    let arguments = [
        "--cloud-config=/config/endpoints.conf",
        "--cloud-provider=aws",
        "--node-group-auto-discovery=asg:tag=k8s.io/cluster-autoscaler/demo",
        "--startup-taint=kubeplumb.io/unproved",
    ];
    let container = json!({
        "name": NAME, "args": arguments, "env": [{"name": "AWS_REGION", "value": REGION}],
        "volumeMounts": [{"name": "config", "mountPath": "/config"}],
    });
    let volume = json!({"name": "config", "secret": {"secretName": NAME}});
    let pod = json!({"serviceAccountName": NAME, "containers": [container], "volumes": [volume]});
    site.objects.push(json!({"metadata": metadata, "spec": {"template": {"spec": pod}}}));
    site.run(NAME, &[built(NAME)], &endpoints(cloud));

    // Only one group's tags tell of the label, of a taint that it bears, and of room on the disk.
    let requests = json!({"cpu": "1", "ephemeral-storage": "5Gi"});
    let pending = api::create(&json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "job", "namespace": "default"},
        "spec": {
            "nodeSelector": {"tier": "batch"},
            "tolerations": [{"key": "only", "value": "batch"}],
            "containers": [{"name": "job", "image": "none", "resources": {"requests": requests}}],
        },
    }));
    let unschedulable = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
    api::patch(&pending, "status", json!({"status": {"conditions": [unschedulable]}}));
    site.until("a machine starts", || cloud.instances().len() > 1);
    let sizes = site.driver.survey().unwrap().sizes;
    assert_eq!(json!(sizes), json!({"batch": 1, "web": 0, "fenced": 0}));
    cloud.allowed_all(&["autoscaling:SetDesiredCapacity", "ec2:DescribeLaunchTemplateVersions"]);
}
