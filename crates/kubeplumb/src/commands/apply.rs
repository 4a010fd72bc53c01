use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use kubeplumb_plan::{Action, MachineChange, Plan};
use kubeplumb_spec::Spec;
use kubeplumb_workflows::adoption::{Adoption, Refused};
use kubeplumb_workflows::apply::{Approved, Rescue};
use kubeplumb_workflows::observe::{self, Proposal};
use kubeplumb_workflows::saved_plan::SavedPlan;
use kubeplumb_workflows::{ClusterHandle, restart};

use super::{Consent, Exit};
use crate::context::{Context, Format};
use crate::output;
use crate::output::progress::{Display, waiting};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    permissions: Permissions,
    #[command(flatten)]
    expected: Expected,
    /// Take over a kubeadm cluster that kubeplumb did not build
    #[arg(long)]
    adopt: bool,
    /// Run what `plan --out` saved, without asking; refuse if the cluster or the spec has changed since
    #[arg(long, value_name = "FILE", conflicts_with = "adopt")]
    plan: Option<PathBuf>,
}

/// What is asked of every command that carries out a spec.
#[derive(clap::Args)]
pub struct Permissions {
    #[command(flatten)]
    pub flags: ConsentFlags,
    /// Allow nodes, their machines, and add-ons' objects that may hold data to be removed, and outdated machines replaced
    #[arg(long)]
    pub allow_delete: bool,
}

/// What is asked of every command that publishes a release.
#[derive(clap::Args)]
pub struct ConsentFlags {
    #[command(flatten)]
    pub consent: Consent,
    /// Allow hand edits on nodes to be replaced; a copy of each edited file is kept on its node
    #[arg(long)]
    overwrite_drift: bool,
}

#[derive(Default, clap::Args)]
pub struct Expected {
    /// Refuse unless the cluster is at this release; 0 for one that is not kubeplumb's yet
    #[arg(long, value_name = "N")]
    expect_release: Option<u64>,
}

impl Expected {
    pub fn check(&self, release: u64) -> Result<()> {
        if let Some(expected) = self.expect_release {
            ensure!(release == expected, "the cluster is at release {release}, not {expected}");
        }
        Ok(())
    }
}

pub fn run(Args { permissions, expected, adopt, plan }: &Args, context: &Context) -> Result<Exit> {
    let (spec, cluster) = context.spec_and_cluster()?;
    let cluster = if *adopt { context.cluster_by_machines(&spec)? } else { cluster };
    if let Some(path) = plan {
        let (saved, proposal) = (SavedPlan::read(path)?, propose(&spec, &cluster)?);
        saved.ensure_same(&SavedPlan::of(&proposal.plan, context.spec_path())?)?;
        let flags = ConsentFlags { consent: Consent { yes: true }, ..permissions.flags };
        return Permissions { flags, ..*permissions }.carry_out(
            proposal,
            (&cluster, &spec),
            expected,
            BTreeSet::new(),
            context,
        );
    }
    if let Some(adoption) = adopt.then(|| Adoption::new(&spec, &cluster)).transpose()?.flatten() {
        show(&adoption.plan, context);
        expected.check(adoption.plan.release)?;
        permissions.flags.consent.ask("Go ahead?")?;
        let guard = cluster.guard_machines()?;
        let display = Display::new();
        let adopted = adoption.run(&|event| display.show(event));
        drop((display, guard));
        let prove = |nodes| permissions.plan_and_carry_out((&cluster, &spec), &Expected::default(), nodes, context);
        return match adopted.and_then(prove) {
            Err(error) if !error.is::<Refused>() => Ok(Exit::of(Err(error))),
            other => other,
        };
    }
    let stopped = restart::stopped_machines(&spec, &cluster)?;
    if let Some(stopped) = &stopped {
        permissions.check_deletions(observe::machine_changes(&spec, &cluster)?.iter())?;
        permissions.flags.consent.ask(&format!("Start the stopped machines of cluster `{}`?", spec.name))?;
        let display = Display::new();
        if let Exit::Wrong = Exit::of(restart::restart(stopped, &spec, &cluster, &|event| display.show(event))) {
            return Ok(Exit::Wrong);
        }
    }
    let mut has_changed = stopped.is_some();
    let mut planned = propose(&spec, &cluster);
    if let Err(error) = planned {
        planned = match Rescue::after(error, &spec, &cluster) {
            Ok(rescue) => {
                output::say(&format!("The API is down:{}", rescue.reasons));
                expected.check(rescue.release)?;
                permissions.flags.check_overwrites(&rescue.overwrites)?;
                permissions.flags.consent.ask("Give the control plane this spec's settings directly?")?;
                has_changed = true;
                let display = Display::new();
                rescue.run(&|event| display.show(event)).and_then(|()| observe::propose(&spec, &cluster))
            }
            Err(error) => Err(error),
        };
    }
    let started = stopped.unwrap_or_default();
    match planned.and_then(|proposal| permissions.carry_out(proposal, (&cluster, &spec), expected, started, context)) {
        Err(error) if has_changed => Ok(Exit::of(Err(error))),
        other => other,
    }
}

