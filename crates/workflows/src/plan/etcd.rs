//! Whether the etcd that runs can become the one that the spec leads to.

use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kubeplumb_bundle::{Bundle, etcd_version};
use kubeplumb_spec::{Provider, Spec, etcd_minor_for};
use kubeplumb_syntax::Diagnostic;

use super::{Basis, Plan};
use crate::desired::InvalidSpec;

/// Each minor version, with the patch that etcd asks for before the next minor.
const LAST_STOPS: [(u32, u32); 2] = [(5, 32), (6, 11)];

impl Plan {
    pub(super) fn check_etcd(&mut self, spec: &Spec) -> Result<()> {
        let Basis::Running(running) = &self.basis else { return Ok(()) };
        if self.upgrades.is_empty() {
            return Ok(());
        }
        let members = ListParams::default().labels("component=etcd,tier=control-plane");
        let pods = running
            .api
            .call(async |it| kube::Api::<Pod>::namespaced(it.clone(), "kube-system").list(&members).await)?;
        let images = pods.into_iter().filter_map(|pod| pod.spec?.containers.into_iter().next()?.image);
        let is_real = !matches!(spec.provider, Provider::Local { .. });
        let wanted = etcd_minor_for(spec.kubernetes.minor, spec.etcd_tag.as_deref(), is_real);
        let runs: Vec<_> = images.filter_map(|image| etcd_version(&image)).collect();
        match judge(&runs, wanted) {
            Ok(None) => {}
            Ok(Some(risk)) if is_real => {
                self.warnings.push(format!("{risk}: first apply such a tag as `images.etcdTag`"))
            }
            Ok(Some(risk)) => self.warnings.push(risk),
            Err((message, help)) => {
                let at = spec.declared.get(Bundle::ETCD_TAG).unwrap_or(&spec.declared[Bundle::VERSION]);
                bail!(InvalidSpec(vec![Diagnostic::error("version-step", at.clone(), message, help)]))
            }
        }
        Ok(())
    }
}

/// `runs` has each member's minor and patch. Returns a risk, or a refusal and what to do instead.
fn judge(runs: &[(u32, u32)], wanted: u32) -> Result<Option<String>, (String, String)> {
    if let Some((minor, patch)) = runs.iter().find(|(minor, _)| !(*minor..=minor + 1).contains(&wanted)) {
        let step = if wanted < *minor { "a downgrade" } else { "skipping a minor version" };
        return Err((
            format!("etcd runs 3.{minor}.{patch}, and {step} to 3.{wanted} is not possible"),
            format!("set `images.etcdTag` to a tag of 3.{minor} or 3.{}", minor + 1),
        ));
    }
    Ok(runs.iter().min().filter(|(minor, _)| *minor < wanted).and_then(|&(minor, patch)| {
        let (_, asked) = LAST_STOPS.into_iter().find(|stop| stop.0 == minor && stop.1 > patch)?;
        Some(format!(
            "etcd goes from 3.{minor}.{patch} to 3.{wanted}, and its makers ask for 3.{minor}.{asked} or later first"
        ))
    }))
}

#[test]
fn etcd_moves_one_minor_at_a_time_and_best_from_a_late_patch() {
    assert_eq!(judge(&[(5, 32), (6, 8)], 6), Ok(None));
    assert_eq!(judge(&[(5, 16)], 5), Ok(None));
    assert!(judge(&[(5, 33), (5, 24)], 6).unwrap().unwrap().contains("from 3.5.24 to 3.6"));
    assert!(judge(&[(6, 8)], 7).unwrap().unwrap().contains("3.6.11"));
    assert!(judge(&[(5, 32), (6, 8)], 5).unwrap_err().0.contains("downgrade"));
    assert!(judge(&[(5, 32)], 7).unwrap_err().0.contains("skipping"));
}
