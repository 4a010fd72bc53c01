//! The newest release as it concerns this node, once its signature and digests have been checked.

use std::collections::{BTreeMap, BTreeSet};

use kubeplumb_cluster::State;
use kubeplumb_node::change::Intent;
use kubeplumb_node::state::Applied;
use kubeplumb_node::{programs, proof};
use kubeplumb_protocol::upkeep::Maintenance;
use kubeplumb_protocol::{Bundle, Drift, Gates, Program, ReleaseFormat, Repair, Secrets};

pub struct Goal {
    pub release: u64,
    pub format: ReleaseFormat,
    /// The digests of all the programs that the release names, whether or not this node needs them.
    pub offered: BTreeSet<String>,
    /// A newer kubeplumb comes first, since this one may not understand the release or its bundles.
    pub kubeplumb: Option<Program>,
    pub maintenance: Maintenance,
    /// Whether the machine asked for a reboot, within the window, when the release was read.
    pub is_reboot_due: bool,
    /// `None` where the node has nothing to do.
    pub owed: Option<Owed>,
}

pub struct Owed {
    pub bundle: Bundle,
    pub secrets: Secrets,
    pub repair: Repair,
    pub intent: Intent,
    /// Kubernetes' own, for an upgrade.
    pub programs: BTreeMap<String, Program>,
    pub timeout_seconds: u64,
    pub gates: Gates,
}

impl Goal {
    pub fn needed_programs(&self) -> impl Iterator<Item = &Program> {
        self.kubeplumb.iter().chain(self.owed.iter().flat_map(|owed| owed.programs.values()))
    }

    /// Whether it could be reached now. Finds what would defeat it before anything restarts.
    pub fn state(&self, applied: &Applied, drift: &[Drift], held: bool) -> State {
        match (&self.kubeplumb, &self.owed) {
            (None, None) => State::Current,
            _ if held => State::Held,
            _ if self.needed_programs().any(|program| programs::find(&program.digests).is_none()) => {
                State::Blocked("the release's programs have not reached it; `kubeplumb apply` brings them".into())
            }
            (_, Some(owed)) => owed.state(applied, drift),
            (Some(_), None) => State::Waiting { drain: false },
        }
    }
}

impl Owed {
    fn state(&self, applied: &Applied, drift: &[Drift]) -> State {
        let edits = self.intent.would_lose(drift, &self.repair).into_iter();
        let edits = edits.map(|edit| format!("{}; --overwrite-drift replaces it", edit.message));
        let shadows = proof::shadow::find(&applied.bundle, &self.bundle).into_iter();
        let shadows = shadows.filter(|shadow| self.intent.prove.contains(&shadow.subject)).map(|shadow| shadow.message);
        let lingering =
            if applied.adopted { proof::shadow::lingering(&applied.bundle, &self.bundle) } else { Vec::new() };
        match edits.chain(shadows).chain(lingering).collect::<Vec<_>>().as_slice() {
            [] => State::Waiting { drain: self.intent.drain },
            obstacles => State::Blocked(obstacles.join("; ")),
        }
    }
}
