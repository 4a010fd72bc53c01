//! What `Driver` promises.

use std::collections::BTreeSet;

use kubeplumb_clouds::{InfraStatus, control_plane_name, members};
use kubeplumb_protocol::cloud::{Member, Platform};
use serde_json::json;

use crate::cluster::{Rig, refused};
use crate::stand_ins::Reported;

pub fn a_cluster_is_built_as_asked_and_leaves_nothing(rig: &Rig) {
    let before = rig.server.inventory();
    let web = json!({"count": 4, "machine": {"dataVolume": "20Gi"}});
    let cluster = rig.cluster(3, json!({"web": web, "web-2": {"autoscale": {"max": 5}}}));
    cluster.driver().check().unwrap();
    assert_eq!((cluster.survey(), rig.server.inventory()), (InfraStatus::default(), before.clone()));

    let mut first = cluster.infra_spec();
    first.user_data.retain(|group, _| group == "control-plane");
    cluster.driver().build(&first, &|_| ()).unwrap();
    let status = cluster.survey();
    assert_eq!(Vec::from_iter(status.instances.iter().map(|it| it.name.clone())), first.control_plane);
    assert!(status.sizes.is_empty() && status.instances.iter().all(|it| it.public.is_some()));
    let endpoint = status.endpoint.unwrap();
    assert!(endpoint.inside.ends_with(":6443") && endpoint.outside.as_ref().unwrap().ends_with(":6443"));

    cluster.build().unwrap();
    cluster.is_settled();
    assert_eq!(cluster.outdated(), [""; 0]);
    let inspected = cluster.driver().inspect().unwrap();
    assert_eq!(inspected.iter().flat_map(|it| &it.settings).filter(|it| it.setting == "machine.dataVolume").count(), 4);
    let (status, machines) = (cluster.survey(), cluster.machines());
    assert_eq!(status.endpoint, Some(endpoint));
    assert_eq!(status.sizes, [("web".into(), 4), ("web-2".into(), 0)].into());
    assert_eq!((status.instances.len(), machines.len()), (7, 7));
    let mut zones = BTreeSet::new();
    for instance in &status.instances {
        let machine = machines.iter().find(|machine| machine.name == instance.name).unwrap();
        assert_eq!((Some(machine.private), machine.public), (instance.private, instance.public));
        assert_eq!(machine.user_data, cluster.infra_spec().user_data[&instance.group]);
        zones.insert((&instance.group, &machine.zone));
    }
    assert_eq!(zones.len(), 6);
    assert_eq!(cluster.driver().survivors().unwrap(), [""; 0]);

    let built = rig.server.inventory();
    cluster.build().unwrap();
    assert_eq!(rig.server.inventory(), built);
    cluster.destroy().unwrap();
    cluster.destroy().unwrap();
    assert_eq!((cluster.survey(), rig.server.inventory()), (InfraStatus::default(), before));
}

pub fn an_edit_changes_only_what_new_machines_get(rig: &Rig) {
    let before = rig.server.inventory();
    let mut cluster = rig.cluster(1, json!({"web": {"autoscale": {"max": 9}}}));
    let zones = rig.defaults["zones"].as_array().unwrap();
    cluster.spec["defaults"]["zones"] = json!(zones[..2]);
    cluster.build().unwrap();
    rig.server.scale(&cluster.name, "web", 2);
    let (machines, endpoint) = (cluster.machines(), cluster.survey().endpoint);

    cluster.spec["defaults"] = json!({"zones": zones[1..], "machine": rig.other_machine});
    cluster.spec["defaults"]["machine"]["rootVolume"] = "80Gi".into();
    cluster.spec["nodeGroups"]["web"] = json!({"autoscale": {"min": 1, "max": 8}, "labels": {"tier": "web"}});
    cluster.provider()["allowFrom"] = "198.51.100.0/24".into();
    cluster.script = "true\n".into();
    let differences = cluster.differences();
    for setting in ["type", "image", "rootVolume", "userData"] {
        assert!(differences.contains(&format!("control-plane machine.{setting}")), "{differences:?}");
    }
    for setting in ["web zones", "web autoscale.min", "web autoscale.max", "nodeTemplate", "allowFrom"] {
        assert!(differences.iter().any(|it| it.ends_with(setting)), "{differences:?}");
    }
    cluster.build().unwrap();
    cluster.is_settled();
    assert_eq!((cluster.machines(), cluster.survey().endpoint), (machines.clone(), endpoint));
    let outdated = cluster.outdated();
    for (setting, machines) in [("type", 3), ("image", 3), ("rootVolume", 3), ("zones", 2)] {
        assert_eq!(outdated.iter().filter(|it| it.ends_with(setting)).count(), machines, "{outdated:?}");
    }

    rig.server.scale(&cluster.name, "web", 3);
    cluster.spec["controlPlane"]["count"] = 3.into();
    cluster.build().unwrap();
    let now = cluster.machines();
    assert_eq!((now.len(), &now[..3]), (6, &machines[..]));
    assert!(now[3..].iter().all(|it| it.user_data.ends_with("true\n") && it.zone != zones[0]));
    assert_eq!(cluster.outdated(), outdated);
    cluster.destroy().unwrap();
    assert_eq!(rig.server.inventory(), before);
}

