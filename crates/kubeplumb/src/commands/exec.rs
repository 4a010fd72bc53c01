use std::ffi::OsString;
use std::os::unix::process::CommandExt;

use anyhow::Result;

use super::Exit;
use crate::context::Context;

#[derive(clap::Args)]
pub struct Args {
    /// Its name, as `status` lists it
    node: String,
    /// The program and its arguments, passed on unchanged with no shell
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

pub fn run(args: &Args, context: &Context) -> Result<Exit> {
    Err(context.cluster()?.command(&args.node, &args.command)?.exec().into())
}
