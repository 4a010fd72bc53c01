use std::path::Path;

use crate::findings::{Findings, Problem};
use crate::formats::{Format, LOCAL_PATH};
use crate::shape::{Record, Shape, not_a_choice};
use crate::ssh_address::is_user;
use crate::tree::Item;
use crate::{Provider, Ssh};

const BUILT: [&str; 2] = ["local", "ssh"];
const NOT_BUILT: [&str; 3] = ["openstack", "aws", "gce"];

const PROVIDER: Format = Format::new("`local` or `ssh`", "local", |_| true).vetted(|name| match name {
    _ if BUILT.contains(&name) => None,
    _ if NOT_BUILT.contains(&name) => Some(not_built()),
    _ => Some(not_a_choice(name, &BUILT)),
});
const USER: Format = Format::new("a login name", "admin", is_user);

/// Keys that a provider has no use for, with what to do instead.
type Foreign = &'static [(&'static [&'static str], &'static str)];

const OWN_IMAGES: &str = "remove it: local nodes come with Kubernetes' own images";
const NOT_LOCAL: Foreign = &[(&["images", "repository"], OWN_IMAGES), (&["images", "etcdTag"], OWN_IMAGES)];
const NOT_IN_LOCAL_GROUPS: Foreign = &[
    (&["endpoint"], "remove it: a local cluster's API is on a loopback port"),
    (&["hosts"], "give the group a `count`, or use `provider: ssh`"),
    (&["machine"], "remove it: local nodes are containers on this machine"),
    (
        &["emptyDirQuota"],
        "remove it: local nodes have no filesystem of their own with project quotas. \
         `ssh` hosts get one from `machine.dataVolume`",
    ),
];
const NOT_IN_SSH_GROUPS: Foreign = &[(&["count"], "list the group's `hosts`")];

fn not_built() -> Problem {
    Problem::unsupported("use `local`, or make the machines yourself and use `ssh`")
}

pub fn shape() -> Shape {
    let local = Record::new("a key of the `local` provider").described(
        "egress",
        Shape::Bool,
        "Gives the nodes a route out of this machine. Off by default.",
    );
    let ssh = Record::new("a key of the `ssh` provider")
        .described("user", Shape::Text(&USER), "Who logs in, on the hosts that name nobody. It needs sudo.")
        .described("configFile", Shape::Text(&LOCAL_PATH), "Replaces ~/.ssh/config, as `ssh -F` does.")
        .refused(&["cloud"], &Problem::unsupported("remove it, and install the cloud's controller manager yourself"));
    let providers = Record::new("a provider")
        .described("local", local, "Nodes are systemd containers on this machine.")
        .described("ssh", ssh, "Nodes are existing hosts, reached with your own ssh.")
        .refused(&NOT_BUILT, &not_built())
        .exclusive(&BUILT);
    Shape::Either(vec![providers.into(), Shape::Text(&PROVIDER)])
}

pub fn read(provider: Option<&Item>, folder: &Path) -> Provider {
    match provider.and_then(|item| item.get("ssh").or((item.text() == Some("ssh")).then_some(item))) {
        Some(ssh) => Provider::Ssh(Ssh {
            user: ssh.text_of("user").map(String::from),
            config_file: ssh.text_of("configFile").map(|path| folder.join(path)),
        }),
        None => {
            Provider::Local { egress: provider.and_then(|item| item.get("local")?.bool_of("egress")).unwrap_or(false) }
        }
    }
}

pub fn refuse_foreign_keys(provider: &Provider, outside: &Item, groups: &[(&str, Item)], findings: &mut Findings) {
    let (at_top, in_groups) = match provider {
        Provider::Local { .. } => (NOT_LOCAL, NOT_IN_LOCAL_GROUPS),
        Provider::Ssh(_) => (Foreign::default(), NOT_IN_SSH_GROUPS),
    };
    for (item, keys) in groups.iter().map(|(_, group)| (group, in_groups)).chain([(outside, at_top)]) {
        for (path, help) in keys {
            if let Some(found) = item.find(path) {
                findings.refuse(&path.join("."), &found.at, foreign(provider, help));
            }
        }
    }
}

pub fn foreign(provider: &Provider, help: &str) -> Problem {
    Problem::new("unsupported", format!("is not supported with the `{}` provider", provider.name()), help)
}
