//! What a spec asks of the cluster, as bundles and the terms of a release.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use kubeplumb_protocol::{BundleRef, Gates, Program, RolloutStrategy, Signer};
use kubeplumb_render::Rendered;
use kubeplumb_syntax::Diagnostic;

pub const VERSION: &str = kubeplumb_protocol::Bundle::VERSION;
pub const ENDPOINT: &str = "controlPlane.endpoint";
pub const PROVIDER: &str = "provider";

#[derive(Debug, thiserror::Error)]
#[error("the spec has {} error(s), so nothing was changed", .0.len())]
pub struct InvalidSpec(pub Vec<Diagnostic>);

impl InvalidSpec {
    pub fn unless_empty(findings: Vec<Diagnostic>) -> Result<(), Self> {
        if findings.is_empty() { Ok(()) } else { Err(Self(findings)) }
    }
}

#[derive(Clone, Default)]
pub struct Desired {
    pub groups: BTreeMap<String, Rendered>,
    pub fixed: BTreeMap<String, String>,
    pub strategy: RolloutStrategy,
    pub gates: Gates,
    /// For the release, in place of the last one's.
    pub programs: BTreeMap<String, Program>,
    /// `None` keeps the present ones.
    pub signers: Option<BTreeSet<Signer>>,
    /// The cloud config names something that the cloud has yet to make.
    pub awaits_cloud: bool,
    /// The API server is to verify kubelets' certificates, but in a later release, since some have none yet.
    pub awaits_kubelets: bool,
    /// For a viewer, who has neither the salt nor the secret files: those hold stand-ins.
    pub lacks_secrets: bool,
}

impl Desired {
    /// The longest that one node's turn may take.
    pub fn turn_seconds(&self) -> u64 {
        self.strategy.timeout_seconds + 2 * self.gates.soak_seconds
    }

    pub fn version(&self) -> &str {
        &self.fixed[VERSION]
    }

    pub(crate) fn references(&self) -> BTreeMap<String, BundleRef> {
        self.groups.iter().map(|(group, rendered)| (group.clone(), rendered.bundle.reference())).collect()
    }
}
