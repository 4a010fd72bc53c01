use kubeplumb_import::openshift;
use kubeplumb_syntax::Severity;
use serde_json::json;

use crate::support::*;

#[test]
fn an_inventory_becomes_hosts_groups_and_settings() {
    let spec = checked(&openshift::import(&fixture("inventories/shop/hosts"), &[], &given()).unwrap());
    let expected = json!({
        "apiVersion": "kubeplumb/v1", "kind": "Cluster", "name": "shop", "kubernetes": "1.34",
        "provider": {"ssh": {"cloud": {"openstack": {"region": "north"}}}},
        "network": {"podCIDR": "10.32.0.0/14", "serviceCIDR": "172.28.0.0/16"},
        "proxy": {"https": "http://proxy.example.com:3128", "noProxy": [".example.com", "192.0.2.0/24"]},
        "cloudConfig": {"LoadBalancer": {"subnet-id": "3c1d0f0e-58a1-4f0b-9a51-0c6f3f1f7a10"}},
        "defaults": {"emptyDirQuota": {"perFSGroup": "512Mi"}},
        "controlPlane": {
            "endpoint": "api.example.com:6443",
            "certSANs": ["console.example.com"],
            "hosts": ["deploy@m1.example.com", "deploy@m2.example.com", "deploy@m3.example.com"],
            "labels": {"node-role.kubernetes.io/master": "true"},
            "apiServer": {"flags": {"max-requests-inflight": 700, "profiling": false}},
            "controllerManager": {"flags": {"terminated-pod-gc-threshold": 300}},
        },
        "nodeGroups": {
            "web": {
                "hosts": [{"address": "root@192.0.2.21:2222", "nodeIP": "192.0.2.121"}, "deploy@web2.example.com"],
                "labels": {"tier": "web", "version": "1.10"},
                "taints": ["tier=web:NoSchedule"],
                "kubelet": {
                    "maxPods": 120,
                    "kubeReserved": {"cpu": "100m", "memory": "128M", "ephemeral-storage": "1Gi"},
                    "systemReserved": {"memory": "1Gi"},
                    "imageGCHighThresholdPercent": 70,
                    "imageGCLowThresholdPercent": 50,
                    "allowedUnsafeSysctls": ["net.core.somaxconn", "kernel.msg*"],
                },
                "kubeletFlags": {"maximum-dead-containers": 20},
            },
            "batch": {"hosts": [], "kubelet": {"evictionHard": {"memory.available": "500Mi"}}},
        },
    });
    assert_eq!(spec, expected);
}

#[test]
fn what_would_change_is_a_warning_on_its_line_and_add_ons_share_a_note() {
    let imported = openshift::import(&fixture("inventories/shop/hosts"), &[], &given()).unwrap();
    warns(&imported, "openshift_release", "unsupported-version", 10);
    warns(&imported, "NoSuchGate", "not-imported", 22);
    warns(&imported, "--pod-eviction-timeout", "removed-flag", 23);
    warns(&imported, "cluster-cidr", "not-imported", 23);
    warns(&imported, "openshift_frobnicate", "not-imported", 30);
    warns(&imported, "lb.example.com", "not-imported", 39);
    warns(&imported, "colour", "not-imported", 8);
    warns(&imported, "ansible_processor_vcpus", "computed-value", 13);
    warns(&imported, "--cadvisor-port", "removed-flag", 20);
    warns(&imported, "cgroupDriver", "not-imported", 21);
    warns(&imported, "`pods-per-core` never had any effect", "no-effect", 22);
    warns(&imported, "networkConfig.mtu", "not-imported", 23);
    warns(&imported, "--eviction-hard", "changed-meaning", 26);
    assert!(saying(&imported, "colour").at.file.ends_with("shop/group_vars/OSEv3.yml"));
    let logging = saying(&imported, "`openshift_logging_es_cluster_size` (line 29)");
    assert_eq!((logging.severity, logging.at.line), (Severity::Note, 28));
}

#[test]
fn the_default_groups_are_kept_and_their_crio_twins_only_where_used() {
    let hosts = "[masters]\nm openshift_node_group_name=node-config-master\n\
                 [nodes]\nn openshift_node_group_name=node-config-compute-crio\n";
    let imported = import_files(&[("hosts", hosts)]).unwrap();
    let groups = &checked(&imported)["nodeGroups"];
    let names: Vec<_> = groups.as_object().unwrap().keys().map(|name| &name["node-config-".len()..]).collect();
    assert_eq!(names, ["all-in-one", "compute", "compute-crio", "infra", "master-infra"]);
    let labels = json!({"node-role.kubernetes.io/compute": "true"});
    let expected = json!({"hosts": ["n"], "labels": labels, "kubelet": {"runtimeRequestTimeout": "10m"}});
    assert_eq!(groups["node-config-compute-crio"], expected);
    warns(&imported, "runs CRI-O", "changed-meaning", 4);
}

