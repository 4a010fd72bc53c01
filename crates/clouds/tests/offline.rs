//! What the AWS and GCE drivers tell without credentials.

use std::path::Path;

use kubeplumb_clouds::{Driver, Found, InfraSpec, aws, gce};
use kubeplumb_spec::{CloudKind, Spec};
use serde_json::{Value, json};

fn spec(provider: Value, control_plane: Value, groups: Value) -> Spec {
    let mut spec = json!({
        "apiVersion": "kubeplumb/v1", "kind": "Cluster", "name": "shop", "kubernetes": "1.34",
        "provider": provider, "controlPlane": control_plane, "nodeGroups": groups,
    });
    if spec["provider"].get("ssh").is_none() {
        spec["defaults"] = json!({"machine": {"type": "large", "image": "debian"}});
    }
    let checked = kubeplumb_spec::parse("cluster.yaml", &spec.to_string(), Path::new("."));
    checked.spec.unwrap_or_else(|| panic!("{:?}", checked.findings))
}

fn driver(spec: &Spec, known: &Found) -> Box<dyn Driver> {
    match spec.provider.cloud().unwrap().kind {
        CloudKind::Aws(_) => aws::driver(spec, "owner", known),
        _ => gce::driver(spec, "owner", known),
    }
}

fn config(spec: &Spec, known: &Found) -> Vec<String> {
    let driver = driver(spec, known);
    driver.config(&driver.find().unwrap()).into_iter().map(|it| format!("{}={}", it.key, it.value.unwrap())).collect()
}

fn infra_spec(spec: &Spec, script: &str) -> InfraSpec {
    let user_data = spec.groups.iter().map(|group| (group.name.clone(), script.into())).collect();
    InfraSpec { control_plane: vec!["shop-control-plane-1".into()], user_data, ..InfraSpec::default() }
}

fn on_gce(workers_zone: &str) -> Spec {
    let groups = json!({"empty": {"count": 0, "zones": workers_zone}});
    spec(json!({"gce": {"project": "p", "network": "default"}}), json!({"zones": "us-central1-a"}), groups)
}

#[test]
fn multizone_counts_empty_groups_and_zones_that_have_left() {
    let (one, two, nothing) = (on_gce("us-central1-a"), on_gce("us-central1-b"), Found::default());
    assert_eq!(
        config(&one, &nothing),
        ["project-id=p", "network-name=default", "multizone=false", "node-tags=shop-node"]
    );
    assert_eq!(config(&two, &nothing)[2], "multizone=true");
    assert_eq!(config(&one, &driver(&two, &nothing).complete().unwrap())[2], "multizone=true");
}

#[test]
fn a_gce_cluster_cannot_change_its_region() {
    let known = Found([("zones".into(), "europe-west1-b".into())].into());
    let error = driver(&on_gce("us-central1-a"), &known).complete().unwrap_err();
    assert_eq!(error.to_string(), "`shop` is in europe-west1, and cannot move; list zones there");
}

#[test]
fn existing_machines_are_multizone_unless_all_zones_are_known() {
    let provider = json!({"ssh": {"cloud": {"gce": {"project": "p", "nodeTags": ["a", "b"]}}}});
    let first = json!({"hosts": ["192.0.2.1"], "zones": "us-central1-a"});
    let known = json!({"hosts": ["192.0.2.2"], "zones": "us-central1-a"});
    for (group, multizone) in [(json!({"hosts": ["192.0.2.2"]}), "multizone=true"), (known, "multizone=false")] {
        let spec = spec(provider.clone(), first.clone(), json!({"web": group}));
        let found = driver(&spec, &Found::default()).complete().unwrap();
        assert_eq!(config(&spec, &found), ["project-id=p", multizone, "node-tags=a", "node-tags=b"]);
    }
}

#[test]
fn existing_machines_are_let_go_though_the_cloud_cannot_be_asked() {
    let spec = spec(json!({"ssh": {"cloud": {"gce": {"project": "p"}}}}), json!({"hosts": ["192.0.2.1"]}), json!({}));
    // With another region on record, every request fails before it is sent.
    let driver = driver(&spec, &Found([("zones".into(), "europe-west1-b".into())].into()));
    assert!(driver.survivors().unwrap()[0].contains("could not be listed"));
    driver.destroy(&|_| ()).unwrap();
}

#[test]
fn existing_machines_on_aws_get_the_region_and_the_clusters_id() {
    let spec =
        spec(json!({"ssh": {"cloud": {"aws": {"region": "eu-west-1"}}}}), json!({"hosts": ["192.0.2.1"]}), json!({}));
    let found = driver(&spec, &Found::default()).complete().unwrap();
    assert_eq!(config(&spec, &found), ["Region=eu-west-1", "KubernetesClusterID=shop"]);
}

