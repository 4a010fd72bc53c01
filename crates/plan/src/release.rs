//! The releases that carry a plan out.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use kubeplumb_cluster::NodeInfo;
use kubeplumb_protocol::version::is_newer;
use kubeplumb_protocol::{Gates, Program, Release, ReleaseFormat, SignerChange, SigningKey};

use crate::desired::references;
use crate::{Plan, Snapshot};

const FIRST_TO_READ_ENVELOPES: &str = "0.3.0";

impl Plan {
    /// `now` is the cluster after the agents' release, if there was one.
    pub fn spec_release(
        &self,
        name: &str,
        now: &Snapshot,
        (author, time): (String, Timestamp),
        key: &SigningKey,
    ) -> Result<Release> {
        let (trust, newest, sequence) = (&now.history.trust, now.history.newest(), self.last_release());
        let Release { mut signer_changes, mut programs, .. } = newest.cloned().unwrap_or_default();
        if let Some(signers) = self.desired.signers.clone().filter(|signers| *signers != trust.signers) {
            signer_changes.push(SignerChange::new(&trust.cluster, sequence, signers, key)?);
        }
        programs.extend(self.desired.programs.clone());
        // A newer kubeplumb is offered only by its own apply, so that a broken one holds nothing up.
        programs.remove(Release::AGENT);
        Ok(Release {
            cluster: trust.cluster.clone(),
            name: newest.map_or(name, |release| &release.name).to_owned(),
            sequence,
            author,
            time,
            summary: self.summary.clone(),
            fixed: self.desired.fixed.clone(),
            groups: references(&self.desired.groups),
            add_ons: references(&self.desired.add_ons),
            amendments: self.desired.amendments.clone(),
            upkeep: self.desired.upkeep.clone(),
            strategy: self.desired.strategy,
            gates: self.desired.gates.clone(),
            repairs: self.repairs_and_reboots(),
            programs,
            signer_changes,
            earlier: Vec::new(),
            format: release_format(now),
        })
    }

    /// The newest release again, with nothing new in it but the agent.
    pub fn agents_release(&self, agent: Program, (author, time): (String, Timestamp)) -> Release {
        let mut release = self.observed.snapshot.history.newest().cloned().unwrap_or_default();
        let (summary, format) = (format!("kubeplumb {}", agent.version), release_format(&self.observed.snapshot));
        release.programs.insert(Release::AGENT.into(), agent);
        // A check that the spec is about to drop must not halt this, and 0.2.0 refuses a release that has any gate.
        let gates = if format == ReleaseFormat::Plain { Gates::default() } else { self.desired.gates.clone() };
        Release {
            sequence: self.release + 1,
            author,
            time,
            summary,
            repairs: BTreeMap::new(),
            gates,
            format,
            ..release
        }
    }
}

pub fn reads_envelopes(node: &NodeInfo) -> bool {
    node.report.as_ref().is_none_or(|report| !is_newer(FIRST_TO_READ_ENVELOPES, &report.kubeplumb))
}

/// The newest that the control plane and each worker that is up can read. It never goes back.
pub fn release_format(Snapshot { nodes, history }: &Snapshot) -> ReleaseFormat {
    let mut readers = nodes.iter().filter(|node| node.is_control_plane() || !node.is_down());
    match readers.all(reads_envelopes) {
        true => ReleaseFormat::Enveloped,
        false => history.newest().map_or(ReleaseFormat::Plain, |release| release.format),
    }
}
