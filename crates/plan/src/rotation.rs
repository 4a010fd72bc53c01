//! Takes a rotation from one signed stage to the next, once every node has proved the one before.

use anyhow::{Result, bail, ensure};
use kubeplumb_cluster::NodeInfo;
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_protocol::encryption::Encryption;
use kubeplumb_protocol::rotation::{self, Keys, Rotation, Stage};
use kubeplumb_protocol::{Bundle, Disruption, Probe, Setting};

use crate::desired::references;
use crate::step::RotationStep::*;
use crate::{Desired, Observed, Plan, Snapshot, Step};

/// What `rotate` does next.
#[derive(Debug, PartialEq)]
pub enum Next {
    /// It makes new keys, for a first stage.
    Begin,
    /// It carries out the spec's own plan, since a node has yet to come through the newest release.
    Repeat,
    /// `None` ends the rotation.
    Advance(Option<Rotation>),
}

/// The signed stage, which every plan keeps. A first stage that halted before any node took it is given up.
pub fn present(Snapshot { nodes, history }: &Snapshot) -> Option<Rotation> {
    let newest = history.newest()?;
    let rotation = Rotation::of(&history.bundle(newest.groups.get(CONTROL_PLANE)?).ok()?)?.clone();
    let has_halted = history.rollout.release == newest.sequence && history.rollout.halt.is_some();
    let is_unbegun = || !nodes.iter().any(|node| runs_a_stage(node, history));
    (rotation.stage > Stage::Add || !has_halted || !history.rollout.settled || !is_unbegun()).then_some(rotation)
}

fn runs_a_stage(node: &NodeInfo, history: &kubeplumb_cluster::ReleaseHistory) -> bool {
    let bundle = node.report.as_ref().and_then(|report| history.bundle_named(&report.bundle).ok());
    bundle.is_some_and(|bundle| Rotation::of(&bundle).is_some())
}

impl Desired {
    /// Gives each group the last stage in which it has a part.
    pub fn at_stage(mut self, rotation: Option<&Rotation>) -> Self {
        let Some(rotation @ Rotation { keys, .. }) = rotation else { return self };
        for bundle in self.groups.values_mut().map(|group| &mut group.bundle) {
            let reached = keys.stages().iter().filter(|stage| **stage <= rotation.stage);
            let mut parts = reached.map(|&stage| (stage, keys.readers(stage, bundle.is_control_plane())));
            let Some((stage, readers)) = parts.rfind(|(_, readers)| !readers.is_empty()) else { continue };
            let (declared, probe) = (format!("{keys}: {stage}").into(), Rotation { stage, ..rotation.clone() });
            let probe = Probe::Rotation(probe.into());
            let setting = Setting { declared, probe, file: None, readers, disruption: Disruption::None };
            bundle.settings.insert(rotation::SETTING.into(), setting);
        }
        self
    }

    pub fn rotation(&self) -> Option<&Rotation> {
        Rotation::of(&self.groups.get(CONTROL_PLANE)?.bundle)
    }
}

