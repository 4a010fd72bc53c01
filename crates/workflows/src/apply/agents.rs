//! Replaces kubeplumb on the nodes, ahead of anything that only the new one can read.

use std::collections::BTreeSet;
use std::sync::Mutex;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use kubeplumb_cluster::backoff::retry;
use kubeplumb_cluster::{NodeInfo, State, list_nodes};
use kubeplumb_infra::Host;
use kubeplumb_plan::Snapshot;
use kubeplumb_protocol::request::{ReplaceAgent, Store};
use kubeplumb_protocol::{Program, SigningKey, version};

use crate::Event;
use crate::api::STARTUP;
use crate::apply::context::Running;
use crate::operator::author;
use crate::progress::on_reachable;

impl Running<'_> {
    /// Returns the release's number.
    pub fn publish_agents(&self, names: &[String], key: &SigningKey) -> Result<u64> {
        let (Snapshot { nodes, history }, digests) = (&self.plan.observed.snapshot, Mutex::new(BTreeSet::new()));
        on_reachable(names, self.progress, |name| {
            (self.progress)(Event::Node { name, doing: "receiving kubeplumb" });
            let digest = stage(&self.cluster.infra.connect(name)?)?;
            digests.lock().expect("noting a digest cannot panic").insert(digest);
            Ok(())
        })?;
        let agent = Program { version: version::own().into(), digests: digests.into_inner()? };
        let release = self.plan.agents_release(agent, (author()?, Timestamp::now()));
        let sequence = release.sequence;
        (self.progress)(Event::Step(&format!("publishing release {sequence}, which has only the new kubeplumb")));
        self.api.call(async |client| history.publish(client, release, key, nodes).await).map(|_| sequence)
    }

    /// For those that take no turn. Each still goes back by itself if the new program does not work.
    pub fn replace_agents(&self, names: &[String]) -> Result<()> {
        let is_free = |node: &&NodeInfo| names.contains(&node.name) && node.report.as_ref().is_none_or(|it| !it.held);
        on_reachable(
            self.plan.observed.snapshot.nodes.iter().filter(is_free),
            self.progress,
            |NodeInfo { name, .. }| {
                (self.progress)(Event::Node { name, doing: "replacing kubeplumb" });
                let host = self.cluster.infra.connect(name)?;
                host.call(&ReplaceAgent(stage(&host)?))?;
                // One that fails is named with the proof.
                let _ = retry(STARTUP / 3, || {
                    let node = self.api.call(list_nodes)?.into_iter().find(|node| node.name == *name);
                    let report = node.and_then(|node| node.report).unwrap_or_default();
                    ensure!(report.kubeplumb == version::own() && report.state != State::Applying);
                    Ok(())
                });
                Ok(())
            },
        )
    }

    /// A line for each node that was to get this kubeplumb, and has not.
    pub fn agents_left_behind(&self) -> Result<Vec<String>> {
        let planned: BTreeSet<_> = self.plan.agents.by_release.iter().chain(&self.plan.agents.direct).collect();
        let nodes = if planned.is_empty() { Vec::new() } else { self.api.retry(list_nodes)? };
        let line = |NodeInfo { name, report, .. }| {
            let runs = report.filter(|report| planned.contains(&name) && report.kubeplumb != version::own())?.kubeplumb;
            Some(format!("{name}: it still runs kubeplumb {runs}; apply again once it is up, in reach and not held"))
        };
        Ok(nodes.into_iter().filter_map(line).collect())
    }
}

/// Returns the program's digest.
fn stage(host: &Host) -> Result<String> {
    let (program, _) = host.program()?;
    host.upload(Store::Staged, std::slice::from_ref(&program), &|| ()).map(|()| program.digest)
}
