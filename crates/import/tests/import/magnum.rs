use kubeplumb_import::{Given, Imported, Result, magnum};
use serde_json::json;

use crate::support::*;

pub fn import_texts(texts: &[&str]) -> Result<Imported> {
    let files: Vec<_> = ["template", "cluster", "first", "second"].into_iter().zip(texts.iter().copied()).collect();
    let folder = folder_of(&files);
    let paths: Vec<_> = files.iter().map(|(name, _)| folder.path().join(name)).collect();
    magnum::import(&paths[0], paths.get(1).map(|path| &**path), paths.get(2..).unwrap_or_default(), &Given::default())
}

pub fn fixtures() -> [String; 3] {
    ["template.json", "cluster.yaml", "gpu.json"]
        .map(|name| std::fs::read_to_string(fixture("magnum").join(name)).unwrap())
}

#[test]
fn a_template_a_cluster_and_a_node_group_become_one_spec() {
    let imported = import_texts(&fixtures().each_ref().map(String::as_str)).unwrap();
    let kubelet = json!({"maxPods": 80, "serializeImagePulls": true, "kubeReserved": {"cpu": "200m", "memory": "1Gi"}});
    let expected = json!({
        "apiVersion": "kubeplumb/v1", "kind": "Cluster", "name": "shop-1", "kubernetes": "1.34.1",
        "provider": {"openstack": {
            "keypair": "shop", "externalNetwork": "public", "nodeCIDR": "192.168.8.0/24",
            "dnsNameservers": ["192.0.2.53", "192.0.2.54"], "volumeDriver": "cinder",
        }},
        "network": {"podCIDR": "10.100.0.0/16", "serviceCIDR": "172.28.0.0/16", "plugin": "flannel"},
        "cloudConfig": {"LoadBalancer": {"lb-provider": "ovn", "lb-method": "SOURCE_IP_PORT", "create-monitor": false}},
        "defaults": {"machine": {"image": "fcos-35"}},
        "controlPlane": {
            "count": 3, "zones": ["north-a"], "machine": {"type": "m1.large", "dataVolume": "20Gi"}, "kubelet": kubelet,
            "apiServer": {"flags": {"event-ttl": "2h", "enable-admission-plugins": ["AlwaysPullImages"]}},
            "scheduler": {"flags": {"kube-api-burst": 200}},
        },
        "nodeGroups": {
            "default-worker": {
                "count": 3, "zones": ["north-a"], "machine": {"type": "m1.medium", "dataVolume": "20Gi"}, "kubelet": kubelet,
            },
            "gpu": {
                "count": 2, "autoscale": {"min": 1, "max": 6}, "zones": ["north-b"],
                "machine": {"type": "g1.large", "dataVolume": "100Gi"},
                "labels": {"accelerator": "yes", "magnum.openstack.org/role": "gpu"}, "taints": ["gpu=only:NoSchedule"],
            },
        },
    });
    assert_eq!(checked(&imported), expected);
    warns(&imported, "`labels.boot_volume_size` never had any effect", "not-imported", 5);
    warns(&imported, "--allow-privileged", "removed-flag", 11);
    warns(&imported, "never reached Magnum's scheduler", "changed-meaning", 13);
    warns(&imported, "PodSecurityPolicy", "removed-flag", 14);
    warns(&imported, "selinux_mode", "not-imported", 22);
    let about_the_group = imported.findings.iter().filter(|finding| finding.at.file.ends_with("first"));
    assert!(about_the_group.clone().all(|it| it.severity == kubeplumb_syntax::Severity::Note), "{about_the_group:?}");
}

#[test]
fn a_template_alone_has_no_name_or_counts_and_an_old_version_is_not_replaced() {
    let imported = import_texts(&[&fixtures()[0]]).unwrap();
    let spec = checked(&imported);
    let missing = ["/name", "/kubernetes", "/controlPlane/count", "/nodeGroups/default-worker/count"];
    assert!(missing.iter().all(|path| spec.pointer(path).unwrap() == "<FILL IN>"), "{spec}");
    assert_eq!(spec["defaults"]["machine"]["rootVolume"], "40Gi");
    warns(&imported, "v1.23.3-rancher1", "unsupported-version", 4);
    let findings = kubeplumb_spec::parse("spec", &imported.spec, "/".as_ref()).findings;
    assert_eq!(findings.iter().map(|finding| finding.rule).collect::<Vec<_>>(), ["placeholder"; 4]);
}

