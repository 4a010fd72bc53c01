use std::fs;

use serde_json::json;

use crate::add_ons;
use crate::observe::{config_as_read, proved, verify};
use crate::site::{FIRST, Site};
use crate::stand_ins::{Reported, gce};
use crate::support::Run;

const LOST: &str = "demo-control-plane-3";
const MULTIZONE: &str = "cloudConfig.global.multizone";

pub fn three_zones_give_multizone() {
    gce::install();
    let mut site = Site::new();
    let cloud = gce::start();
    let before = cloud.inventory();
    let mut cluster = site.cluster(
        &cloud.env(),
        json!({
            "provider": cloud.provider(),
            "defaults": cloud.defaults(),
            "controlPlane": {"zones": ["us-central1-a"]},
            "nodeGroups": {"compute": {"count": 1, "zones": ["us-central1-a", "us-central1-b", "us-central1-c"]}},
        }),
    );
    site.apply(&cluster, &[], || cloud.instances()).exits(0);
    assert!(config_as_read(&cluster).contains("\nmultizone = true\n"));
    let verification = verify(&cluster);
    assert_eq!(proved(&verification, FIRST, MULTIZONE), "true");
    assert_eq!(proved(&verification, FIRST, "cloudController.flags.cloud-provider"), "gce");
    let project = cloud.provider()["gce"]["project"].as_str().unwrap().to_owned();
    for Reported { name, zone, .. } in cloud.instances() {
        assert_eq!(proved(&verification, &name, "kubelet.providerID"), format!("gce://{project}/{zone}/{name}"));
        assert_eq!(proved(&verification, &name, "kubeletFlags.cloud-provider"), "external");
    }

    // A colleague needs no credentials for the cloud.
    let mut colleague = std::process::Command::new(env!("CARGO_BIN_EXE_kubeplumb"));
    colleague.current_dir(cluster.path("")).env_clear().env("HOME", cluster.path("colleague"));
    colleague.env("GOOGLE_APPLICATION_CREDENTIALS", cluster.path("none.json"));
    colleague.args(["verify", "--kubeconfig", "kubeconfig"]).ran().exits(0);

    let viewer = cluster.run(&["kubeconfig", "--role", "viewer"]);
    fs::write(cluster.path("viewer"), &viewer.exits(0).stdout).unwrap();
    let mut plan = cluster.command(&["plan", "--kubeconfig", "viewer"]);
    plan.env("KUBEPLUMB_HOME", cluster.path("viewers-home")).ran().exits(0).says("No changes");

    cluster.take_turns();
    cluster.run(&["backup", "saved.age"]).exits(0).never_says("warning");

    // New workers are told where the new node is.
    cluster.change(json!({"controlPlane": {"count": 3}}));
    site.apply(&cluster, &[], || cloud.instances()).exits(0);
    cluster.apply(&[]).exits(0).says("No changes");
    assert_eq!(proved(&verify(&cluster), "demo-control-plane-2", MULTIZONE), "true");
    assert_eq!(cluster.sh("demo-control-plane-2", "ls /var/lib/kubeplumb/shelf | wc -l"), "5");

    // The cloud's controller clears a lost machine's Node away, and etcd still counts on it.
    cloud.lose(LOST);
    site.hosts.scrap(LOST);
    cluster.kubectl(&["delete", "node", LOST]);
    cluster.change(json!({"controlPlane": {"count": 1}, "nodeGroups": {"compute": null}}));
    cluster.apply(&[]).exits(2).says(LOST);
    cluster.apply(&["--allow-delete"]).exits(0);
    assert_eq!(site.hosts.etcd_members(FIRST), [FIRST]);
    assert_eq!((cloud.instances().len(), cluster.nodes()), (1, vec![FIRST.to_owned()]));

    cluster.run(&["destroy", "--yes"]).exits(0);
    assert_eq!(cloud.inventory(), before);
}

pub fn outdated_machines_are_replaced() {
    gce::install();
    let mut site = Site::new();
    let cloud = gce::start();
    let groups = json!({"compute": {"count": 1}});
    let mut cluster = site.cluster(
        &cloud.env(),
        json!({"provider": cloud.provider(), "defaults": cloud.defaults(), "nodeGroups": groups}),
    );
    site.apply(&cluster, &[], || cloud.instances()).exits(0).says("anyone may reach ssh");
    let old = cloud.instances();

    cluster.change(json!({"defaults": {"machine": {"image": "debian-13"}}}));
    site.apply(&cluster, &["--allow-delete"], || cloud.instances()).exits(0).says("machine.image is");
    let (new, verification) = (cloud.instances(), verify(&cluster));
    assert_eq!((new.len(), cluster.nodes().len()), (2, 2));
    for Reported { name, zone, .. } in &new {
        assert!(old.iter().all(|it| it.name != *name && it.zone == *zone), "{name} in {zone}");
        assert_eq!(proved(&verification, name, "machine.image"), "projects/example-project/global/images/debian-13");
        assert_eq!(proved(&verification, name, "provider.gce.volumeDriver"), "pd");
    }
    assert_eq!(site.hosts.etcd_members("demo-control-plane-2"), ["demo-control-plane-2"]);
}

pub fn hosts_that_exist_get_the_controller_and_nothing_is_made() {
    let site = Site::new();
    site.hosts.add("cp1");
    let host = Reported {
        name: "cp1".into(),
        instance_id: "4711".into(),
        hostname: "cp1.c.example-project.internal".into(),
        zone: "europe-west1-b".into(),
        private: site.hosts.address("cp1"),
        public: None,
        user_data: "#!/bin/sh\ninstall -D -o admin /etc/ssh/authorized_keys /home/admin/.ssh/authorized_keys\n".into(),
    };
    site.boot(&host);
    let mut provider = site.hosts.spec()["provider"].take();
    provider["ssh"]["cloud"] = json!({"gce": {"project": "example-project"}});
    // With these credentials no cloud can be asked, and no others are looked for.
    let absent = [("GOOGLE_APPLICATION_CREDENTIALS".into(), site.hosts.path("absent").display().to_string())];
    let mut cluster = site.cluster(&absent, json!({"provider": provider, "controlPlane": {"hosts": ["cp1"]}}));
    cluster.run(&["plan", "--out", "plan.json"]).exits(0);
    cluster.run(&["apply", "--plan", "plan.json"]).exits(0);
    let verification = verify(&cluster);
    assert_eq!(proved(&verification, "cp1", MULTIZONE), "true");
    assert_eq!(proved(&verification, "cp1", "kubelet.providerID"), "gce://example-project/europe-west1-b/cp1");
    add_ons::objects_from_0_2_0_are_taken_on(&cluster);
    add_ons::a_config_that_the_controller_cannot_use_is_taken_back(&mut cluster);

    assert_eq!(proved(&verification, "cp1", "provider.ssh.cloud.gce.podMetadata"), false);
    let for_pods = json!({"ssh": {"cloud": {"gce": {"podMetadata": true}}}});
    cluster.change(json!({"controlPlane": {"zones": "europe-west1-b"}, "provider": for_pods})).apply(&[]).exits(0);
    assert!(!site.hosts.sh("cp1", "iptables -t mangle -S").contains("169.254"));
    assert!(config_as_read(&cluster).contains("\nmultizone = false\n"));
    cluster.run(&["rollback", "--yes"]).exits(2).says(MULTIZONE);
    cluster.run(&["destroy", "--yes"]).exits(0).says("could not be listed");
    assert!(!fs::exists(cluster.path("home/clusters/demo")).unwrap());
}
