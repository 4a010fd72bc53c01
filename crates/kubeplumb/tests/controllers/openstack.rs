use serde_json::{Value, json};

use crate::built;
use crate::claims::{a_volume_is_made_attached_grown_and_deleted, run_driver};
use crate::pod::text;
use crate::site::Site;
use crate::stand_ins::Reported;
use crate::stand_ins::openstack::{self, CINDER, OCTAVIA, OpenStack};
use crate::support::hosts::Loopback;

pub fn start() -> (OpenStack, Loopback) {
    openstack::install();
    let network = Loopback::enter();
    (OpenStack::start_with_octavia(), network)
}

/// The controller runs, with a config that needs no override: Keystone's catalogue names only loopback.
fn with_a_worker(cloud: &OpenStack, name: &str, provider: Value) -> (Site, Reported, Value) {
    let groups = json!({"web": {"count": 1, "zones": "az2"}});
    let mut spec =
        json!({"name": name, "provider": cloud.provider(), "defaults": cloud.defaults(), "nodeGroups": groups});
    json_patch::merge(&mut spec["provider"]["openstack"], &provider);
    let mut site = Site::new(cloud.env(), spec, "");
    site.run("cloud-controller-manager", &[built("openstack-cloud-controller-manager")], &[]);
    let worker = cloud.instances().into_iter().find(|it| it.name.starts_with(&format!("{name}-web"))).unwrap();
    let node = site.join(&worker);
    assert_eq!(node["metadata"]["labels"]["node.kubernetes.io/instance-type"], "m1.small");
    (site, worker, node)
}

pub fn a_service_is_balanced_on_the_named_subnet((cloud, _): &mut (OpenStack, Loopback)) {
    let (mut site, worker, _) = with_a_worker(cloud, "balanced", json!({"region": "RegionTwo"}));
    let service = site.expose("web", json!({}));
    assert!(text(&service["status"]["loadBalancer"]["ingress"][0]["ip"]).starts_with("198.51.100."), "{service}");
    let id = text(&service["metadata"]["annotations"]["loadbalancer.openstack.org/load-balancer-id"]);
    let balancer = &cloud.demo.get(&format!("{OCTAVIA}/lbaas/loadbalancers/{id}"))["loadbalancer"];
    assert_eq!(balancer["vip_subnet_id"], cloud.subnet_id("magnum-subnet"));
    let pool = format!("{OCTAVIA}/lbaas/pools/{}", text(&balancer["pools"][0]["id"]));
    assert!(cloud.demo.get(&pool)["pool"]["healthmonitor_id"].is_string());
    assert_eq!(cloud.demo.list(&format!("{pool}/members"), "members")[0]["address"], json!(worker.private));
    assert_eq!(site.driver.survivors().unwrap().len(), 1);
    site.delete(&service);
    assert_eq!(site.driver.survivors().unwrap(), [""; 0]);
}

/// This region has no Octavia, its services enforce the credential's access rules, and its Cinder lacks Nova's zones.
pub fn a_claim_gets_a_cinder_volume((cloud, _): &mut (OpenStack, Loopback)) {
    let (mut site, worker, node) = with_a_worker(cloud, "stored", json!({"volumeDriver": "cinder"}));
    assert_eq!(site.driver.find().unwrap().0["reach"], "volumes");
    run_driver(&mut site, "cinder", "cinder-csi-plugin", &[]);
    let plugin = (&*worker.instance_id, "topology.cinder.csi.openstack.org/zone");
    a_volume_is_made_attached_grown_and_deleted(&mut site, &node, plugin, |volume| {
        let found = cloud.demo.get(&format!("{CINDER}/volumes/{}", text(&volume["spec"]["csi"]["volumeHandle"])));
        assert_eq!(found["volume"]["attachments"][0]["server_id"], worker.instance_id);
    });
}
