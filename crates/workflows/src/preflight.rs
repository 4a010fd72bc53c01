//! Whether anything on a machine would stop the spec's version of Kubernetes. It changes nothing.

use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use kubeplumb_catalog::support::{Support, containerd_support};
use kubeplumb_cluster::NodeInfo;
use kubeplumb_infra::{Host, Infra, Layout, allows_cgroup_v1, in_parallel};
use kubeplumb_plan::{Observed, Plan, Snapshot};
use kubeplumb_protocol::paths::{self, PROGRAM};
use kubeplumb_protocol::{Bundle, Component, version};
use kubeplumb_spec::{Provider, Spec};
use kubeplumb_syntax::Location;
use serde::Deserialize;
use serde_json::Value;

const KUBEADM_FLAGS: &str = "/var/lib/kubelet/kubeadm-flags.env";

/// Asks each node that is to be upgraded and whose agent answers. Returns warnings.
pub fn check_upgrades(plan: &Plan, spec: &Spec, infra: &dyn Infra) -> Result<Vec<String>> {
    let Observed { snapshot: Snapshot { nodes, history }, proofs, .. } = &plan.observed;
    let asked = nodes.iter().filter(|it| plan.upgrades.kubernetes.contains(&it.name) && proofs.contains_key(&it.name));
    let checked = in_parallel(asked.collect(), |node| {
        let bundle = node.report.as_ref().and_then(|it| history.bundle_named(&it.bundle).ok()).unwrap_or_default();
        let host = infra.connect(&node.name)?;
        check_files(&host, &bundle, plan.desired.version()).and_then(|()| check_host(spec, &host, node))
    });
    checked.into_iter().filter_map(Result::transpose).collect()
}

/// Fails for a node whose containerd cannot run the spec's version at all.
pub fn containerd_warning(spec: &Spec, host: &Host, group: &str) -> Result<Option<String>> {
    // The planner judges a version that the spec gives.
    if spec.groups.iter().any(|it| it.name == group && it.containerd.version.is_some()) {
        return Ok(None);
    }
    let (node, printed) = (&host.name, String::from_utf8(host.output(&["containerd", "--version"])?)?);
    match containerd_support(spec.kubernetes.minor, printed.split_whitespace().nth(2).unwrap_or_default()) {
        Support::Refused(cause) => bail!("{node}: {cause}"),
        // A local node's is not the operator's to change.
        Support::Untested(cause) if !matches!(spec.provider, Provider::Local { .. }) => {
            Ok(Some(format!("{node}: {cause}")))
        }
        _ => Ok(None),
    }
}

/// What the spec's version asks of the machine itself. Returns a warning, if there is one.
fn check_host(spec: &Spec, host: &Host, NodeInfo { name, group, .. }: &NodeInfo) -> Result<Option<String>> {
    let minor = spec.kubernetes.minor;
    let allows_v1 = Layout::kubelet_fields(spec)["failCgroupV1"] == false
        || spec.groups.iter().any(|declared| declared.name == *group && allows_cgroup_v1(declared));
    ensure!(
        minor < 35 || allows_v1 || host.output(&["stat", "-fc%T", "/sys/fs/cgroup"])?.starts_with(b"cgroup2"),
        "Kubernetes 1.{minor} needs cgroup v2, which {name} lacks, so nothing was changed: \
         boot it with that, or set `kubelet.failCgroupV1: false`"
    );
    containerd_warning(spec, host, group)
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
fn check_files(host: &Host, bundle: &Bundle, wanted: &str) -> Result<()> {
    let is_rewritten = |file: &str| {
        bundle.files.contains_key(file) || Component::CONTROL_PLANE.into_iter().any(|pod| paths::manifest(pod) == file)
    };
    let present = errors(host, bundle.version().unwrap_or(wanted))?;
    let mut obstacles = String::new();
    for Finding { rule, at, message, help, .. } in errors(host, wanted)? {
        // `check_host` judges cgroups, by the spec and not by the files that the node has now.
        if rule == "cgroup-version"
            || is_rewritten(&at.file)
            || present.iter().any(|old| old.rule == rule && old.at == at)
        {
            continue;
        }
        if at.file == KUBEADM_FLAGS && kubeadm_removes(&String::from_utf8_lossy(&host.read_file(&at.file)?), &at) {
            continue;
        }
        obstacles.push_str(&format!("\n  {}:{}: {message}; {help}", at.file, at.line));
    }
    ensure!(
        obstacles.is_empty(),
        "Kubernetes {wanted} would not run on {}, so nothing was changed:{obstacles}",
        host.name
    );
    Ok(())
}

fn errors(host: &Host, version: &str) -> Result<Vec<Finding>> {
    let minor = format!("--kubernetes=1.{}", version::minor(version));
    let argv = [PROGRAM, "doctor", "--output=json", &minor];
    let output = host.command(&argv)?.stdin(Stdio::null()).output()?;
    let mut report: Value = serde_json::from_slice(&output.stdout).with_context(|| {
        format!("doctor did not run on {}: {}", host.name, String::from_utf8_lossy(&output.stderr).trim())
    })?;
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
