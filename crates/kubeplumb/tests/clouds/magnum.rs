use serde_json::{Value, json};

use crate::site::Site;
use crate::stand_ins::openstack::{CINDER, NEUTRON, OpenStack};
use crate::support::{Cluster, eventually};

const TEMPLATE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/migration/template.json");
const CLUSTER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/migration/cluster.json");

pub fn a_template_becomes_a_completed_stack((cloud, site): &mut (OpenStack, Site)) {
    let mut cluster = Cluster::new(json!({}));
    cluster.variables = cloud.env();
    let of_the_site = site.hosts.spec();
    let version = of_the_site["kubernetes"].as_str().unwrap();
    let imported = cluster.run(&["import", "magnum", TEMPLATE, CLUSTER, "--kubernetes", version]).exits(0);
    cluster.change_for_good(serde_saphyr::from_str::<Value>(&imported.stdout).unwrap());
    cluster.change_for_good(
        json!({"binaries": of_the_site["binaries"], "provider": {"openstack": {"allowFrom": "0.0.0.0/0"}}}),
    );

    // It waits for a machine to boot only once the whole stack is there.
    let mut apply = cluster.apply_in_background(&[]);
    eventually("the stack is built", || apply.has_ended() || cluster.apply_log().contains(": booting"));
    assert!(!apply.has_ended(), "{}", cluster.apply_log());
    drop(apply);
    assert!(cloud.stack_status("migrated").unwrap().ends_with("_COMPLETE"));

    let servers = cloud.servers();
    let names = Vec::from_iter(servers.iter().map(|server| server["name"].as_str().unwrap()));
    assert_eq!(names, ["migrated-control-plane-1", "migrated-default-worker-0"]);
    assert!(servers.iter().all(|server| server["key_name"] == "testkey"));
    let volumes = cloud.demo.list(&format!("{CINDER}/volumes/detail"), "volumes");
    assert_eq!(Vec::from_iter(volumes.iter().map(|volume| &volume["size"])), [5, 5]);
    let subnets = cloud.demo.list(&format!("{NEUTRON}/subnets"), "subnets");
    assert!(subnets.iter().any(|subnet| subnet["dns_nameservers"] == json!(["192.0.2.53"])));

    cluster.run(&["destroy", "--yes"]).exits(0);
    assert_eq!((cloud.stack_status("migrated"), cloud.servers()), (None, Vec::new()));
}
