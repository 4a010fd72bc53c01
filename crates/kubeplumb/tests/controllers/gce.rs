use serde_json::{Value, json};

use crate::built;
use crate::claims::{a_volume_is_made_attached_grown_and_deleted, run_driver};
use crate::pod::{all, text};
use crate::site::Site;
use crate::stand_ins::gce::{self, Gce};
use crate::support::hosts::Loopback;

/// They end in this order.
struct OnGce {
    site: Site,
    cloud: Gce,
    _network: Loopback,
}

impl OnGce {
    /// The cloud's controller runs, in a zone that has no worker.
    fn new() -> Self {
        gce::install();
        let (network, cloud) = (Loopback::enter(), gce::start());
        let spec = json!({
            "name": "demo", "provider": cloud.provider(), "defaults": cloud.defaults(),
            "nodeGroups": {"web": {"count": 2, "zones": ["us-central1-b", "us-central1-c"]}},
        });
        let endpoint = format!("api-endpoint = \"{}/compute/v1/\"\n", cloud.url);
        let mut site = Site::new(cloud.env(), spec, &endpoint);
        cloud.run_on("demo-control-plane-1");
        site.run("cloud-controller-manager", &[built("gcp-cloud-controller-manager")], &metadata(&cloud));
        Self { site, cloud, _network: network }
    }
}

fn metadata(cloud: &Gce) -> [(&'static str, String); 1] {
    [("GCE_METADATA_HOST", cloud.url.replace("http://", ""))]
}

fn read(cloud: &Gce, collection: &str) -> Value {
    cloud.control("read", json!([collection]))
}

pub fn nodes_in_two_zones_are_found_and_balanced() {
    let OnGce { site, cloud, .. } = &mut OnGce::new();
    let before = cloud.inventory();
    let workers = Vec::from_iter(cloud.instances().into_iter().filter(|it| it.name.contains("web")));
    let nodes = Vec::from_iter(workers.iter().map(|machine| site.join(machine)));

    // For a load balancer it looks machines up by name, and so only in the zones that its config gives it.
    let external = site.expose("external", json!({}));
    let pool = read(cloud, "regions/us-central1/targetPools")[0].take();
    let mut zones = Vec::from_iter(all(&pool["instances"]).iter().flat_map(|it| text(it).rsplit('/').nth(2)));
    zones.sort();
    assert_eq!(zones, ["us-central1-b", "us-central1-c"]);
    let internal = site.expose("internal", json!({"networking.gke.io/load-balancer-type": "Internal"}));
    let rules = read(cloud, "global/firewalls");
    let theirs = Vec::from_iter(all(&rules).iter().filter(|it| text(&it["name"]).starts_with("k8s-")));
    assert!(!theirs.is_empty() && theirs.iter().all(|it| it["targetTags"] == json!(["demo-node"])), "{theirs:?}");
    assert_eq!(site.driver.survivors().unwrap().len(), 2);
    [external, internal].iter().for_each(|service| site.delete(service));
    assert_eq!(cloud.inventory(), before);

    cloud.lose(&workers[0].name);
    site.keeps_only_the_nodes_of(&cloud.instances(), &nodes);
    cloud.allowed_all(&["compute.targetPools.create", "compute.regionBackendServices.delete"]);
}

pub fn a_claim_gets_a_disk() {
    let OnGce { site, cloud, .. } = &mut OnGce::new();
    let arguments = site.pod_of("pd-csi-controller")["containers"][0]["args"].as_array_mut().unwrap();
    arguments.push(format!("--compute-endpoint={}", cloud.url).into());
    run_driver(site, "pd", "gce-pd-csi-driver", &metadata(cloud));
    let machine = cloud.instances().into_iter().find(|it| it.zone == "us-central1-c").unwrap();
    let id = format!("projects/example-project/zones/{}/instances/{}", machine.zone, machine.name);
    let node = site.join(&machine);
    a_volume_is_made_attached_grown_and_deleted(site, &node, (&id, "topology.gke.io/zone"), |volume| {
        let disks = read(cloud, "zones/us-central1-c/disks");
        let disk = all(&disks).iter().find(|it| it["name"] == volume["metadata"]["name"]).unwrap();
        assert!(text(&disk["type"]).ends_with("/pd-balanced") && text(&disk["users"][0]).ends_with(&id), "{disk}");
    });
    cloud.allowed_all(&["compute.disks.create", "compute.instances.attachDisk", "compute.disks.resize"]);
}
