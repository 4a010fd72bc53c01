//! Drains a node, then takes it out of the cluster.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use kubeplumb_cluster::backoff::retry;
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_cluster::rollout::Rollout;
use kubeplumb_cluster::{NodeInfo, drain, list_nodes, registration};
use kubeplumb_infra::CloudAccount;
use kubeplumb_plan::Action;
use kubeplumb_protocol::RolloutStrategy;
use kubeplumb_protocol::request::RemoveEtcdMember;
use kubeplumb_spec::Spec;

use crate::api::Api;
use crate::apply::context::Running;
use crate::progress::on_reachable;
use crate::{Event, Progress};

impl Running<'_> {
    pub fn retire(&self, name: &str) -> Result<()> {
        let &Self { plan, cluster, api, progress } = self;
        let nodes = api.retry(list_nodes)?;
        let others = || nodes.iter().filter(|node| node.is_control_plane() && node.name != name);
        let node = nodes.iter().find(|node| node.name == name);
        if node.is_some_and(|node| node.is_control_plane() && node.report.is_some()) {
            let (up, down): (Vec<_>, Vec<_>) = others().partition(|node| !node.is_down());
            ensure!(up.len() > down.len(), "{name} stays: without it too few control-plane nodes would be up");
        }
        if let Some(node) = node {
            empty(node, api, plan.desired.strategy, progress)?;
        }
        // Once it has left etcd, its API server takes requests and never answers them.
        api.retry(async |client| registration::forget(client, name).await)?;
        if plan.machines_to(Action::Delete).all(|it| it.name != name || it.group != CONTROL_PLANE) {
            return Ok(());
        }
        let listed = cluster.machines()?.into_iter().find(|found| found.name == name).map(|it| it.address);
        // A cloud no longer lists a machine that it has lost.
        let mut in_etcd = cluster.infra.account().map(CloudAccount::control_plane).transpose()?.unwrap_or_default();
        let known = listed.or(in_etcd.remove(name)).map(IpAddr::from);
        let Some(address) = known.or_else(|| node?.address.as_ref()?.parse().ok()) else { return Ok(()) };
        progress(Event::Node { name, doing: "leaving etcd" });
        // Another member does it, so that it also works for a node that is dead or half joined.
        let other = cluster.healthy_control_plane(others())?;
        // etcd refuses for some seconds after any member has come or gone.
        retry(Duration::from_secs(60), || other.call(&RemoveEtcdMember { name: name.into(), address }))
    }

    /// Why the outdated machines that were to leave must stay, if they must.
    pub fn unproved_successors(
        &self,
        spec: &Spec,
        started: BTreeSet<String>,
        mut rollout: Rollout,
    ) -> Result<Vec<String>> {
        let (verification, problems) = super::wait::for_proof(*self, Some(spec), started, &mut rollout, false)?;
        let troubled = problems.iter().filter_map(|problem| Some(problem.split_once(": ")?.0));
        let mut unproved = verification.failing_nodes();
        unproved.extend(troubled);
        unproved.retain(|node| self.plan.keeps(node));
        let names = Vec::from_iter(unproved).join(", ");
        Ok(Vec::from_iter(
            (!names.is_empty()).then(|| format!("no outdated machine leaves while {names} is not proved")),
        ))
    }

    pub fn delete_machine(&self, name: &str) -> Result<()> {
        (self.progress)(Event::Node { name, doing: "deleting" });
        on_reachable([name], self.progress, |name| self.cluster.infra.delete(name))?;
        if self.cluster.cloud().is_some() {
            self.cluster.reach_api()?;
        }
        // Its kubelet may have registered again meanwhile.
        self.api.retry(async |client| registration::forget(client, name).await)?;
        (self.progress)(Event::NodeDone { name, outcome: "deleted" });
        self.cluster.share_state(Some(self.api), None)
    }

    pub fn uncordon(&self, name: &str) -> Result<()> {
        (self.progress)(Event::Step(&format!("uncordoning {name}, whose removal was given up")));
        let mut nodes = self.plan.observed.snapshot.nodes.iter().filter(|node| node.name == name);
        nodes.try_for_each(|node| self.api.call(async |client| drain::set_leaving(client, node, false).await))
    }
}

fn empty(node: &NodeInfo, api: &Api, strategy: RolloutStrategy, progress: Progress) -> Result<()> {
    let name = &node.name;
    api.retry(async |client| drain::set_leaving(client, node, true).await)?;
    let deadline = Instant::now() + Duration::from_secs(strategy.timeout_seconds);
    let drain = || loop {
        // It may have died too lately for the cluster to have noticed.
        let Some(node) = api.retry(list_nodes)?.into_iter().find(|node| node.name == *name) else { return Ok(()) };
        let Some(obstacle) = api.retry(async |client| drain::evict(client, &node).await)? else { return Ok(()) };
        ensure!(Instant::now() < deadline, obstacle);
        progress(Event::Node { name, doing: &format!("draining: {obstacle}") });
        std::thread::sleep(Duration::from_secs(1));
    };
    if let Err(obstacle) = drain() {
        api.retry(async |client| drain::set_leaving(client, node, false).await)?;
        bail!("{name} was not drained within {} s, so it stays: {obstacle:#}", strategy.timeout_seconds);
    }
    Ok(())
}