fn propose(spec: &Spec, cluster: &ClusterHandle) -> Result<Proposal> {
    waiting("planning, which asks each agent", || observe::propose_replacing(spec, cluster))
}

pub fn show(plan: &Plan, context: &Context) {
    match context.output {
        Format::Text => output::print(&(output::plan::describe(plan) + "\n")),
        _ => output::say(&output::plan::describe(plan)),
    }
}

impl Permissions {
    pub fn plan_and_carry_out(
        &self,
        (cluster, spec): (&ClusterHandle, &Spec),
        expected: &Expected,
        started: BTreeSet<String>,
        context: &Context,
    ) -> Result<Exit> {
        self.carry_out(
            propose(spec, cluster)?.keeping_outdated_machines(spec)?,
            (cluster, spec),
            expected,
            started,
            context,
        )
    }

    fn carry_out(
        &self,
        proposal: Proposal,
        (cluster, spec): (&ClusterHandle, &Spec),
        expected: &Expected,
        started: BTreeSet<String>,
        context: &Context,
    ) -> Result<Exit> {
        let proposal = if self.allow_delete { proposal } else { proposal.keeping_outdated_machines(spec)? };
        show(&proposal.plan, context);
        self.check_deletions(proposal.plan.machines.iter())?;
        self.check_allowed(proposal.plan.deletions.iter().map(String::as_str).collect())?;
        expected.check(proposal.plan.release)?;
        self.flags.carry_out(proposal, (cluster, Some(spec)), started, context)
    }

    pub fn check_deletions<'a>(&self, machines: impl Iterator<Item = &'a MachineChange>) -> Result<()> {
        let deletions = machines.filter(|machine| machine.action == Action::Delete);
        self.check_allowed(deletions.map(|machine| machine.name.as_str()).collect())
    }

    fn check_allowed(&self, names: Vec<&str>) -> Result<()> {
        ensure!(names.is_empty() || self.allow_delete, "this would delete {}: pass --allow-delete", names.join(", "));
        Ok(())
    }
}

impl ConsentFlags {
    fn check_overwrites(&self, edits: &[String]) -> Result<()> {
        ensure!(
            edits.is_empty() || self.overwrite_drift,
            "this would replace hand edits ({}): pass --overwrite-drift; `kubeplumb hold` on a node keeps that node's",
            edits.join(", ")
        );
        Ok(())
    }

    pub fn carry_out(
        &self,
        proposal: Proposal,
        (cluster, spec): (&ClusterHandle, Option<&Spec>),
        started: BTreeSet<String>,
        context: &Context,
    ) -> Result<Exit> {
        self.check_overwrites(&proposal.plan.edits())?;
        let asks = !proposal.plan.is_empty();
        let approved = Approved::new(proposal, cluster, spec)?;
        if asks {
            self.consent.ask("Go ahead?")?;
        }

        let approved = approved.lock()?;
        let display = Display::new();
        let result = approved.execute(started, &|event| display.show(event));
        drop(display);
        match result {
            Err(error) => Ok(Exit::of(Err(error))),
            Ok(outcome) => {
                context.print(&outcome, output::verification::describe_outcome)?;
                output::verification::errors_of(&outcome).for_each(|line| output::error_line(&line));
                Ok(Exit::well_if(outcome.is_success()))
            }
        }
    }
}