#[test]
fn the_apis_lists_nulls_and_merged_labels_are_read() {
    let templates = json!({"clustertemplates": [
        {"uuid": "a", "coe": "swarm"},
        {"uuid": "b", "coe": "kubernetes", "image_id": "i", "fixed_network": "net", "fixed_subnet": null,
         "network_driver": "calico", "labels": "{u'calico_ipv4pool': u'10.8.0.0/16', u'auto_scaling_enabled': u'true'}"},
    ]});
    let cluster =
        "{cluster_template_id: b, master_count: 1, node_count: 2, merge_labels: true, labels: {min_node_count: '1'}}";
    let imported = import_texts(&[&templates.to_string(), cluster]).unwrap();
    let spec = checked(&imported);
    assert_eq!(spec["provider"], json!({"openstack": {"network": "net"}}));
    assert_eq!((&spec["network"]["podCIDR"], &spec["network"]["plugin"]), (&json!("10.8.0.0/16"), &json!("none")));
    assert_eq!(spec["nodeGroups"]["default-worker"], json!({"count": 2, "autoscale": {"min": 1, "max": "<FILL IN>"}}));
}

#[test]
fn default_node_groups_stand_for_the_masters_and_the_workers() {
    let masters = "{name: default-master, role: master, is_default: true, node_count: 3, flavor_id: big}";
    let workers = "{name: default-worker, role: worker, is_default: true, node_count: 4, max_node_count: null}";
    let [template, cluster, _] = fixtures();
    let imported = import_texts(&[&template, &cluster, masters, workers]).unwrap();
    let spec = checked(&imported);
    assert_eq!(spec["controlPlane"]["machine"]["type"], "big");
    assert_eq!(spec["nodeGroups"], json!({"default-worker": {"count": 4, "machine": {"type": "m1.medium"}}}));
    warns(&imported, "counts more workers", "not-imported", 7);
}

#[test]
fn json_is_read_as_other_programs_write_it() {
    let template = "{\n\t\"coe\":\"kubernetes\",\"keypair_id\":\" a\\ud83d\\ude00 \",\"docker_volume_size\":20.0}";
    let spec = checked(&import_texts(&[template]).unwrap());
    assert_eq!(spec["provider"]["openstack"]["keypair"], "a\u{1f600}");
    assert_eq!(spec["defaults"]["machine"]["dataVolume"], "20Gi");
}

#[test]
fn other_files_are_refused() {
    let [template, cluster, _] = fixtures();
    assert_eq!(refused(import_texts(&[&cluster, &template])), ("malformed-input", 1));
    assert_eq!(refused(import_texts(&["name: a\ncoe: swarm"])), ("malformed-input", 2));
    assert_eq!(refused(import_texts(&["+-------+\n| Field |"])), ("malformed-input", 1));
    assert_eq!(refused(import_texts(&[""])), ("malformed-input", 1));
    assert_eq!(refused(import_texts(&["coe: kubernetes\nimage_id: ${IMAGE}"])), ("unrendered-placeholder", 2));
}

#[test]
fn node_groups_on_one_line_are_each_accounted_for() {
    let [template, cluster, _] = fixtures();
    let group = |name: &str, scales: bool| {
        let labels = json!({"auto_scaling_enabled": scales});
        json!({"name": name, "role": "worker", "node_count": 1, "max_node_count": 3, "labels": labels})
    };
    let groups = json!({"nodegroups": [group("a", true), group("b", false)]}).to_string();
    let imported = import_texts(&[&template, &cluster, &groups]).unwrap();
    assert_eq!(saying(&imported, "`max_node_count`").rule, "no-effect");
}

#[test]
fn the_settings_of_kube_proxy_and_dns_are_kept() {
    let labels = json!({
        "kubeproxy_options": "--proxy-mode=ipvs --ipvs-strict-arp --metrics-bind-address 0.0.0.0:10249 --v=2",
        "dns_cluster_domain": "shop.internal", "flannel_network_subnetlen": "23",
    });
    let mut template: serde_json::Value = serde_json::from_str(&fixtures()[0]).unwrap();
    template["labels"] = labels;
    let imported = import_texts(&[&template.to_string()]).unwrap();
    let network = &checked(&imported)["network"];
    let kube_proxy = json!({"mode": "ipvs", "ipvs": {"strictARP": true}, "metricsBindAddress": "0.0.0.0:10249"});
    assert_eq!(
        json!([network["kubeProxy"], network["dns"]["domain"], network["nodeMask"]]),
        json!([kube_proxy, "shop.internal", 23])
    );
    warns(&imported, "`--v`", "not-imported", 1);
}
