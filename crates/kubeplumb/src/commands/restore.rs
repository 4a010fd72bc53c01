use std::path::PathBuf;

use anyhow::{Result, ensure};
use kubeplumb_workflows::observe;
use kubeplumb_workflows::restore::Restoration;

use super::Exit;
use super::apply::{Expected, Permissions};
use crate::context::Context;
use crate::output::progress::Display;

#[derive(clap::Args)]
pub struct Args {
    /// A backup, or its s3:// or gs:// URL; the URL of a folder stands for the newest there
    #[arg(value_name = "FILE")]
    archive: PathBuf,
    /// The age or SSH private key that opens it [default: the signing key]
    #[arg(long, value_name = "FILE")]
    identity: Option<PathBuf>,
    #[command(flatten)]
    permissions: Permissions,
}

pub fn run(args: &Args, context: &Context) -> Result<Exit> {
    let spec = context.spec()?;
    let cluster = context.cluster_by_machines(&spec)?;
    let restoration = Restoration::open(&args.archive, args.identity.as_deref(), &spec, &cluster)?;
    restoration.warning.iter().for_each(|warning| crate::output::say(&format!("warning: {warning}")));
    let time = restoration.contents.time;
    crate::output::say(&format!(
        "This wipes {} and takes cluster `{}` back to {time:.0}.",
        restoration.wipes().join(", "),
        spec.name
    ));
    ensure!(
        !restoration.is_live || args.permissions.allow_delete,
        "the control plane still runs, and all that was written since the backup would be lost: pass --allow-delete"
    );
    args.permissions.check_deletions(observe::machine_changes(&spec, &cluster)?.iter())?;
    args.permissions.flags.consent.ask("Go ahead?")?;

    let guard = cluster.guard_machines()?;
    let display = Display::new();
    let restored = restoration.run(&|event| display.show(event));
    drop((display, guard));
    let applied = restored.and_then(|started| {
        args.permissions.plan_and_carry_out((&cluster, &spec), &Expected::default(), started, context)
    });
    Ok(applied.unwrap_or_else(|error| Exit::of(Err(error))))
}
