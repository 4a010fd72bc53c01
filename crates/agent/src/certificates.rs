//! Keeps a node's certificates from expiring, and repairs them when they have.

use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use jiff::Timestamp;
use kubeplumb_node::certificates::{Age, Expiry};
use kubeplumb_node::disk::Tree;
use kubeplumb_node::kubeadm::Kubeadm;
use kubeplumb_node::live::Live;
use kubeplumb_node::state::{self, Applied};
use kubeplumb_node::{bootstrap, renewal};
use kubeplumb_protocol::Bundle;

use crate::runtime::without_api;

/// Even if the files are unchanged, since a read may have failed.
const READ_EVERY: Duration = Duration::from_mins(10);
/// Each attempt restarts the API server.
const RETRY_AFTER: Duration = Duration::from_hours(1);

#[derive(Default)]
pub struct Upkeep {
    read: Option<Instant>,
    stamps: Vec<Option<SystemTime>>,
    expiry: Expiry,
    age: Option<Age>,
    failure: Option<(Instant, String)>,
}

impl Upkeep {
    /// Does not wait for a turn once that is the greater risk: the API itself may be what has expired.
    pub fn check(&mut self, bundle: &Bundle, live: &mut Live) {
        if !bundle.is_control_plane() {
            return;
        }
        match self.look(bundle) {
            Age::Fresh => self.failure = None,
            Age::Overdue if self.is_due() && !state::is_held(&Tree::node()) => self.renew(bundle, live),
            _ => {}
        }
    }

    pub fn renew(&mut self, bundle: &Bundle, live: &mut Live) {
        tracing::info!("renewing certificates");
        let renewed = bootstrap::lock().and_then(|_lock| renewal::renew_control_plane(bundle, live));
        match &renewed {
            Ok(()) => tracing::info!("the new certificates are served"),
            Err(error) => tracing::error!("the certificates were not renewed: {error:#}"),
        }
        self.failure = renewed.err().map(|error| (Instant::now(), format!("{error:#}")));
        self.look(bundle);
    }

    fn look(&mut self, bundle: &Bundle) -> Age {
        let stamps = Expiry::stamps(&Tree::node());
        if stamps != self.stamps || self.read.is_none_or(|when| when.elapsed() > READ_EVERY) {
            self.read = Some(Instant::now());
            (self.stamps, self.expiry) = (stamps, Expiry::of_control_plane(&Tree::node()));
        }
        *self.age.insert(self.expiry.age(bundle))
    }

    pub fn is_due(&self) -> bool {
        self.age > Some(Age::Fresh) && self.failure.as_ref().is_none_or(|(when, _)| when.elapsed() > RETRY_AFTER)
    }

    pub fn first_expiry(&self) -> Option<Timestamp> {
        self.expiry.leaves.into_iter().chain(self.expiry.authorities).min()
    }

    pub fn failure(&self) -> Option<String> {
        self.failure.as_ref().map(|(_, cause)| cause.clone())
    }
}

pub fn renew() -> Result<()> {
    let applied: Applied = state::load(&Tree::node())?;
    without_api(state::load(&Tree::node())?, |live| renewal::renew_control_plane(&applied.bundle, live))
}

pub fn issue(node: &str) -> Result<String> {
    let disk = Tree::node();
    Kubeadm::new(&state::load(&disk)?).kubelet_kubeconfig(&state::load::<Applied>(&disk)?.bundle, node)
}
