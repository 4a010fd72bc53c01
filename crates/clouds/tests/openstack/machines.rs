use serde_json::{Value, json};

use crate::stand_ins::openstack::{CINDER, GLANCE, NOVA, OpenStack, text};
use crate::support::{Cluster, assert_refused, wait_until};

pub fn an_edit_reaches_only_new_servers(cloud: &OpenStack) {
    let mut cluster = Cluster::new(cloud, "edited");
    cluster.script = "#!/bin/sh\necho %index% $HOME {get_param: index} \"é\\n\"\n".into();
    cluster.spec["nodeGroups"] = json!({
        "pool": {"count": 2, "autoscale": {"min": 2, "max": 3}, "zones": ["az1", "az2"], "machine": {"dataVolume": "1Gi"}},
    });
    cluster.build().unwrap();
    let first = cluster.reported(cloud);
    assert_eq!(Vec::from_iter(first.keys()), ["control-plane-1", "pool-0", "pool-1"]);
    assert_eq!([&first["pool-0"].zone, &first["pool-1"].zone], ["az1", "az2"]);
    assert_eq!(first["pool-1"].user_data, cluster.infra_spec().user_data["pool"]);
    assert_eq!(first["pool-1"].hostname, "edited-pool-1.novalocal");
    assert_eq!(cluster.differences(), [""; 0]);
    let sources = || {
        let servers = cluster_servers(cloud, "edited");
        Vec::from_iter(servers.iter().map(|it| json!([it["flavor"]["id"], it["image"]["id"], it["key_name"]])))
    };
    let first_sources = sources();

    cluster.script = "#!/bin/sh\necho later\n".into();
    cluster.spec["provider"]["openstack"]["keypair"].take();
    cluster.spec["defaults"]["machine"] = json!({"type": "m1.large", "image": "debian-13"});
    cluster.spec["nodeGroups"]["pool"]["zones"] = json!(["az2"]);
    cluster.spec["nodeGroups"]["pool"]["machine"] = json!({"rootVolume": "2Gi"});
    let differences = cluster.differences();
    for setting in ["type", "image", "rootVolume", "dataVolume", "userData"] {
        assert!(differences.contains(&format!("pool/machine.{setting}")), "{differences:?}");
    }
    cluster.build().unwrap();
    assert_eq!(cluster.differences(), [""; 0]);

    // Someone else grows the group, and the next change meets theirs under way.
    assert!(cloud.resize("edited", "pool", 4).unwrap_err().contains("out of range"));
    cloud.resize("edited", "pool", 3).unwrap();
    assert!(cluster.driver().survey().unwrap().is_unfinished);
    cluster.build().unwrap();
    let mut grown = cluster.reported(cloud);
    let newest = grown.remove("pool-2").unwrap();
    assert_eq!(grown, first);
    assert_eq!(sources()[..3], first_sources);
    for server in first.values() {
        let actions =
            cloud.demo.list(&format!("{NOVA}/servers/{}/os-instance-actions", server.instance_id), "instanceActions");
        assert_eq!(Vec::from_iter(actions.iter().map(|it| text(&it["action"]))), ["create"]);
    }
    assert_eq!((&*newest.zone, &newest.user_data), ("az2", &cluster.infra_spec().user_data["pool"]));
    let server = cluster_servers(cloud, "edited").pop().unwrap();
    assert_eq!(
        cloud.demo.get(&format!("{NOVA}/flavors/{}", text(&server["flavor"]["id"])))["flavor"]["name"],
        "m1.large"
    );
    let volume_of =
        |server: &Value| format!("{CINDER}/volumes/{}", text(&server["os-extended-volumes:volumes_attached"][0]["id"]));
    let root_volume = volume_of(&server);
    let root = &cloud.demo.get(&root_volume)["volume"];
    assert_eq!((&root["size"], &root["volume_image_metadata"]["image_name"]), (&json!(2), &json!("debian-13")));

    let data_volume = volume_of(&cluster_servers(cloud, "edited")[1]);
    assert_eq!(cloud.demo.get(&data_volume)["volume"]["size"], 1);
    let oldest = cluster.instance("pool-0");
    cluster.remove(&oldest);
    cluster.remove(&oldest);
    let left = cluster.reported(cloud);
    assert_eq!(Vec::from_iter(left.keys()), ["control-plane-1", "pool-1", "pool-2"]);
    assert_eq!([&left["pool-1"], &left["pool-2"]], [&first["pool-1"], &newest]);
    assert_eq!(cluster.driver().survey().unwrap().sizes["pool"], 2);
    assert!(cloud.demo.send("GET", &data_volume, Value::Null).unwrap_err().starts_with("404"));

    cluster.destroy(cloud);
    wait_until("the root volume to go", || cloud.demo.send("GET", &root_volume, Value::Null).is_err());
}

