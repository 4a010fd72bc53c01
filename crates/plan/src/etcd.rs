//! Whether the etcd that runs can become the one that the spec leads to.

use anyhow::Result;
use kubeplumb_catalog::support::last_etcd_patch;
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_protocol::{Bundle, etcd_version};
use kubeplumb_spec::{Provider, Spec, etcd_minor_for};
use kubeplumb_syntax::Diagnostic;

use crate::{InvalidSpec, Plan, version};

/// kubeadm joins each member as a learner. Before this patch its promotion is missing from the store that 3.6 reads.
const STORES_PROMOTIONS: (u32, u32) = (5, 20);

impl Plan {
    pub(crate) fn add_etcd_upgrades(&mut self, spec: &Spec) -> Result<(), InvalidSpec> {
        if self.upgrades.is_empty() && self.observed.snapshot.history.rollout.halt.is_none() {
            return Ok(());
        }
        // A node whose etcd turn failed has the new bundle, and the old etcd.
        let (images, bundle) = (&self.observed.etcd_images, &self.desired.groups[CONTROL_PLANE].bundle);
        let owing = images
            .iter()
            .filter(|(node, image)| !self.upgrades.includes(node) && self.keeps(node) && !is_of(bundle, image));
        let owing: Vec<_> = owing.map(|(node, _)| node.clone()).collect();
        self.upgrades.etcd.extend(owing);
        if self.upgrades.is_empty() {
            return Ok(());
        }
        let is_real = !matches!(spec.provider, Provider::Local { .. });
        let wanted = etcd_minor_for(spec.kubernetes.minor, spec.etcd_tag.as_deref(), is_real);
        let runs: Vec<_> = images.values().filter_map(|image| etcd_version(image)).collect();
        match judge(&runs, wanted, is_real) {
            Ok(risk) => self.warnings.extend(risk),
            Err((message, help)) => {
                let at = spec.declared.get(Bundle::ETCD_TAG).unwrap_or(&spec.declared[Bundle::VERSION]);
                return Err(InvalidSpec(vec![Diagnostic::error("version-step", at.clone(), message, help)]));
            }
        }
        Ok(())
    }
}

/// Whether that is the etcd which the bundle asks for. Of kubeadm's own choice, only the minor version is known.
pub fn is_of(bundle: &Bundle, image: &str) -> bool {
    match bundle.etcd_tag() {
        Some(tag) => image.ends_with(&format!(":{tag}")),
        None => etcd_version(image).is_none_or(|(minor, _)| minor >= version::etcd_minor(bundle)),
    }
}

/// `runs` has each member's minor and patch. Returns a risk, or a refusal and what to do instead.
fn judge(runs: &[(u32, u32)], wanted: u32, has_tag: bool) -> Result<Option<String>, (String, String)> {
    if let Some((minor, patch)) = runs.iter().find(|(minor, _)| !(*minor..=minor + 1).contains(&wanted)) {
        let step = if wanted < *minor { "a downgrade" } else { "skipping a minor version" };
        return Err((
            format!("etcd runs 3.{minor}.{patch}, and {step} to 3.{wanted} is not possible"),
            format!("set `images.etcdTag` to a tag of 3.{minor} or 3.{}", minor + 1),
        ));
    }
    let Some(&(minor, patch)) = runs.iter().min().filter(|(minor, _)| *minor < wanted) else { return Ok(None) };
    let Some(asked) = last_etcd_patch(minor).filter(|asked| *asked > patch) else { return Ok(None) };
    let step = format!("etcd goes from 3.{minor}.{patch} to 3.{wanted}");
    let first = format!("first apply a tag of 3.{minor}.{asked} or later as `images.etcdTag`");
    if runs.len() > 1 && (minor, patch) < STORES_PROMOTIONS {
        let help = if has_tag { &first } else { "first apply `controlPlane.count: 1`, and raise it again afterwards" };
        return Err((format!("{step}, which would take the members that joined it for learners"), help.into()));
    }
    Ok(Some(match has_tag {
        true => format!("{step}; its makers ask that you {first}"),
        false => format!("{step}; its makers ask for 3.{minor}.{asked} first"),
    }))
}

#[test]
fn etcd_moves_one_minor_at_a_time_and_best_from_a_late_patch() {
    let judge = |runs, wanted| judge(runs, wanted, true);
    assert_eq!(judge(&[(5, 32), (6, 8)], 6), Ok(None));
    assert_eq!(judge(&[(5, 16), (5, 16)], 5), Ok(None));
    assert!(judge(&[(5, 33), (5, 24)], 6).unwrap().unwrap().contains("from 3.5.24 to 3.6"));
    assert!(judge(&[(5, 16)], 6).unwrap().unwrap().contains("3.5.32"));
    assert!(judge(&[(5, 33), (5, 19)], 6).unwrap_err().0.contains("learners"));
    assert!(judge(&[(6, 8)], 7).unwrap().unwrap().contains("3.6.11"));
    assert!(judge(&[(5, 32), (6, 8)], 5).unwrap_err().0.contains("downgrade"));
    assert!(judge(&[(5, 32)], 7).unwrap_err().0.contains("skipping"));
}
