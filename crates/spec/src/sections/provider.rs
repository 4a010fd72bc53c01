use std::path::Path;

use super::cloud;
use crate::findings::{Findings, Problem};
use crate::formats::{Format, LOCAL_PATH};
use crate::shape::{Record, Shape, not_a_choice};
use crate::ssh_address::is_user;
use crate::tree::Item;
use crate::{Provider, Ssh};

const ALL: [&str; 5] = ["local", "ssh", "openstack", "aws", "gce"];

const PROVIDER: Format = Format::new("`local` or `ssh`", "local", |_| true).vetted(|name| match name {
    "local" | "ssh" => None,
    _ if ALL.contains(&name) => {
        Some(Problem::invalid("needs the cloud's own keys", format!("write a map; `kubeplumb init {name}` shows one")))
    }
    _ => Some(not_a_choice(name, &ALL)),
});
const USER: Format = Format::new("a login name", "admin", is_user);

/// Keys that a provider has no use for, with what to do instead.
type Foreign = &'static [(&'static [&'static str], &'static str)];

const OWN_IMAGES: &str = "remove it: local nodes come with Kubernetes' own images";
const NOT_LOCAL: Foreign = &[
    (&["images", "repository"], OWN_IMAGES),
    (&["images", "etcdTag"], OWN_IMAGES),
    (&["network", "nodeMask"], "remove it: each local node takes a /24"),
];
const NOT_IN_LOCAL_GROUPS: Foreign = &[
    (&["endpoint"], "remove it: a local cluster's API is on a loopback port"),
    (&["virtualIP"], "remove it: a local cluster's API is on a loopback port"),
    (&["hosts"], "give the group a `count`, or use `provider: ssh`"),
    (&["machine"], "remove it: local nodes are containers on this machine"),
    (&["autoscale"], "give the group a `count`"),
    (
        &["emptyDirQuota"],
        "remove it: local nodes have no filesystem of their own with project quotas. \
         `ssh` hosts get one from `machine.dataVolume`",
    ),
];
const MADE_TO_ORDER: &str = "remove it: only a cloud makes machines to order";
const NOT_IN_SSH_GROUPS: Foreign = &[
    (&["count"], "list the group's `hosts`"),
    (&["autoscale"], "list the group's `hosts`"),
    (&["machine", "type"], MADE_TO_ORDER),
    (&["machine", "image"], MADE_TO_ORDER),
    (&["machine", "rootVolume"], MADE_TO_ORDER),
];
const NO_CLOUD: &str = "remove it, or name the hosts' cloud in `provider.ssh.cloud`";
const ONLY_WITH_A_CLOUD: Foreign = &[(&["cloudConfig"], NO_CLOUD), (&["images", "cloudController"], NO_CLOUD)];
const IN_GROUPS_ONLY_WITH_A_CLOUD: Foreign = &[(&["zones"], "remove it: only a cloud has zones")];
const NOT_IN_CLOUD_GROUPS: Foreign = &[
    (&["hosts"], "give the group a `count`; for machines that exist, use `provider.ssh.cloud`"),
    (&["virtualIP"], "remove it: the cloud's load balancer gives the API one address"),
    (&["endpoint"], "remove it: the cloud makes one. For a DNS name of your own, add it to `certSANs`"),
];
const SET_FOR_A_CLOUD: &str = "remove it: kubeplumb sets it for the cloud's controller";
const NOT_IN_GROUPS_WITH_A_CLOUD: Foreign = &[
    (&["kubelet", "providerID"], SET_FOR_A_CLOUD),
    (&["kubeletFlags", "provider-id"], SET_FOR_A_CLOUD),
    (&["kubeletFlags", "cloud-provider"], SET_FOR_A_CLOUD),
    (&["kubeletFlags", "cloud-config"], SET_FOR_A_CLOUD),
    (&["controllerManager", "flags", "cloud-provider"], SET_FOR_A_CLOUD),
    (&["controllerManager", "flags", "cloud-config"], SET_FOR_A_CLOUD),
];

pub fn shape() -> Shape {
    let local = Record::new("a key of the `local` provider").described(
        "egress",
        Shape::Bool,
        "Gives the nodes a route out of this machine. Off by default.",
    );
    let ssh = Record::new("a key of the `ssh` provider")
        .described("user", Shape::Text(&USER), "Who logs in, on the hosts that name nobody. It needs sudo.")
        .described("configFile", Shape::Text(&LOCAL_PATH), "Replaces ~/.ssh/config, as `ssh -F` does.")
        .described(
            "cloud",
            cloud::shapes(Record::new("a cloud")).exclusive(&cloud::NAMES),
            "The cloud that the hosts are on.",
        );
    let providers = Record::new("a provider")
        .described("local", local, "Nodes are systemd containers on this machine.")
        .described("ssh", ssh, "Nodes are existing hosts, reached with your own ssh.");
    Shape::Either(vec![cloud::shapes(providers).exclusive(&ALL).into(), Shape::Text(&PROVIDER)])
}

pub fn read(provider: Option<&Item>, folder: &Path, findings: &mut Findings) -> Provider {
    if let Some(cloud) = provider.and_then(|item| cloud::read(item, "provider", findings)) {
        return Provider::Cloud(cloud);
    }
    match provider.and_then(|item| item.get("ssh").or((item.text() == Some("ssh")).then_some(item))) {
        Some(ssh) => Provider::Ssh(Ssh {
            user: ssh.text_of("user").map(String::from),
            config_file: ssh.text_of("configFile").map(|path| folder.join(path)),
            cloud: ssh.get("cloud").and_then(|item| cloud::read(item, "provider.ssh.cloud", findings)),
        }),
        None => {
            Provider::Local { egress: provider.and_then(|item| item.get("local")?.bool_of("egress")).unwrap_or(false) }
        }
    }
}

pub fn refuse_foreign_keys(provider: &Provider, outside: &Item, groups: &[(&str, Item)], findings: &mut Findings) {
    let by_provider = match provider {
        Provider::Local { .. } => (NOT_LOCAL, NOT_IN_LOCAL_GROUPS),
        Provider::Ssh(_) => (Foreign::default(), NOT_IN_SSH_GROUPS),
        Provider::Cloud(_) => (Foreign::default(), NOT_IN_CLOUD_GROUPS),
    };
    let by_cloud = match provider.cloud() {
        Some(_) => (Foreign::default(), NOT_IN_GROUPS_WITH_A_CLOUD),
        None => (ONLY_WITH_A_CLOUD, IN_GROUPS_ONLY_WITH_A_CLOUD),
    };
    for (at_top, in_groups) in [by_provider, by_cloud] {
        for (item, keys) in groups.iter().map(|(_, group)| (group, in_groups)).chain([(outside, at_top)]) {
            for (path, help) in keys {
                if let Some(found) = item.find(path) {
                    findings.refuse(&path.join("."), &found.at, foreign(provider, help));
                }
            }
        }
    }
}

pub fn foreign(provider: &Provider, help: &str) -> Problem {
    Problem::new("unsupported", format!("is not supported with the `{}` provider", provider.name()), help)
}