pub fn a_failed_stack_gives_its_reason_and_is_mended(cloud: &OpenStack) {
    let mut cluster = Cluster::new(cloud, "failed");
    cluster.spec["nodeGroups"] = json!({"pool": {"count": 1, "machine": {"type": "m1.vast", "dataVolume": "1Gi"}}});
    assert_refused(cluster.build(), &["CREATE_FAILED", "group_pool", "No valid host"]);
    let status = cluster.driver().survey().unwrap();
    assert!(status.is_unfinished && status.instances.iter().all(|it| it.group != "pool"));

    cluster.spec["nodeGroups"]["pool"]["machine"]["type"] = "m1.small".into();
    cluster.build().unwrap();
    assert!(!cluster.driver().survey().unwrap().is_unfinished);
    let servers = cluster_servers(cloud, "failed");
    assert_eq!(Vec::from_iter(servers.iter().map(|it| text(&it["name"]))), ["failed-control-plane-1", "failed-pool-1"]);
    assert_eq!(cluster.own(cloud.demo.list(&format!("{CINDER}/volumes"), "volumes")).len(), 1);

    // Its server has no zone, and must not seem to get another.
    let before = cluster.reported(cloud);
    cluster.spec["nodeGroups"]["pool"]["zones"] = json!(["az2"]);
    cluster.build().unwrap();
    assert_eq!(cluster.reported(cloud), before);
    cluster.destroy(cloud);
}

pub fn a_deleted_image_is_named_with_a_way_round(cloud: &OpenStack) {
    let upload = |name: &str| {
        let image = json!({"name": name, "disk_format": "raw", "container_format": "bare"});
        let id = text(&cloud.demo.send("POST", &format!("{GLANCE}/images"), image).unwrap()["id"]);
        cloud.demo.send("PUT", &format!("{GLANCE}/images/{id}/file"), "\0".repeat(4096).into()).unwrap();
        id
    };
    let image = upload("old & odd");
    let mut cluster = Cluster::new(cloud, "rotated");
    cluster.spec["defaults"]["machine"]["image"] = "old & odd".into();
    cluster.build().unwrap();
    let before = cluster.reported(cloud);
    cloud.demo.send("DELETE", &format!("{GLANCE}/images/{image}"), Value::Null).unwrap();

    cluster.spec["defaults"] = cloud.defaults();
    assert_refused(cluster.build(), &["the image of rotated-control-plane-1 has been deleted", &image]);
    upload(&image);
    cluster.build().unwrap();
    assert_eq!(cluster.reported(cloud), before);
    assert_eq!(cluster_servers(cloud, "rotated")[0]["image"]["id"], image);
    cluster.destroy(cloud);
}

pub fn requests_grow_with_pages_and_not_with_machines(cloud: &OpenStack) {
    crate::access::add_member(cloud, "measured");
    let mut cluster = Cluster::new(cloud, "measured");
    cluster.spec["provider"]["openstack"]["keypair"].take();
    let [few, many] = [1, 9].map(|count| {
        cluster.spec["nodeGroups"] = json!({"pool": {"count": count}});
        cluster.build().unwrap();
        let mut counted = cluster.clone();
        counted.spec["provider"]["openstack"]["cloud"] = "measured".into();
        let (driver, before) = (counted.driver(), cloud.requests_by("measured"));
        driver.check().and(driver.survey()).and(driver.compare(&cluster.infra_spec())).and(driver.cautions()).unwrap();
        assert_eq!(driver.inspect().unwrap().len(), count + 1);
        cloud.requests_by("measured") - before
    });
    eprintln!("counted: {few} requests");
    assert!(few > 0 && few == many, "{few} for 2 machines, and {many} for 10");
    cluster.destroy(cloud);
}

fn cluster_servers(cloud: &OpenStack, name: &'static str) -> Vec<Value> {
    Cluster::new(cloud, name).own(cloud.servers())
}