#[test]
fn before_node_groups_hosts_with_equal_settings_form_one() {
    let hosts = r#"[masters]
m
[edge]
e[1:2] openshift_node_labels="{'region': 'infra'}"
[nodes:children]
edge
[nodes]
m
a1 openshift_node_labels="{'region': 'app'}"
a2 openshift_node_labels='{"region": "app"}'
a3 openshift_node_labels="{'region': 'app', 'ssd': True}"
[nodes:vars]
openshift_node_kubelet_args={'max-pods': ['40']}
"#;
    let imported = import_files(&[("hosts", hosts)]).unwrap();
    let spec = checked(&imported);
    let expected = json!({
        "edge": {"hosts": ["e1", "e2"], "labels": {"region": "infra"}},
        "app": {"hosts": ["a1", "a2"], "labels": {"region": "app"}},
        "app-2": {"hosts": ["a3"], "labels": {"region": "app", "ssd": "true"}},
    });
    assert_eq!((&spec["nodeGroups"], &spec["defaults"]), (&expected, &json!({"kubelet": {"maxPods": 40}})));
    assert!(imported.findings.iter().all(|finding| finding.rule == "placeholder"), "{:#?}", imported.findings);
}

#[test]
fn hosts_that_do_not_fit_their_groups_are_kept_and_reported() {
    let hosts = "[masters]
m1 openshift_node_group_name=a
m2 openshift_node_group_name=Big_Nodes
[nodes]
n1 openshift_node_group_name=a openshift_node_labels={'x':1}
n2 openshift_node_group_name=unlisted osm_controller_args={'v':[2]}
[all:vars]
openshift_node_groups=[{'name': 'a', 'labels': ['a=1']}, {'name': 'Big_Nodes'}]
[nodes]
n3
";
    let imported = import_files(&[("hosts", hosts)]).unwrap();
    let spec = checked(&imported);
    assert_eq!(spec["controlPlane"], json!({"endpoint": "<FILL IN>", "hosts": ["m1", "m2"], "labels": {"a": "1"}}));
    let expected = json!({"a": {"hosts": ["n1"], "labels": {"a": "1"}}, "big-nodes": {"hosts": []}, "unlisted": {"hosts": ["n2"]}, "nodes": {"hosts": ["n3"]}});
    assert_eq!(spec["nodeGroups"], expected);
    warns(&imported, "`m2` has other node settings", "changed-meaning", 3);
    warns(&imported, "openshift_node_labels", "no-effect", 5);
    warns(&imported, "`unlisted`", "unknown-group", 6);
    warns(&imported, "`osm_controller_args` is set where it does not count", "not-imported", 6);
    warns(&imported, "`big-nodes`", "renamed", 8);
    warns(&imported, "`n3` has no usable", "unknown-group", 10);
}

#[test]
fn groups_that_are_put_together_from_variables_keep_their_lines() {
    let variables = "base:
  - name: a
    edits: [{key: kubeletArguments.max-pods, value: ['{{ ansible_processor_vcpus }}']}]
openshift_node_groups: \"{{ base + [{'name': 'b', 'labels': ['b=1']}] }}\"
";
    let imported = import_files(&[("hosts", "[masters]\nm\n"), ("group_vars/all.yml", variables)]).unwrap();
    assert_eq!(checked(&imported)["nodeGroups"], json!({"a": {"hosts": []}, "b": {"hosts": [], "labels": {"b": "1"}}}));
    warns(&imported, "--max-pods", "computed-value", 3);
}

#[test]
fn later_edits_change_what_earlier_ones_set() {
    let edits = "{'key': 'kubeletArguments.max-pods', 'value': ['1']},
        {'key': 'kubeletArguments', 'action': 'update', 'value': {'max-pods': ['2'], 'kube-reserved': ['cpu=1', 'pid=1']}},
        {'key': 'kubeletArguments.kube-reserved', 'action': 'update', 'curr_value': 'cpu=1', 'value': 'cpu=3'},
        {'key': 'kubeletArguments.kube-reserved', 'action': 'update', 'index': 1, 'value': 'pid=4'},
        {'key': 'kubeletArguments.node-labels', 'value': ['lost=1']}";
    let groups = format!("openshift_node_groups=[{{'name': 'a', 'edits': [{}]}}]", edits.replace('\n', ""));
    let imported = import_variables(&groups).unwrap();
    let kubelet = json!({"maxPods": 2, "kubeReserved": {"cpu": "3", "pid": "4"}});
    assert_eq!(checked(&imported)["nodeGroups"]["a"], json!({"hosts": [], "kubelet": kubelet}));
    warns(&imported, "node-labels", "no-effect", 4);
}

#[test]
fn names_in_dns_lose_their_capitals() {
    let imported =
        import_variables("openshift_master_cluster_hostname=API.example.com\nopenshift_hostname=M1").unwrap();
    let expected = json!({"endpoint": "api.example.com:6443", "hosts": [{"address": "m1", "name": "m1"}]});
    assert_eq!(checked(&imported)["controlPlane"], expected);
}
