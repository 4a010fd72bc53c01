//! Finds everything that would stop a spec from running on this host.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, ensure};
use ipnet::Ipv4Net;
use kubeplumb_spec::Spec;
use kubeplumb_syntax::Location;

use super::boot::HOST_ID;
use super::cache::{Cache, KEYRING};
use super::disk::{self, GIB};
use super::layout::NODE_NETWORK;
use super::state::{self, Cluster, State};
use super::sysctls::{self, Scope};
use crate::run;

const CACHE_BYTES: u64 = 3 * GIB;

pub fn check(spec: &Spec, state: &State, cache: &Cache) -> Result<()> {
    let cluster = state.load()?;
    let is_root = nix::unistd::geteuid().is_root();
    let mut problems = host(is_root);
    problems.extend(programs(spec, cache));
    problems
        .extend(cache.check_source(spec).err().map(|error| at(spec.declared.get("binaries"), format!("{error:#}"))));
    problems.extend(space(spec, cluster.as_ref(), state, cache)?);
    problems.extend(networks(spec, cluster.as_ref())?);
    if is_root {
        problems.extend(unsettable_sysctls(spec)?);
    }
    ensure!(problems.is_empty(), "the local provider cannot run this spec here:\n- {}", problems.join("\n- "));
    Ok(())
}

fn at(location: Option<&Location>, problem: String) -> String {
    location.map(|location| format!("{location}: ")).unwrap_or_default() + &problem
}

fn host(is_root: bool) -> Vec<String> {
    let checks = [
        (is_root, "its nodes are system containers, which need root: run kubeplumb with sudo"),
        (std::env::consts::ARCH == "x86_64", "its nodes are built only for x86-64 hosts"),
        (Path::new(HOST_ID).exists(), "systemd-nspawn needs /etc/machine-id: run `systemd-machine-id-setup`"),
        (
            Path::new("/dev/loop-control").exists(),
            "each node's disk needs a loop device, and /dev/loop-control is missing: run `modprobe loop`",
        ),
    ];
    checks.into_iter().filter(|(holds, _)| !holds).map(|(_, problem)| problem.to_owned()).collect()
}

fn programs(spec: &Spec, cache: &Cache) -> Option<String> {
    let mut needed = vec![
        ("systemd-nspawn", "systemd-container"),
        ("ip", "iproute2"),
        ("unshare", "util-linux"),
        ("mount", "mount"),
        ("mkfs.ext4", "e2fsprogs"),
    ];
    if !cache.holds_debian() {
        needed.extend([("mmdebstrap", "mmdebstrap"), (KEYRING, "debian-archive-keyring")]);
    }
    if state::wants_egress(spec) {
        needed.push(("slirp4netns", "slirp4netns"));
    }
    let (missing, packages): (Vec<_>, BTreeSet<_>) =
        needed.into_iter().filter(|(program, _)| run::locate(program).is_none()).unzip();
    let packages = Vec::from_iter(packages).join(" ");
    (!missing.is_empty()).then(|| format!("cannot find {}: run `apt-get install {packages}`", missing.join(", ")))
}

fn machine_count(spec: &Spec) -> usize {
    spec.groups.iter().map(|group| group.count as usize).sum()
}

fn space(spec: &Spec, cluster: Option<&Cluster>, state: &State, cache: &Cache) -> Result<Vec<String>> {
    let grows = machine_count(spec) > cluster.map_or(0, |cluster| cluster.members.len());
    let needs = [
        (grows, state.root(), disk::SMALLEST, "new nodes need", "KUBEPLUMB_HOME"),
        (!cache.holds_debian(), cache.root(), CACHE_BYTES, "the first download needs", "KUBEPLUMB_CACHE"),
    ];
    let mut problems = Vec::new();
    for (applies, folder, bytes, who, variable) in needs {
        let free = disk::free_bytes(folder)?;
        if applies && free < bytes {
            problems.push(format!(
                "the disk of {} has {} MiB free, and {who} {} GiB: free some, or set {variable} to a folder on another",
                folder.display(),
                free >> 20,
                bytes / GIB
            ));
        }
    }
    Ok(problems)
}

fn networks(spec: &Spec, cluster: Option<&Cluster>) -> Result<Vec<String>> {
    let nodes: Ipv4Net = NODE_NETWORK.parse()?;
    let present = cluster.filter(|cluster| !cluster.members.is_empty()).map(|cluster| &cluster.settings);
    let mut problems = Vec::new();
    for (key, range, present) in [
        ("network.podCIDR", spec.network.pod_cidr, present.map(|settings| settings.pod_cidr)),
        ("network.serviceCIDR", spec.network.service_cidr, present.map(|settings| settings.service_cidr)),
    ] {
        let mut refuse = |problem| problems.push(at(spec.declared.get(key), problem));
        if range.contains(&nodes) || nodes.contains(&range) {
            refuse(format!("{key} {range} overlaps the nodes' own network, {nodes}: choose another range"));
        }
        if let Some(present) = present.filter(|&present| present != range) {
            refuse(format!("{key} cannot change once a cluster exists: put back {present}, or destroy the cluster"));
        }
    }
    let (count, capacity) = (machine_count(spec), state::capacity(spec.network.pod_cidr));
    if count > capacity {
        let problem = format!(
            "the spec has {count} nodes, and there is room for {capacity}, as each takes a /24 of network.podCIDR \
             and an address in {nodes}: widen the range, or lower a count"
        );
        problems.push(at(spec.declared.get("network.podCIDR"), problem));
    }
    Ok(problems)
}

fn unsettable_sysctls(spec: &Spec) -> Result<BTreeSet<String>> {
    // A set, because one under `defaults` turns up in every group.
    let mut problems = BTreeSet::new();
    for group in &spec.groups {
        for name in group.sysctls.keys() {
            let problem = match sysctls::scope(name)? {
                Scope::Node => continue,
                Scope::Host => format!(
                    "the sysctl {name} is not namespaced in this kernel, so a local node cannot set it: \
                     remove it, and set it on the host yourself if you want that"
                ),
                Scope::Missing => {
                    format!("this kernel has no sysctl {name} to set: check the name, or load the module that has it")
                }
            };
            problems.insert(at(group.origins.get(&format!("sysctls.{name}")).map(|origin| &origin.at), problem));
        }
    }
    Ok(problems)
}
