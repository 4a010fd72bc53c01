use std::path::PathBuf;

use anyhow::Result;
use kubeplumb_workflows::backup::{self, Taken};
use serde_json::json;

use super::Exit;
use crate::context::Context;
use crate::output::progress::waiting;

#[derive(clap::Args)]
pub struct Args {
    /// The archive to write, which must not exist yet
    #[arg(value_name = "FILE")]
    archive: PathBuf,
    /// An age or SSH public key that can open it; may be repeated [default: the cluster's signers]
    #[arg(long, value_name = "KEY")]
    recipient: Vec<String>,
}

pub fn run(args: &Args, context: &Context) -> Result<Exit> {
    let (_, cluster) = context.spec_and_cluster()?;
    let Taken { release, only_key } =
        waiting("taking the snapshot", || backup::take(&cluster, &args.archive, &args.recipient))?;
    if let Some(key) = only_key {
        let advice = "keep a copy of it elsewhere, or add your own key to `signers`, or pass --recipient";
        crate::output::say(&format!("warning: only {} opens this backup: {advice}", key.display()));
    }
    let key = if args.recipient.is_empty() { "a signer's" } else { "a recipient's" };
    context.print(&json!({"file": args.archive, "release": release}), |_| {
        format!("Wrote {}, at release {release}. Only {key} private key opens it.\n", args.archive.display())
    })?;
    Ok(Exit::Well)
}
