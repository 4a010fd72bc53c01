use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use kubeplumb_cluster::Overtaken;
use kubeplumb_spec::Spec;
use kubeplumb_workflows::Site;
use kubeplumb_workflows::adoption::{Adoption, Refused};
use kubeplumb_workflows::apply::{self, Approved};
use kubeplumb_workflows::plan::{Action, MachineChange, Plan};

use super::{Consent, Finding};
use crate::context::{Context, Format};
use crate::output::{self, progress::Display};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub terms: Terms,
    /// Allow nodes and their machines to be removed
    #[arg(long)]
    pub allow_delete: bool,
    /// Take over a kubeadm cluster that kubeplumb did not build
    #[arg(long)]
    adopt: bool,
}

/// What is asked of every command that publishes a release.
#[derive(clap::Args)]
pub struct Terms {
    #[command(flatten)]
    pub consent: Consent,
    /// Allow hand edits on nodes to be replaced; a copy of each edited file is kept on its node
    #[arg(long)]
    overwrite_drift: bool,
    /// Refuse unless the cluster is at this release
    #[arg(long, value_name = "N")]
    pub expect_release: Option<u64>,
}

pub fn run(args: &Args, context: &Context) -> Result<Finding> {
    let (spec, site) = context.spec_and_site()?;
    if let Some(adoption) = args.adopt.then(|| Adoption::new(&spec, &site)).transpose()?.flatten() {
        show(&adoption.plan, context);
        args.terms.consent.ask("Go ahead?")?;
        let display = Display::new();
        let adopted = adoption.run(&|event| display.show(event));
        drop(display);
        return match adopted.and_then(|nodes| args.plan_and_carry_out((&site, &spec), nodes, context)) {
            Err(error) if !error.is::<Refused>() => Ok(Finding::of(Err(error))),
            other => other,
        };
    }
    let stopped = apply::stopped_machines(&spec, &site)?;
    if let Some(stopped) = &stopped {
        args.check_deletions(Plan::deletions(&spec, &site)?.iter())?;
        args.terms.consent.ask(&format!("Start the stopped machines of cluster `{}`?", spec.name))?;
        let display = Display::new();
        if let Finding::Wrong = Finding::of(apply::restart(stopped, &spec, &site, &|event| display.show(event))) {
            return Ok(Finding::Wrong);
        }
    }
    let has_started = stopped.is_some();
    match args.plan_and_carry_out((&site, &spec), stopped.unwrap_or_default(), context) {
        Err(error) if has_started => Ok(Finding::of(Err(error))),
        other => other,
    }
}

pub fn show(plan: &Plan, context: &Context) {
    match context.output {
        Format::Text => anstream::println!("{}", output::plan::describe(plan)),
        _ => anstream::eprintln!("{}", output::plan::describe(plan)),
    }
}

impl Args {
    pub fn plan_and_carry_out(
        &self,
        (site, spec): (&Site, &Spec),
        started: BTreeSet<String>,
        context: &Context,
    ) -> Result<Finding> {
        let plan = Plan::for_spec(spec, site)?;
        show(&plan, context);
        self.check_deletions(plan.machines_to(Action::Delete))?;
        self.terms.carry_out(plan, (site, Some(spec)), started, context)
    }

    pub fn check_deletions<'a>(&self, deletions: impl Iterator<Item = &'a MachineChange>) -> Result<()> {
        let names: Vec<&str> = deletions.map(|machine| machine.name.as_str()).collect();
        ensure!(names.is_empty() || self.allow_delete, "this would delete {}: pass --allow-delete", names.join(", "));
        Ok(())
    }
}

impl Terms {
    pub fn carry_out(
        &self,
        plan: Plan,
        (site, spec): (&Site, Option<&Spec>),
        started: BTreeSet<String>,
        context: &Context,
    ) -> Result<Finding> {
        if let Some(expected) = self.expect_release {
            ensure!(plan.release == expected, "the cluster is at release {}, not {expected}", plan.release);
        }
        let edits =
            plan.repairs.iter().flat_map(|on| on.overwrites.iter().map(|edit| format!("{edit} on {}", on.node)));
        let edits: Vec<String> = edits.chain(plan.overwrites.clone()).collect();
        ensure!(
            edits.is_empty() || self.overwrite_drift,
            "this would replace hand edits ({}): pass --overwrite-drift, or run `kubeplumb hold` on the node to keep them",
            edits.join(", ")
        );
        let asks = !plan.is_empty();
        let approved = Approved::new(plan, site, spec)?;
        if asks {
            self.consent.ask("Go ahead?")?;
        }

        let display = Display::new();
        let result = approved.execute(started, &|event| display.show(event));
        drop(display);
        match result {
            Err(error) if error.is::<Overtaken>() => Err(error),
            Err(error) => Ok(Finding::of(Err(error))),
            Ok(outcome) => {
                context.print(&outcome, output::verification::describe_outcome)?;
                output::verification::errors_of(&outcome).for_each(|line| output::error_line(&line));
                Ok(Finding::well_if(outcome.is_success()))
            }
        }
    }
}
