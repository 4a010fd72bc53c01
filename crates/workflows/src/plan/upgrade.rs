//! Which nodes get a new Kubernetes or etcd, and whether anything on them would stop that.

use std::collections::BTreeMap;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use kubeplumb_cluster::NodeInfo;
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_infra::{Layout, allows_cgroup_v1, in_parallel};
use kubeplumb_protocol::paths::{self, PROGRAM};
use kubeplumb_protocol::{Bundle, Component};
use kubeplumb_spec::Spec;
use kubeplumb_syntax::Location;
use serde::Deserialize;
use serde_json::Value;

use super::{Basis, Plan};
use crate::api::Snapshot;
use crate::{Site, version};

const KUBEADM_FLAGS: &str = "/var/lib/kubelet/kubeadm-flags.env";

/// The nodes that are behind.
#[derive(Default)]
pub struct Upgrades {
    pub kubernetes: Vec<String>,
    /// Those that get only another etcd.
    pub etcd: Vec<String>,
}

impl Upgrades {
    pub fn is_empty(&self) -> bool {
        self.kubernetes.is_empty() && self.etcd.is_empty()
    }
}

impl Plan {
    pub(super) fn add_upgrades(&mut self, spec: &Spec, site: &Site) -> Result<()> {
        let Basis::Running(running) = &self.basis else { return Ok(()) };
        let Snapshot { members, history } = &running.snapshot;
        let (wanted, etcd_tag) = (self.desired.version(), self.desired.groups[CONTROL_PLANE].bundle.etcd_tag());
        let (mut bundles, mut upgrades, mut reachable) = (BTreeMap::new(), Upgrades::default(), Vec::new());
        for report in members.iter().flat_map(|member| &member.report) {
            bundles.entry(&report.bundle).or_insert_with(|| history.bundle_named(&report.bundle).unwrap_or_default());
        }
        for member in members.iter().filter(|member| self.keeps(&member.name)) {
            let Some(report) = &member.report else { continue };
            // One that was upgraded by hand still has the old bundle.
            let bundle = &bundles[&report.bundle];
            if bundle.version().unwrap_or(&report.kubernetes) != wanted {
                upgrades.kubernetes.push(member.name.clone());
                reachable.extend(running.proofs.contains_key(&member.name).then_some((member, bundle)));
            } else if bundle.is_control_plane() && bundle.etcd_tag() != etcd_tag {
                upgrades.etcd.push(member.name.clone());
            }
        }
        if !reachable.is_empty() && !site.is_remote()? && !self.desired.lacks_secrets {
            let checked = in_parallel(reachable, |(member, bundle)| {
                check_files(site, &member.name, bundle, wanted).and_then(|()| check_host(spec, site, member))
            });
            self.warnings.extend(checked.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten());
        }
        self.publishes |= !upgrades.is_empty();
        self.upgrades = upgrades;
        Ok(())
    }
}

/// What the spec's version asks of the machine itself. Returns a warning, if there is one.
fn check_host(spec: &Spec, site: &Site, NodeInfo { name, group, .. }: &NodeInfo) -> Result<Option<String>> {
    let minor = spec.kubernetes.minor;
    let allows_v1 = Layout::kubelet_fields(spec)["failCgroupV1"] == false
        || spec.groups.iter().any(|declared| declared.name == *group && allows_cgroup_v1(declared));
    ensure!(
        minor < 35 || allows_v1 || site.output(name, &["stat", "-fc%T", "/sys/fs/cgroup"])?.starts_with(b"cgroup2"),
        "Kubernetes 1.{minor} needs cgroup v2, which {name} lacks, so nothing was changed: \
         boot it with that, or set `kubelet.failCgroupV1: false`"
    );
    version::containerd_warning(spec, site, name)
}

/// Of doctor's JSON.
#[derive(Deserialize)]
struct Finding {
    rule: String,
    severity: String,
    #[serde(flatten)]
    at: Location,
    message: String,
    help: String,
}

/// What doctor finds only for the new version, in the files that the upgrade does not write anew.
fn check_files(site: &Site, node: &str, bundle: &Bundle, wanted: &str) -> Result<()> {
    let is_rewritten = |file: &str| {
        bundle.files.contains_key(file) || Component::CONTROL_PLANE.into_iter().any(|pod| paths::manifest(pod) == file)
    };
    let present = errors(site, node, bundle.version().unwrap_or(wanted))?;
    let mut obstacles = String::new();
    for Finding { rule, at, message, help, .. } in errors(site, node, wanted)? {
        // `check_host` judges cgroups, by the spec and not by the files that the node has now.
        if rule == "cgroup-version"
            || is_rewritten(&at.file)
            || present.iter().any(|old| old.rule == rule && old.at == at)
        {
            continue;
        }
        if at.file == KUBEADM_FLAGS && kubeadm_removes(&String::from_utf8_lossy(&site.read_file(node, &at.file)?), &at)
        {
            continue;
        }
        obstacles.push_str(&format!("\n  {}:{}: {message}; {help}", at.file, at.line));
    }
    ensure!(obstacles.is_empty(), "Kubernetes {wanted} would not run on {node}, so nothing was changed:{obstacles}");
    Ok(())
}

fn errors(site: &Site, node: &str, version: &str) -> Result<Vec<Finding>> {
    let minor = format!("--kubernetes=1.{}", version::minor(version));
    let argv = [PROGRAM, "doctor", "--output=json", &minor].map(Into::into);
    let output = site.command(node, &argv)?.stdin(Stdio::null()).output()?;
    let mut report: Value = serde_json::from_slice(&output.stdout)
        .with_context(|| format!("doctor did not run on {node}: {}", String::from_utf8_lossy(&output.stderr).trim()))?;
    let findings: Vec<Finding> = serde_json::from_value(report["findings"].take())?;
    Ok(findings.into_iter().filter(|finding| finding.severity == "error").collect())
}

/// Whether `at` points to the one flag that kubeadm takes out of its own file as it upgrades.
fn kubeadm_removes(file: &str, at: &Location) -> bool {
    let line = file.lines().nth(at.line.saturating_sub(1)).unwrap_or_default();
    let word: String = line.chars().skip(at.column.saturating_sub(1)).collect();
    word.starts_with("--pod-infra-container-image=")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kubeadm_removes_one_flag_and_not_its_neighbours() {
        let file = "KUBELET_KUBEADM_ARGS=\"--node-ip=1.2.3.4 --pod-infra-container-image=x/pause:3 --nope=1\"\n";
        let at = |column| Location { column, ..Location::line(KUBEADM_FLAGS, 1) };
        assert_eq!([23, 41, 79].map(|column| kubeadm_removes(file, &at(column))), [false, true, false]);
    }
}