pub fn sizes_only_grow_and_one_machine_can_be_removed(rig: &Rig) {
    let auto = json!({"count": 2, "autoscale": {"min": 1, "max": 6}});
    let mut cluster = rig.cluster(3, json!({"auto": auto, "fixed": {"count": 2}}));
    let sizes = |cluster: &crate::cluster::Cluster| Vec::from_iter(cluster.survey().sizes.into_values());
    cluster.build().unwrap();
    assert_eq!(sizes(&cluster), [2, 2]);
    rig.server.scale(&cluster.name, "auto", 1);
    cluster.build().unwrap();
    assert_eq!(sizes(&cluster), [1, 2]);

    rig.server.scale(&cluster.name, "auto", 4);
    let mut machines = cluster.machines();
    cluster.spec["nodeGroups"] = json!({"auto": {"autoscale": {"min": 3, "max": 3}}});
    cluster.build().unwrap();
    assert_eq!((sizes(&cluster), cluster.machines()), (vec![4, 2], machines.clone()));
    assert!(cluster.differences().iter().all(|it| it == "auto autoscale.max"));

    let (auto, fixed) = (cluster.members("auto"), cluster.members("fixed"));
    for instance in [&auto[2], &auto[2], &auto[1], &fixed[0], &fixed[1], &cluster.members("control-plane")[1]] {
        cluster.remove(instance);
        machines.retain(|machine| machine.name != instance.name);
        assert_eq!(cluster.machines(), machines);
    }
    assert_eq!(sizes(&cluster), [2, 0]);
    cluster.build().unwrap();
    cluster.is_settled();
    assert_eq!(sizes(&cluster), [3]);
    cluster.destroy().unwrap();
}

pub fn a_successor_goes_where_it_is_placed(rig: &Rig) {
    let mut cluster = rig.cluster(1, json!({}));
    cluster.build().unwrap();
    cluster.placed.insert(control_plane_name(&cluster.name, 2), cluster.machines().remove(0).zone);
    cluster.spec["controlPlane"]["count"] = 3.into();
    cluster.build().unwrap();
    let zones = Vec::from_iter(cluster.machines().into_iter().map(|it| it.zone));
    assert!(zones[0] == zones[1] && zones[0] != zones[2], "{zones:?}");
    cluster.destroy().unwrap();
}

pub fn only_live_machines_of_the_cluster_are_members(rig: &Rig) {
    let cluster = rig.cluster(1, json!({"web": {"count": 2}}));
    cluster.build().unwrap();
    let platform = if rig.provider.get("aws").is_some() {
        Platform::Aws
    } else {
        Platform::Gce { project: "example-project".into() }
    };
    let id = |it: &Reported| match platform {
        Platform::Aws => format!("aws:///{}/{}", it.zone, it.instance_id),
        _ => format!("gce://example-project/{}/{}", it.zone, it.name),
    };
    let [_, live, lost] = &cluster.machines()[..] else { panic!() };
    rig.server.lose(&lost.name);
    let asked = [id(live), id(lost), "x".into(), id(live) + "/../x", id(live).replace(&live.zone, "x")];
    let ask = |name: &str| members(&platform, name, "[Global]\nRegion = us-east-1\n", &asked).unwrap();
    let member = Member { name: live.name.clone(), group: "web".into(), address: live.private };
    assert_eq!((ask(&cluster.name), ask("another")), ([(id(live), member)].into(), [].into()));
    cluster.destroy().unwrap();
}

/// Those of `plan`.
pub fn requests_grow_with_pages_and_not_with_machines(rig: &Rig) {
    let mut cluster = rig.cluster(1, json!({"web": {"count": 1}}));
    let [few, many] = [1, 9].map(|count| {
        rig.server.set_faults(json!({"page": 500}));
        cluster.spec["nodeGroups"]["web"]["count"] = count.into();
        cluster.build().unwrap();
        rig.server.set_faults(json!({"page": 500}));
        let driver = cluster.driver();
        driver.check().and(driver.survey()).and(driver.compare(&cluster.infra_spec())).and(driver.cautions()).unwrap();
        assert_eq!(driver.inspect().unwrap().len(), count + 1);
        rig.server.control("requests", json!([])).as_u64().unwrap()
    });
    assert_eq!(few, many);
    cluster.destroy().unwrap();
}

