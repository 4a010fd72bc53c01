use std::collections::BTreeMap;
use std::io::{ErrorKind, Write};

use anyhow::{Result, bail};
use kubeplumb_spec::STARTERS;

use super::Exit;
use crate::context::{Context, DEFAULT_SPEC};

#[derive(clap::Args)]
pub struct Args {
    /// What supplies the machines: containers on this machine, hosts that you already have, or a cloud
    #[arg(default_value = "local", value_parser = STARTERS.map(|(provider, _)| provider))]
    provider: String,
}

pub fn run(args: &Args, context: &Context) -> Result<Exit> {
    let mut starter = BTreeMap::from(STARTERS)[&*args.provider].to_owned();
    if args.provider == "local" {
        starter = starter.replacen("\"1.34\"", &format!("\"1.{}\"", kubeplumb_infra::local::newest_minor()), 1);
    }
    let who = if args.provider == "local" { " as root" } else { "" };
    let path = context.spec_path();
    let mut file = match fs_err::File::create_new(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!("{} already exists; name another file with -f", path.display())
        }
        other => other?,
    };
    file.write_all(starter.as_bytes())?;
    let flag = if path == DEFAULT_SPEC { String::new() } else { format!(" -f {}", path.display()) };
    context.print(&serde_json::json!({"file": path}), |_| {
        format!("Wrote {}. Edit it, then run `kubeplumb apply{flag}`{who}.\n", path.display())
    })?;
    Ok(Exit::Well)
}
