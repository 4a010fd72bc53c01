use std::io::{ErrorKind, Write};

use anyhow::{Result, bail};

use super::Finding;
use crate::context::Context;

#[derive(clap::Args)]
pub struct Args {
    /// What supplies the machines
    #[arg(default_value = "local")]
    provider: Provider,
}

#[derive(Clone, clap::ValueEnum)]
enum Provider {
    /// Containers on this machine
    Local,
    /// Hosts that you already have
    Ssh,
}

pub fn run(args: &Args, context: &Context) -> Result<Finding> {
    let (starter, who) = match args.provider {
        Provider::Local => (kubeplumb_spec::starter(), " as root"),
        Provider::Ssh => (kubeplumb_spec::ssh_starter(), ""),
    };
    let path = context.spec_path();
    let mut file = match fs_err::File::create_new(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!("{} already exists; name another file with -f", path.display())
        }
        other => other?,
    };
    file.write_all(starter.as_bytes())?;
    context.print(&serde_json::json!({"file": path}), |_| {
        format!("Wrote {}. Edit it, then run `kubeplumb apply`{who}.\n", path.display())
    })?;
    Ok(Finding::Well)
}
