use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use kubeplumb_agent::operator;
use kubeplumb_protocol::Signer;

use super::Exit;
use crate::context::Context;

#[derive(clap::Args)]
pub struct Args {
    /// Accept only the OpenSSH public keys in this file, one on each line; `-` is standard input
    #[arg(long, value_name = "FILE")]
    reset: Option<PathBuf>,
}

pub fn run(args: &Args, context: &Context) -> Result<Exit> {
    let signers = operator::trust(args.reset.as_deref().map(read_keys).transpose()?)?;
    let signers: Vec<String> = signers.iter().map(ToString::to_string).collect();
    context.print_whole(&serde_json::json!({"signers": signers}), |_| signers.join("\n") + "\n")?;
    Ok(Exit::Well)
}

fn read_keys(path: &Path) -> Result<BTreeSet<Signer>> {
    let text = if path == "-" {
        std::io::read_to_string(std::io::stdin().take(1 << 20))?
    } else {
        String::from_utf8_lossy(&kubeplumb_spec::read_named_file(path, 1)?).into_owned()
    };
    let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim));
    let keys = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    let parse = |(number, line): (usize, &str)| line.parse().with_context(|| format!("{}:{number}", path.display()));
    let keys = keys.map(parse).collect::<Result<BTreeSet<_>>>()?;
    ensure!(!keys.is_empty(), "{} holds no key; give it the content of a .pub file", path.display());
    Ok(keys)
}