impl Plan {
    /// For the spec's own plan. A rotation brings no other change with it.
    pub fn next_rotation(&self, keys: Keys) -> Result<Next> {
        let Observed { snapshot: Snapshot { nodes, history }, proofs, .. } = &self.observed;
        let (present, bundles) = (self.desired.rotation(), references(&self.desired.groups));
        if let Some(other) = present.filter(|it| it.keys != keys) {
            bail!("another rotation is under way: finish it with `kubeplumb rotate {}`", other.keys);
        }
        let runs_its_bundle = |node: &NodeInfo| {
            node.report.as_ref().zip(bundles.get(&node.group)).is_some_and(|(it, bundle)| it.bundle == bundle.name())
        };
        let is_applied = history.newest().is_some_and(|newest| {
            (newest.groups == bundles || present.is_none() && nodes.iter().all(runs_its_bundle))
                && *self.signers() == history.trust.signers
                && self.machines.is_empty()
                && self.add_ons.is_empty()
                && self.losses().is_empty()
                && self.desired.later.is_empty()
                && self.agents.by_release.is_empty()
                && self.agents.direct.is_empty()
        });
        ensure!(is_applied, "the cluster is not as the spec says: see `kubeplumb plan`, and apply that first");

        let is_through = |node: &&NodeInfo| {
            runs_its_bundle(node)
                && proofs.get(&node.name).is_some_and(|proof| !proof.held)
                && node.report.as_ref().is_some_and(|report| report.proved)
        };
        let behind = Vec::from_iter(nodes.iter().filter(|node| !is_through(node)).map(|node| &*node.name));
        match present {
            Some(_) if !behind.is_empty() => Ok(Next::Repeat),
            Some(present) => {
                let stage = keys.stages().iter().find(|stage| **stage > present.stage);
                Ok(Next::Advance(stage.map(|&stage| Rotation { stage, ..present.clone() })))
            }
            None if nodes.iter().any(|node| runs_a_stage(node, history)) => Ok(Next::Repeat),
            None => {
                ensure!(
                    behind.is_empty(),
                    "a rotation needs every node, and {} is down, held or not proved: mend it, or remove it",
                    behind.join(", ")
                );
                let Encryption { file, is_complete } = Encryption::of(&self.desired.groups[CONTROL_PLANE].bundle);
                ensure!(
                    keys != Keys::EncryptionKey || is_complete == Some(true),
                    match file.filter(|_| is_complete.is_none()) {
                        Some(file) => format!("the keys in {file} are your own: change them there, and apply"),
                        None => "Secrets are not encrypted: apply `controlPlane.encryptSecrets: true` instead".into(),
                    }
                );
                Ok(Next::Begin)
            }
        }
    }

    /// All that must be done before the next stage is published, so that a run which is cut short repeats it.
    pub(crate) fn rotation_steps(&self) -> Vec<Step> {
        let (from, to) = (present(&self.observed.snapshot), self.desired.rotation());
        let Some(rotation) = to.or(from.as_ref()).filter(|_| from.as_ref() != to) else { return Vec::new() };
        let (stage, is_ca) = (to.map(|it| it.stage), rotation.keys == Keys::Ca);
        if stage == Some(Stage::Add) {
            return vec![Step::Rotate(SendKeys)];
        }
        let steps = [
            (is_ca, Step::Rotate(ShareAuthority)),
            (is_ca && stage.is_none(), Step::Rotate(RevokeJoinTokens)),
            (is_ca && self.observed.cloud.is_some(), Step::EnsureGroups),
            (stage == Some(Stage::Refresh), Step::Rotate(ReissueTokens)),
            (stage == Some(Stage::Remove) && rotation.encryption_key.is_some(), Step::RewriteSecrets),
            (stage == Some(Stage::Remove) && rotation.token_key.is_some(), Step::Rotate(AwaitTokenReload)),
        ];
        steps.into_iter().filter_map(|(is_due, step)| is_due.then_some(step)).collect()
    }

    /// kubeadm gives a new or upgraded node one authority, and a new encryption key follows from the service accounts'.
    pub(crate) fn rotation_obstacle(&self) -> Option<String> {
        let (keys, snapshot) = (self.desired.rotation()?.keys, &self.observed.snapshot);
        let encryption = |bundle: &Bundle| Encryption::of(bundle).file;
        let published = snapshot.history.bundle(snapshot.history.newest()?.groups.get(CONTROL_PLANE)?).ok()?;
        let what = match () {
            () if self.to_join().any(|machine| machine.group == CONTROL_PLANE) => "a new control-plane node",
            () if !self.upgrades.is_empty() => "an upgrade",
            () if encryption(&published) != encryption(&self.desired.groups[CONTROL_PLANE].bundle) => {
                "a change of Secrets' encryption"
            }
            () => return None,
        };
        Some(format!("{what} must wait for the end of the rotation: leave it out, and run `kubeplumb rotate {keys}`"))
    }
}
