//! The cloud that existing hosts are on.

use serde_json::json;

use crate::ansible::Scope;
use crate::data::Data;
use crate::draft::{Draft, Need, Topic};

const CLOUD: &str = "provider.ssh.cloud";

pub fn translate(draft: &mut Draft, cluster: &Scope) {
    let Some(kind) = cluster.get("openshift_cloudprovider_kind") else { return };
    let Some(name) = draft.text(&kind) else { return };
    let section = format!("{CLOUD}.{name}");
    match &*name {
        "openstack" => openstack(draft, &section, cluster),
        "aws" => draft.require(&section, "region", cluster.get("openshift_aws_region").as_ref(), region()),
        "gce" => gce(draft, &section, cluster),
        _ => {
            let cause = format!("is `{name}`, a cloud that kubeplumb does not support, so the hosts are plain hosts");
            return draft.leave_out(
                &kind.origin,
                &cause,
                "for volumes and load balancers, install that cloud's own drivers",
            );
        }
    }
    draft.put(CLOUD, &name, json!({}), &kind.origin);
    let help = "docs/clouds.md says which, and where they come from";
    draft.note(Topic("cloud", "the spec names this cloud, whose controller needs credentials", help), &kind.origin);
}

pub fn region() -> Need {
    Need::new("the AWS region", "us-east-1")
}

fn openstack(draft: &mut Draft, section: &str, cluster: &Scope) {
    let get = |suffix: &str| cluster.get(&format!("openshift_cloudprovider_openstack_{suffix}"));
    if let Some(file) = get("conf_file") {
        let cause = "names a file that took the place of the other OpenStack variables, and is not read";
        draft.leave_out(&file.origin, cause, "copy its keys, but not its credentials, to `cloudConfig`");
        return;
    }
    draft.copy(section, "region", get("region").as_ref());
    draft.copy("cloudConfig.LoadBalancer", "subnet-id", get("lb_subnet_id").as_ref());
    draft.copy("cloudConfig.LoadBalancer", "floating-network-id", get("lb_floating_network_id").as_ref());
    if let Some(ignores) = get("blockstorage_ignore_volume_az") {
        draft
            .switch(&ignores)
            .inspect(|&on| draft.put("cloudConfig.BlockStorage", "ignore-volume-az", on, &ignores.origin));
    }
    get("use_octavia").filter(|it| it.is_on() == Some(true)).inspect(|it| draft.note(Topic::ALREADY_SO, &it.origin));
}

fn gce(draft: &mut Draft, section: &str, cluster: &Scope) {
    let get = |suffix: &str| cluster.get(&format!("openshift_gcp_{suffix}"));
    draft.require(section, "project", get("project").as_ref(), Need::new("the project's ID", "example-project"));
    let prefix = get("prefix").and_then(|prefix| Some((draft.text(&prefix)?, prefix.origin)));
    let prefixed = |suffix| prefix.as_ref().map(|(prefix, from)| Data::of_text(format!("{prefix}{suffix}"), from));
    draft.copy(section, "network", get("network_name").or_else(|| prefixed("network")).as_ref());
    draft.copy(section, "subnetwork", get("subnetwork_name").as_ref());
    draft.copy(section, "networkProject", get("network_project").as_ref());
    draft.copy(section, "nodeTags", prefixed("ocp").as_ref());
    draft.copy("cloudConfig.Global", "node-instance-prefix", prefixed("").as_ref());
    if let Some(multizone) = get("multizone") {
        draft.switch(&multizone).inspect(|&on| draft.put("cloudConfig.Global", "multizone", on, &multizone.origin));
    }
}