#[test]
fn no_template_nears_cloudformations_limit_and_none_sets_a_size() {
    let group = json!({"zones": "us-east-1a", "count": 2, "autoscale": {"max": 3}});
    let groups = Value::from_iter((0..50).map(|number| (format!("group{number}"), group.clone())));
    let spec = spec(json!({"aws": {"region": "us-east-1"}}), json!({"zones": "us-east-1a"}), groups);
    let driver = driver(&spec, &Found::default());
    let all = driver.template(&infra_spec(&spec, &"#".repeat(16_384))).unwrap();
    let templates: Vec<_> = all["Stacks"].as_object().unwrap().values().map(Value::to_string).collect();
    assert_eq!(templates.len(), 53);
    assert!(
        templates
            .iter()
            .all(|it| it.len() < 30_000 && !it.contains("\"DesiredCapacity") && !it.contains("UpdatePolicy"))
    );
    let error = driver.template(&infra_spec(&spec, &"#".repeat(16_385))).unwrap_err();
    assert_eq!(error.to_string(), "the user data of `control-plane` has 16385 bytes, and aws takes 16384");

    let shared = &all["Stacks"]["kubeplumb-shop"]["Resources"];
    let attribute = &shared["InsideTargets"]["Properties"]["TargetGroupAttributes"][0];
    assert_eq!(*attribute, json!({"Key": "preserve_client_ip.enabled", "Value": "false"}));
    assert_eq!(shared["WorkerRole"]["Properties"].get("Policies"), None);
    for statement in
        shared["ControlPlaneRole"]["Properties"]["Policies"][0]["PolicyDocument"]["Statement"].as_array().unwrap()
    {
        let only_reads = statement["Action"].as_array().unwrap().iter().all(|it| it.to_string().contains(":Describe"));
        assert!(only_reads || statement.get("Condition").is_some() || statement["Resource"] != "*", "{statement}");
    }
}

#[test]
fn a_gce_group_is_spread_over_its_zones() {
    let groups = json!({"web": {"count": 5, "zones": ["us-central1-a", "us-central1-b", "us-central1-c"]}});
    let spec = spec(json!({"gce": {"project": "p"}}), json!({"zones": "us-central1-a"}), groups);
    let all = driver(&spec, &Found::default()).template(&infra_spec(&spec, "true")).unwrap();
    let sizes = all["requests"].as_array().unwrap().iter().filter_map(|it| it["body"]["targetSize"].as_u64());
    assert_eq!(Vec::from_iter(sizes), [2, 2, 1]);
}

#[test]
fn the_documented_autoscaler_prefix_finds_a_gce_group() {
    let page = include_str!("../../../docs/gce.md");
    let prefix = page.split_once("namePrefix=").unwrap().1.split(',').next().unwrap();
    let prefix = prefix.replace("CLUSTER", "shop").replace("GROUP", "empty");
    let spec = on_gce("us-central1-a");
    let all = driver(&spec, &Found::default()).template(&infra_spec(&spec, "true")).unwrap();
    let manager = all["requests"].as_array().unwrap().iter().find(|it| it["body"]["targetSize"] == 0).unwrap();
    // The autoscaler wants at least one character after the prefix.
    assert!(manager["body"]["name"].as_str().unwrap().strip_prefix(&prefix).is_some_and(|rest| !rest.is_empty()));
    assert!(page.contains("--regional"));
}

#[test]
fn a_new_cluster_gets_a_volume_driver_and_an_old_one_keeps_what_it_has() {
    let class = |section: Value, known: &Found| {
        let spec = spec(json!({"gce": section}), json!({"zones": "us-central1-a"}), json!({}));
        let found = driver(&spec, known).complete().unwrap();
        let mut objects = kubeplumb_clouds::add_ons(&spec, &found, "config").into_iter();
        (objects.find(|it| it["kind"] == "StorageClass").map(|it| it["provisioner"].clone()), found)
    };
    let (silent, pd) = (json!({"project": "p"}), Some(json!("pd.csi.storage.gke.io")));
    let old = Found([("zones".into(), "us-central1-a".into())].into());
    assert_eq!((class(silent.clone(), &Found::default()).0, class(silent.clone(), &old).0), (pd.clone(), None));
    assert_eq!(class(json!({"project": "p", "volumeDriver": "none"}), &Found::default()).0, None);
    let (_, asked_once) = class(json!({"project": "p", "volumeDriver": "pd"}), &old);
    assert_eq!(class(silent, &asked_once).0, pd);
}
