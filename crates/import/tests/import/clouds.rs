use serde_json::json;

use crate::support::*;

#[test]
fn hosts_on_gce_keep_the_names_that_the_installer_derived() {
    let variables = "openshift_cloudprovider_kind=gce\nopenshift_gcp_prefix=shop-\nopenshift_gcp_multizone=True";
    let spec = checked(&import_variables(variables).unwrap());
    let gce = json!({"project": "<FILL IN>", "network": "shop-network", "nodeTags": "shop-ocp"});
    assert_eq!(spec["provider"], json!({"ssh": {"cloud": {"gce": gce}}}));
    assert_eq!(spec["cloudConfig"], json!({"Global": {"node-instance-prefix": "shop-", "multizone": true}}));
}

#[test]
fn hosts_on_aws_need_a_region_and_other_clouds_are_reported() {
    let spec = checked(&import_variables("openshift_cloudprovider_kind=aws").unwrap());
    assert_eq!(spec["provider"], json!({"ssh": {"cloud": {"aws": {"region": "<FILL IN>"}}}}));
    let azure = import_variables("openshift_cloudprovider_kind=azure").unwrap();
    assert_eq!(checked(&azure)["provider"], json!({"ssh": {}}));
    warns(&azure, "`azure`", "not-imported", 4);
}

fn scale_groups(variables: &str) -> kubeplumb_import::Imported {
    let hosts = "[masters]\n[nodes]\n[all:vars]\nopenshift_cloudprovider_kind=aws\n";
    import_files(&[("hosts", hosts), ("group_vars/all.yml", variables)]).unwrap()
}

#[test]
fn scale_groups_take_their_shortcuts_and_the_installers_defaults() {
    let spec = checked(&scale_groups(
        "openshift_aws_clusterid: shop
openshift_aws_region: eu-west-1
openshift_aws_ami: ami-0a
openshift_aws_ssh_key_name: ops
openshift_aws_master_group_desired_size: 1
openshift_aws_compute_group_max_size: 9
openshift_aws_infra_group_instance_type: r5.large",
    ));
    assert_eq!((&spec["name"], &spec["controlPlane"]["count"]), (&json!("shop"), &json!(1)));
    assert_eq!(spec["provider"], json!({"aws": {"region": "eu-west-1", "keypair": "ops"}}));
    let machine = json!({"type": "m4.xlarge", "image": "ami-0a", "rootVolume": "100Gi", "dataVolume": "100Gi"});
    assert_eq!(spec["defaults"], json!({"zones": ["<FILL IN>"], "machine": machine}));
    let groups = &spec["nodeGroups"];
    assert_eq!(groups["node-config-compute"]["autoscale"], json!({"min": 3, "max": 9}));
    assert_eq!(groups["node-config-infra"]["machine"], json!({"type": "r5.large"}));
    assert_eq!(groups["node-config-all-in-one"]["count"], 0);
}

#[test]
fn a_scale_group_of_the_users_own_gets_the_node_group_that_it_names() {
    let imported = scale_groups(
        "openshift_node_groups: [{name: node-config-master}, {name: gpu, labels: [gpu=yes]}]
openshift_aws_node_groups: [{name: GPU machines, group: heavy, node_group_config: gpu}]
openshift_aws_node_group_config:
  heavy:
    instance_type: p3.2xlarge
    min_size: 0
    max_size: 4
    desired_size: 1
    volumes: [{device_name: /dev/sda1, volume_size: 200}]
    termination_policy: OldestInstance
openshift_aws_vpc: {cidr: 10.8.0.0/16, subnets: {us-east-1: [{az: us-east-1a}, {az: us-east-1b}]}}",
    );
    let spec = checked(&imported);
    let machine = json!({"type": "p3.2xlarge", "rootVolume": "200Gi"});
    let gpu = json!({"count": 1, "autoscale": {"min": 0, "max": 4}, "machine": machine, "labels": {"gpu": "yes"}});
    assert_eq!(spec["nodeGroups"], json!({"gpu": gpu}));
    assert_eq!(spec["defaults"]["zones"], json!(["us-east-1a", "us-east-1b"]));
    assert_eq!(spec["provider"]["aws"]["nodeCIDR"], "10.8.0.0/16");
    warns(&imported, "termination_policy", "not-imported", 10);
}

#[test]
fn an_edit_that_every_scale_group_shares_still_beats_the_clusters_value() {
    let spec = checked(&scale_groups(
        "openshift_node_local_quota_per_fsgroup: 1Gi
shared: [{key: volumeConfig.localQuota.perFSGroup, value: 2Gi}]
openshift_node_groups:
  - {name: node-config-master, edits: '{{ shared }}'}
  - {name: node-config-compute, edits: '{{ shared }}'}
  - {name: node-config-infra, edits: '{{ shared }}'}",
    ));
    assert_eq!(spec["nodeGroups"]["node-config-infra"]["emptyDirQuota"]["perFSGroup"], "2Gi");
}
