//! What was seen on real nodes, and the best-known changes between versions.

use kubeplumb_catalog::Component::{ApiServer, ControllerManager, Etcd, KubeProxy, Kubelet, Scheduler};
use kubeplumb_catalog::{Catalog, Entry, Field, FieldType, FlagType, Gate, etcd_flags};
use serde_json::json;

fn catalog(minor: u32) -> &'static Catalog {
    Catalog::for_minor(minor).unwrap()
}

#[test]
fn every_version_has_the_basics() {
    for catalog in Catalog::minors().map(catalog) {
        for program in [ApiServer, ControllerManager, Scheduler, Kubelet, KubeProxy] {
            assert_eq!(catalog.flags(program)["feature-gates"].kind, FlagType::Map);
            assert_eq!(catalog.flags(program)["v"].kind, FlagType::Int);
        }
        assert!(catalog.flags(Etcd).contains_key("quota-backend-bytes"));
        assert!(catalog.gates()["RotateKubeletServerCertificate"].default);
        assert!(catalog.admission_plugins().contains("NodeRestriction"));
        assert_eq!(catalog.kubelet_fields()["maxPods"], Field { kind: FieldType::Int32, default: Some(json!(110)) });
        assert_eq!(catalog.kube_proxy_fields()["metricsBindAddress"].default, Some(json!("127.0.0.1:10249")));
    }
    assert!(Catalog::for_minor(16).is_none());
    assert!(Catalog::for_minor(Catalog::minors().end() + 1).is_none());
}

#[test]
fn removals_have_their_versions() {
    for (entry, minor) in [
        (Entry::Flag(Kubelet, "cloud-config"), 34),
        (Entry::Flag(ApiServer, "cloud-provider"), 33),
        (Entry::Flag(Kubelet, "network-plugin"), 24),
        (Entry::Flag(Kubelet, "logtostderr"), 26),
        (Entry::Flag(Kubelet, "container-runtime"), 27),
        (Entry::Flag(Kubelet, "pod-infra-container-image"), 35),
        (Entry::Flag(KubeProxy, "udp-timeout"), 26),
        (Entry::Flag(Etcd, "enable-v2"), 6),
        (Entry::Gate("DynamicKubeletConfig"), 26),
        (Entry::AdmissionPlugin("PodSecurityPolicy"), 25),
        (Entry::KubeProxyField("udpIdleTimeout"), 26),
    ] {
        assert_eq!(entry.removed_in(minor - 1), None, "{entry:?}");
        assert_eq!(entry.removed_in(minor), Some(minor), "{entry:?}");
        assert_eq!(entry.removed_in(99), Some(minor), "{entry:?}");
        assert_eq!(entry.added_in(minor), None, "{entry:?}");
    }
    assert!(catalog(34).flags(ControllerManager).contains_key("cloud-config"));
}

#[test]
fn additions_have_their_versions() {
    for (entry, minor) in [
        (Entry::Flag(Kubelet, "config-dir"), 28),
        (Entry::Flag(Etcd, "feature-gates"), 6),
        (Entry::Gate("ComponentFlagz"), 32),
        (Entry::KubeletField("containerRuntimeEndpoint"), 27),
        (Entry::KubeletField("mergeDefaultEvictionSettings"), 33),
    ] {
        assert_eq!(entry.added_in(minor - 1), Some(minor), "{entry:?}");
        assert_eq!(entry.added_in(minor), None, "{entry:?}");
        assert_eq!(entry.removed_in(minor - 1), None, "{entry:?}");
    }
}

#[test]
fn the_ends_of_the_catalogs_are_not_changes() {
    for entry in [Entry::Flag(Kubelet, "max-pods"), Entry::Flag(Kubelet, "never-was")] {
        assert_eq!((entry.added_in(4), entry.removed_in(99)), (None, None));
    }
}

#[test]
fn what_help_omits_is_there() {
    assert!(catalog(34).flags(ApiServer)["apiserver-count"].deprecated);
    assert_eq!(catalog(34).gates()["CSIMigrationPortworx"], Gate { default: true, locked: true });
    assert_eq!(catalog(34).gates()["KMSv1"], Gate { default: false, locked: false });
}

#[test]
fn repeated_flags_have_the_types_that_explain_them() {
    let kubelet = catalog(34).flags(Kubelet);
    assert_eq!(kubelet["max-pods"].kind, FlagType::Int);
    assert_eq!(kubelet["cluster-dns"].kind, FlagType::List);
    assert_eq!(kubelet["kube-reserved"].kind, FlagType::Map);
    assert_eq!(kubelet["seccomp-default"].kind, FlagType::Bool);
    assert_eq!(catalog(34).flags(ApiServer)["enable-admission-plugins"].kind, FlagType::List);
    assert_eq!(catalog(34).flags(ApiServer)["service-account-key-file"].kind, FlagType::Repeated);
    assert_eq!(etcd_flags(5).unwrap()["client-cert-auth"].kind, FlagType::Bool);
}

#[test]
fn a_field_has_the_files_default_and_not_its_flags() {
    let field = Field::find(catalog(34).kubelet_fields(), "authentication.anonymous.enabled").unwrap();
    assert_eq!(field.default, Some(json!(false)));
    assert_eq!(catalog(34).flags(Kubelet)["anonymous-auth"].default.as_deref(), Some("true"));
}

#[test]
fn defaults_follow_the_version() {
    let default = |minor, field: &str| catalog(minor).kubelet_fields()[field].default.clone().unwrap();
    let thresholds = json!({
        "memory.available": "100Mi",
        "nodefs.available": "10%",
        "nodefs.inodesFree": "5%",
        "imagefs.available": "15%",
        "imagefs.inodesFree": "5%",
    });
    assert_eq!(default(33, "evictionHard"), thresholds);
    assert_eq!(default(34, "evictionHard"), thresholds);
    assert_eq!([default(26, "kubeAPIQPS"), default(27, "kubeAPIQPS")], [5, 50]);
    assert_eq!([default(34, "failCgroupV1"), default(35, "failCgroupV1")], [false, true]);
}

#[test]
fn a_default_is_found_through_structs_and_maps() {
    let default = |path: &[&str]| kubeplumb_catalog::Field::default_at(catalog(34).kubelet_fields(), path).cloned();
    assert_eq!(default(&["maxPods"]), Some(110.into()));
    assert_eq!(default(&["authorization", "mode"]), Some("Webhook".into()));
    assert_eq!(default(&["evictionHard", "memory.available"]), Some("100Mi".into()));
    assert_eq!([default(&["authorization"]), default(&["maxPods", "more"]), default(&[])], [None, None, None]);
}

#[test]
fn versions_read_from_a_fork_have_upstreams_names_and_defaults() {
    for catalog in [35, 36].map(catalog) {
        assert!(catalog.flags(ControllerManager).contains_key("controller-shutdown-timeout"));
        assert_eq!(catalog.flags(Kubelet)["fail-cgroupv1"].default.as_deref(), Some("true"));
        assert!(!catalog.flags(ApiServer).contains_key("openshift-config"));
        assert!(!catalog.flags(Kubelet).contains_key("max-housekeeping-interval"));
        assert!(!catalog.gates().contains_key("MinimumKubeletVersion"));
    }
    assert_eq!([35, 36].map(|minor| catalog(minor).gates()["NodeLogQuery"].default), [false, true]);
}
