use std::time::Duration;

use anyhow::Result;
use kubeplumb_syntax::go;
use kubeplumb_workflows::kubeconfig::{self, Role};

use super::Exit;
use crate::context::Context;

#[derive(clap::Args)]
pub struct Args {
    /// A viewer can run `plan`, `status` and `history`, and can read no Secret
    #[arg(long, default_value = "admin", value_parser = ["admin", "viewer"])]
    role: String,
    /// How long it works, from 10m to 8760h
    #[arg(long, value_name = "DURATION", default_value = "24h", value_parser = parse_validity)]
    valid: Duration,
}

fn parse_validity(text: &str) -> Result<Duration, &'static str> {
    let seconds = go::duration(text).filter(|seconds| (600.0..=8760.0 * 3600.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("write a duration from 10m to 8760h, with its unit")
}

pub fn run(args: &Args, context: &Context) -> Result<Exit> {
    let role = if args.role == "viewer" { Role::Viewer } else { Role::Admin };
    context.print_whole(&kubeconfig::issue(&context.cluster()?, role, args.valid)?, kubeplumb_render::yaml)?;
    Ok(Exit::Well)
}
