//! What a spec asks of the cluster, as bundles and the terms of a release.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use kubeplumb_protocol::Amendments;
use kubeplumb_protocol::upkeep::Upkeep;
use kubeplumb_protocol::{BundleRef, Gates, Program, RolloutStrategy, Signer};
use kubeplumb_render::Rendered;
use kubeplumb_syntax::Diagnostic;

pub const VERSION: &str = kubeplumb_protocol::Bundle::VERSION;
pub const ENDPOINT: &str = kubeplumb_protocol::endpoint::SETTING;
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
    /// Each as `AddOn::pack` makes it.
    pub add_ons: BTreeMap<String, Rendered>,
    pub fixed: BTreeMap<String, String>,
    pub strategy: RolloutStrategy,
    pub gates: Gates,
    pub amendments: Amendments,
    /// The planner fills it in.
    pub upkeep: Upkeep,
    /// By node, the ID of the boot to leave.
    pub reboots: BTreeMap<String, String>,
    /// For the release, in place of the last one's.
    pub programs: BTreeMap<String, Program>,
    /// `None` keeps the present ones.
    pub signers: Option<BTreeSet<Signer>>,
    /// The cloud config names something that the cloud has yet to make.
    pub awaits_cloud: bool,
    /// What the spec asks and only later releases can bring, a sentence each.
    pub later: Vec<&'static str>,
    /// The release declares of every Secret what holds only once it is written again.
    pub rewrites_secrets: bool,
    /// For a rotation's first stage: the file whose digest the bundles have.
    pub new_keys: Option<kubeplumb_protocol::SecretValue>,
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
}

pub(crate) fn references(bundles: &BTreeMap<String, Rendered>) -> BTreeMap<String, BundleRef> {
    bundles.iter().map(|(name, rendered)| (name.clone(), rendered.bundle.reference())).collect()
}
