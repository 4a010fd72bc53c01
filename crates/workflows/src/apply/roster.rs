//! Adds and removes a plan's machines, in an order that keeps etcd's quorum and a place for each pod.

use anyhow::Result;
use kubeplumb_clouds::InfraStatus;
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_infra::CloudAccount;
use kubeplumb_spec::Spec;

use super::{join, remove};
use crate::cloud::artifacts::Artifacts;
use crate::cloud::{build, workers};
use crate::plan::{Action, MachineChange, Plan, Running};
use crate::{Guard, Progress, Site};

pub struct Roster<'a> {
    pub plan: &'a Plan,
    pub running: &'a Running,
    pub spec: &'a Spec,
    pub site: &'a Site,
    /// `None` unless a cloud makes the machines.
    pub fleet: Option<(&'a CloudAccount, &'a Artifacts)>,
    pub progress: Progress<'a>,
}

impl Roster<'_> {
    /// Before a rollout, which counts Nodes and would not know that etcd is a member short.
    pub fn without_lost(self) -> Result<Self> {
        let lost = self.plan.machines_to(Action::Delete).filter(|machine| self.is_lost(machine));
        for machine in lost {
            let _lock = self.site.lock()?;
            self.remove(machine)?;
        }
        Ok(self)
    }

    pub fn change(&self, is_halted: bool, guard: &Guard) -> Result<()> {
        let &Self { plan, running: Running { api, snapshot, .. }, spec, site, fleet, progress } = self;
        let remove = |machine| guard.check().and_then(|()| self.remove(machine));
        let _lock = site.lock()?;
        let leaving = plan.machines_to(Action::Delete).filter(|machine| !self.is_lost(machine));
        let (first, last): (Vec<_>, Vec<_>) = leaving.partition(|machine| self.is_in_the_way(machine));
        first.into_iter().try_for_each(remove)?;
        guard.check()?;
        if let Some((account, _)) = fleet {
            build::add_control_plane(plan, account, progress)?;
        }
        let have_joined = join::all(plan, spec, site, api, progress)?;
        // A new group's workers could not join, and those that leave would have nowhere to send their pods.
        if is_halted || !have_joined {
            return Ok(());
        }
        if let Some((account, artifacts)) = fleet {
            artifacts.deliver(site, &[], progress)?;
            build::converge(plan, spec, site, account, progress)?;
            workers::assist(plan, spec, site, account, api)?;
            workers::wait(plan, spec, account, api, progress)?;
        }
        last.into_iter().try_for_each(remove)?;
        if let Some((account, artifacts)) = fleet {
            build::converge(plan, spec, site, account, progress)?;
            artifacts.drop_others(&snapshot.history, site, progress)?;
        }
        Ok(())
    }

    fn remove(&self, machine: &MachineChange) -> Result<()> {
        remove::run(machine, self.site, &self.running.api, self.plan.desired.strategy, self.progress)?;
        self.site.share_state(Some(&self.running.api), None)
    }

    fn is_lost(&self, leaving: &MachineChange) -> bool {
        let is_absent = |status: InfraStatus| status.instances.iter().all(|instance| instance.name != leaving.name);
        leaving.group == CONTROL_PLANE && self.fleet.is_some_and(|(account, _)| account.status().is_ok_and(is_absent))
    }

    /// etcd takes no new member while one is down, and a name has one holder.
    fn is_in_the_way(&self, leaving: &MachineChange) -> bool {
        let is_down = || {
            self.running.snapshot.members.iter().any(|member| member.name == leaving.name && member.is_down())
                || self.site.output(&leaving.name, &["true"]).is_err()
        };
        (leaving.group == CONTROL_PLANE && is_down())
            || self.plan.machines_to(Action::Create).any(|joining| joining.name == leaving.name)
    }
}
