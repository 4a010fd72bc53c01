use kubeplumb_spec::{Bounds, CloudKind, Provider, STARTERS};

use crate::{clean, parse, printed, refuses};

const MACHINE: &str = "machine: {type: t, image: i}";

/// One line, so that every error is on it.
fn on(provider: &str, zone: &str, rest: &str) -> String {
    format!("<<: {{provider: {{{provider}}}, defaults: {{zones: {zone}, {MACHINE}}}, {rest}}}")
}

fn on_aws(rest: &str) -> String {
    on("aws: {region: us-east-1, allowFrom: 192.0.2.0/24}", "us-east-1a", rest)
}

#[test]
fn every_starter_checks_clean_and_names_its_provider() {
    for (provider, text) in STARTERS {
        let checked = parse(text);
        assert!(checked.findings.is_empty(), "{}", printed(&checked));
        assert_eq!(checked.spec.unwrap().provider.name(), provider);
    }
}

#[test]
fn a_cloud_that_does_not_say_who_may_reach_it_gets_a_note() {
    let text = on("aws: {region: us-east-1}", "us-east-1a", "apiVersion: kubeplumb/v1, kind: Cluster, name: c");
    let checked = parse(&format!("kubernetes: '1.36'\n{text}"));
    assert!(printed(&checked).contains("`provider.aws.allowFrom` is not set"), "{}", printed(&checked));
    assert!(!checked.spec.unwrap().provider.cloud().unwrap().states_allow_from);
}

#[test]
fn an_autoscaled_group_starts_at_its_count_or_its_minimum() {
    let groups =
        clean(&on_aws("nodeGroups: {a: {autoscale: {max: 3}}, b: {count: 2, autoscale: {min: 1, max: 3}}}")).groups;
    assert_eq!((groups[1].count, groups[1].order.autoscale), (0, Some(Bounds { min: 0, max: 3 })));
    assert_eq!((groups[2].count, groups[2].order.autoscale), (2, Some(Bounds { min: 1, max: 3 })));
}

#[test]
fn hosts_that_exist_can_be_on_a_cloud() {
    let spec = clean("provider: {ssh: {cloud: {gce: {project: p, nodeTags: k8s}}}}\ncontrolPlane: {hosts: [a]}");
    assert!(matches!(spec.provider, Provider::Ssh(_)));
    let CloudKind::Gce(gce) = &spec.provider.cloud().unwrap().kind else { panic!("{:?}", spec.provider) };
    assert_eq!((&*gce.project, &gce.node_tags), ("p", &vec!["k8s".to_owned()]));
}

#[test]
fn what_is_refused() {
    let group = on_aws("nodeGroups: {a: {@}}");
    refuses("unsupported", &group, &["hosts: [a]", "kubeletFlags: {cloud-provider: aws}", "kubelet: {providerID: x}"]);
    refuses("missing-key", &group, &["machine: {type: null}", "zones: []", "autoscale: {min: 1}"]);
    refuses("invalid-value", &group, &["autoscale: {min: 2, max: 1}", "autoscale: {max: 300}"]);
    refuses("invalid-value", &group, &["machine: {dataVolume: /dev/vdb}", "machine: {rootVolume: 5G}"]);
    refuses("conflict", &group, &["zones: us-west-2a", "zones: us-east-10a", "zones: us-east-1"]);
    refuses("conflict", &group, &["emptyDirQuota: {perFSGroup: 1Gi}", "count: 4, autoscale: {max: 3}"]);
    refuses(
        "conflict",
        &on_aws("@"),
        &["controlPlane: {count: 1, autoscale: {max: 3}}", "network: {podCIDR: 10.0.0.0/12}"],
    );
    refuses("secret-in-spec", &on_aws("cloudConfig: {Global: {@: x}}"), &["password", "application-credential-secret"]);
    refuses(
        "invalid-value",
        &on_aws("cloudConfig: {@}"),
        &["'a]': {b: c}", "Global: {a_b: c}", "Global: {a: \"\\r\"}"],
    );
    refuses("conflict", &on("gce: {project: p, allowFrom: 192.0.2.0/24}", "[us-east1-b, @]", ""), &["us-west1-a"]);
    refuses(
        "conflict",
        &on("gce: {project: p, allowFrom: @}", "us-east1-b", ""),
        &["192.0.2.0/24, subnetwork: s", "192.0.2.0/24, nodeTags: t", "[]"],
    );
}
