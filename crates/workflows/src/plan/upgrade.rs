//! Which nodes get new programs, and whether anything on them would stop the new Kubernetes.

use std::collections::BTreeMap;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use kubeplumb_bundle::paths::{self, PROGRAM};
use kubeplumb_bundle::{Bundle, Component};
use kubeplumb_cluster::Member;
use serde_json::Value;

use super::{Action, Basis, Change, Plan};
use crate::api::Snapshot;
use crate::{Site, version};

/// The nodes that are behind.
#[derive(Default)]
pub struct Upgrades {
    pub kubernetes: Vec<String>,
    pub kubeplumb: Vec<String>,
}

impl Upgrades {
    pub fn is_empty(&self) -> bool {
        self.kubernetes.is_empty() && self.kubeplumb.is_empty()
    }
}

impl Plan {
    pub(super) fn add_upgrades(&mut self, site: &Site) -> Result<()> {
        let Basis::Running(running) = &mut self.basis else { return Ok(()) };
        let Snapshot { members, ledger } = &running.snapshot;
        let wanted = self.desired.version();
        let stays =
            |member: &&Member| self.machines.iter().all(|it| it.action != Action::Delete || it.name != member.name);
        let mut oldest_agent = version::own();
        let mut bundles = BTreeMap::new();
        for member in members.iter().filter(stays) {
            let Some(report) = &member.report else { continue };
            // One that was upgraded by hand still has the old bundle.
            let bundle = bundles
                .entry(&report.bundle)
                .or_insert_with(|| ledger.bundle_named(&report.bundle).unwrap_or_default());
            if bundle.version().unwrap_or(&report.kubernetes) != wanted {
                self.upgrades.kubernetes.push(member.name.clone());
                if !site.is_remote()? && running.proofs.contains_key(&member.name) {
                    check_node(site, &member.name, bundle, wanted)?;
                }
            }
            if version::is_newer(version::own(), &report.kubeplumb) && !site.is_remote()? {
                self.upgrades.kubeplumb.push(member.name.clone());
                if version::is_newer(oldest_agent, &report.kubeplumb) {
                    oldest_agent = &report.kubeplumb;
                }
            }
        }
        if let Some(change) = Change::of_cluster(version::KUBEPLUMB, oldest_agent, version::own()) {
            let restarts = ["kubeplumb-agent", "kubeplumb-controller"].map(String::from).into();
            self.changes.insert(0, Change { restarts, ..change });
        }
        self.publishes |= !self.upgrades.is_empty();
        Ok(())
    }
}

/// What doctor finds only for the new version, in the files that the upgrade does not write anew.
fn check_node(site: &Site, node: &str, bundle: &Bundle, wanted: &str) -> Result<()> {
    let errors = |version: &str| -> Result<Vec<Value>> {
        let minor = format!("--kubernetes=1.{}", version::minor(version));
        let argv = [PROGRAM, "doctor", "--output=json", &minor].map(Into::into);
        let output = site.command(node, &argv)?.stdin(Stdio::null()).output()?;
        let mut report: Value = serde_json::from_slice(&output.stdout).with_context(|| {
            format!("doctor did not run on {node}: {}", String::from_utf8_lossy(&output.stderr).trim())
        })?;
        let findings: Vec<Value> = serde_json::from_value(report["findings"].take())?;
        Ok(findings.into_iter().filter(|finding| finding["severity"] == "error").collect())
    };
    let is_rewritten = |file: &str| {
        bundle.files.contains_key(file) || Component::CONTROL_PLANE.into_iter().any(|pod| paths::manifest(pod) == file)
    };
    let place = |finding: &Value| ["rule", "file", "line"].map(|key| finding[key].clone());
    let present: Vec<_> = errors(bundle.version().unwrap_or(wanted))?.iter().map(place).collect();
    let mut obstacles = String::new();
    for finding in errors(wanted)?.iter().filter(|finding| !present.contains(&place(finding))) {
        let [file, message, help] = ["file", "message", "help"].map(|key| finding[key].as_str().unwrap_or_default());
        let kubeadm_removes_it = file.ends_with("/kubeadm-flags.env") && message.contains("pod-infra-container-image");
        if !is_rewritten(file) && !kubeadm_removes_it {
            obstacles.push_str(&format!("\n  {file}:{}: {message}; {help}", finding["line"]));
        }
    }
    ensure!(obstacles.is_empty(), "Kubernetes {wanted} would not run on {node}, so nothing was changed:{obstacles}");
    Ok(())
}
