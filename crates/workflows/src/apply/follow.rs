//! Follows the controller's rollout to its end.

use std::collections::BTreeSet;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use kubeplumb_cluster::names::ROLLOUT;
use kubeplumb_cluster::rollout::{Rollout, Step};
use kubeplumb_cluster::{NodeInfo, State, View, jitter, list_nodes};

use super::rescue;
use crate::api::STARTUP;
use crate::apply::context::Running;
use crate::{Event, Progress};

/// With more nodes than this, only those in trouble are named.
pub const NAMED: usize = 20;
/// Longer than an API server takes to restart. After it, the control plane is asked directly.
const OUTAGE: Duration = Duration::from_secs(15);

pub fn rollout(Running { plan, cluster, api, progress }: Running, release: u64) -> Result<Rollout> {
    let mut last = Rollout::default();
    let mut changed = Instant::now();
    let mut narrator = Narrator { progress, busy: BTreeSet::new(), tenths: 0 };
    let mut view: Option<View> = None;
    if let Ok(rollout) = api.call(Rollout::read)
        && rollout.release == release
        && rollout.settled
        && rollout.halt.is_none()
    {
        return Ok(rollout);
    }
    let (mut nodes, mut heard) = (0, Instant::now());
    loop {
        // The release may be restarting the only API server.
        let seen = api.call(async |client| {
            let mut current = match view.take() {
                Some(mut current) => current.follow(Duration::from_secs(1)).await.map(|()| current)?,
                None => View::list(client, ROLLOUT).await?,
            };
            let rollout = Rollout::in_map(current.map.as_ref());
            if rollout.release == release && rollout.settled {
                // The watch of the Nodes may be behind the other.
                current.nodes = list_nodes(client).await?.into_iter().map(|it| (it.name.clone(), it)).collect();
            }
            anyhow::Ok((rollout, current))
        });
        let failure = match seen {
            Ok((rollout, current)) => {
                ensure!(rollout.release <= release, "release {} has superseded this one", rollout.release);
                if rollout.release == release {
                    narrator.tell(&current, &rollout);
                    let has_waited = rollout == last && changed.elapsed() > STARTUP / 2;
                    if let Some(ended) = end_of(rollout.clone(), &current, has_waited) {
                        return Ok(ended);
                    }
                }
                if rollout.paused_by != last.paused_by {
                    rollout
                        .paused_by
                        .iter()
                        .for_each(|by| progress(Event::Step(&format!("paused by {by}, until `kubeplumb continue`"))));
                }
                heard = Instant::now();
                if rollout != last || rollout.paused_by.is_some() && rollout.release == release && !rollout.settled {
                    (last, changed) = (rollout, Instant::now());
                }
                nodes = current.nodes.len();
                view = Some(current);
                None
            }
            Err(error) => {
                sleep(Duration::from_millis(150));
                if heard.elapsed() > OUTAGE {
                    rescue::ensure_api_may_return(cluster, release, progress)?;
                    heard = Instant::now();
                }
                Some(error)
            }
        };
        let turn = if last.release == release || failure.is_some() { plan.desired.turn_seconds() } else { 0 };
        if changed.elapsed() > STARTUP / 2 + Duration::from_secs(turn) + jitter::exchange(nodes) {
            failure
                .map_or(Ok(()), Err)
                .context("the API has not come back; the rollout goes on without this command")?;
            let cause = last.refusal.as_deref().unwrap_or("see kubeplumb-controller.service on a control-plane node");
            bail!("release {release} is published, and the controller does not move it on: {cause}");
        }
    }
}

/// A node that is overdue may be about to say why.
fn end_of(mut rollout: Rollout, view: &View, has_waited: bool) -> Option<Rollout> {
    let halted = rollout.halt.as_ref().and_then(|halt| view.nodes.get(&halt.node)).filter(|node| !node.is_down());
    match (halted.and_then(|node| node.state_for(rollout.release)), &mut rollout.halt) {
        (Some(State::Failed(reason)), Some(halt)) => halt.reason.clone_from(reason),
        (Some(State::Applying), _) => rollout.settled &= has_waited,
        _ => {}
    }
    rollout.settled.then_some(rollout)
}

struct Narrator<'a> {
    progress: Progress<'a>,
    busy: BTreeSet<String>,
    /// Of the nodes, those that were current when that was last said.
    tenths: usize,
}

impl Narrator<'_> {
    fn tell(&mut self, view: &View, rollout: &Rollout) {
        let all = view.nodes.len();
        let is_overdue = |node: &NodeInfo| {
            let since = rollout.slots.get(&node.name).map(|slot| slot.since);
            since.is_some_and(|since| jiff::Timestamp::now().as_second() - since > 60)
        };
        for node in view.nodes.values() {
            if all <= NAMED || node.is_control_plane() || is_overdue(node) || self.busy.contains(&node.name) {
                self.tell_of(node, rollout);
            }
        }
        let current = view.nodes.values().filter(|it| it.state_for(rollout.release) == Some(&State::Current)).count();
        if all > NAMED && current * 10 / all > self.tenths {
            self.tenths = current * 10 / all;
            (self.progress)(Event::Step(&format!("{current} of {all} nodes are at release {}", rollout.release)));
        }
    }

    /// Says nothing of a node that had nothing to do.
    fn tell_of(&mut self, node: &NodeInfo, rollout: &Rollout) {
        let (name, awaits) = (&node.name, node.report.as_ref().and_then(|report| report.awaits.as_deref()));
        let doing = match (node.state_for(rollout.release), rollout.slots.get(name).map(|slot| &slot.step)) {
            (Some(State::Waiting { .. }), Some(Step::Draining(obstacle))) => &format!("draining: {obstacle}"),
            (Some(State::Waiting { .. }), None) => "waiting for its turn",
            (Some(State::Applying), _) if awaits.is_some() => &format!("waiting for {}", awaits.unwrap_or_default()),
            (Some(State::Waiting { .. } | State::Applying), _) => "applying",
            (Some(state), _) => {
                if self.busy.remove(name) {
                    let outcome = if *state == State::Current { "applied" } else { state.word() };
                    (self.progress)(Event::NodeDone { name, outcome });
                }
                return;
            }
            (None, _) => return,
        };
        self.busy.insert(name.clone());
        (self.progress)(Event::Node { name, doing });
    }
}