pub fn a_lost_server_is_made_again(rig: &Rig) {
    let cluster = rig.cluster(1, json!({}));
    cluster.build().unwrap();
    for is_removed in [false, true] {
        let lost = cluster.survey().instances.remove(0);
        rig.server.lose(&lost.name);
        assert_eq!(cluster.survey().instances, []);
        if is_removed {
            cluster.remove(&lost);
        }
        cluster.build().unwrap();
        cluster.is_settled();
        assert_eq!(cluster.machines()[0].name, lost.name);
    }
    cluster.destroy().unwrap();
}

pub fn throttling_and_expired_credentials_are_ridden_out(rig: &Rig) {
    let cluster = rig.cluster(1, json!({}));
    let progress = |_: &str| rig.server.set_faults(json!({"throttle": 2, "expire": true}));
    cluster.driver().build(&cluster.infra_spec(), &progress).unwrap();
    assert_eq!(cluster.machines().len(), 1);
    cluster.driver().destroy(&progress).unwrap();
}

pub fn a_failure_gives_its_reason_and_can_be_mended(rig: &Rig) {
    let before = rig.server.inventory();
    let mut cluster = rig.cluster(1, json!({"web": {"count": 1}}));
    for fragile in [rig.fragile[0], "capacity"] {
        rig.server.set_faults(json!({"fail": fragile}));
        refused(cluster.build(), &["limit of", "has been reached"]);
        assert!(cluster.survey().is_unfinished);
    }
    rig.server.set_faults(json!({}));
    cluster.build().unwrap();
    let machines = cluster.machines();

    cluster.script = "true\n".into();
    rig.server.set_faults(json!({"fail": rig.fragile[1]}));
    refused(cluster.build(), &["limit of"]);
    assert_eq!(cluster.differences(), ["control-plane machine.userData", "web machine.userData"]);
    rig.server.set_faults(json!({}));
    cluster.build().unwrap();
    cluster.is_settled();
    assert_eq!((machines.len(), cluster.machines()), (2, machines));
    cluster.destroy().unwrap();
    assert_eq!(rig.server.inventory(), before);
}

pub fn work_that_is_cut_short_anywhere_is_finished(rig: &Rig) {
    let before = rig.server.inventory();
    let cluster = rig.cluster(1, json!({"web": {"count": 2, "autoscale": {"max": 3}}}));
    let cut_after_each_change = |work: &dyn Fn() -> anyhow::Result<()>, after_cut: &dyn Fn()| {
        let is_cut = |_: &u32| {
            rig.server.set_faults(json!({"cut_after": 0}));
            work()
                .map_err(|error| refused::<()>(Err(error), &["cut this short"]))
                .inspect_err(|()| after_cut())
                .is_err()
        };
        let cuts = (0..99).take_while(is_cut).count();
        assert!((4..99).contains(&cuts), "{cuts}");
    };
    let owed = || {
        let status = cluster.survey();
        let seems_done = !status.is_unfinished && status.instances.len() == 3 && cluster.differences().is_empty();
        if seems_done {
            rig.server.set_faults(json!({"cut_after": 0}));
            cluster.build().expect("there was more to change");
        }
    };
    cut_after_each_change(&|| cluster.build(), &owed);
    cluster.is_settled();
    assert_eq!(cluster.machines().len(), 3);
    cut_after_each_change(&|| cluster.destroy(), &|| ());
    assert_eq!(rig.server.inventory(), before);
}

pub fn another_owners_cluster_is_left_alone(rig: &Rig) {
    let theirs = rig.cluster(1, json!({"web": {"count": 1}}));
    theirs.build().unwrap();
    let (built, mut ours) = (rig.server.inventory(), theirs.clone());
    ours.owner = "ffffff";
    for result in [ours.driver().check(), ours.build(), ours.destroy(), ours.driver().survey().map(drop)] {
        refused(result, &["another owner"]);
    }
    assert_eq!(rig.server.inventory(), built);
    theirs.destroy().unwrap();
}

pub fn every_wrong_name_is_told_at_once(rig: &Rig) {
    let before = rig.server.inventory();
    let zone = rig.defaults["zones"][0].as_str().unwrap();
    let nowhere = format!("{}z", &zone[..zone.len() - 1]);
    let groups =
        json!({"a": {"machine": {"type": "huge"}}, "b": {"machine": {"image": "debian"}}, "c": {"zones": nowhere}});
    let mut cluster = rig.cluster(1, groups);
    for result in [cluster.driver().check(), cluster.build()] {
        refused(result, &["`huge`", "`debian`", "debian-13", &nowhere, zone]);
    }
    cluster.script = "#".repeat(1 << 18);
    refused(cluster.build(), &["user data", "bytes"]);
    assert_eq!(rig.server.inventory(), before);
}
