//! Commands on a cluster's machines. Secrets go only through their standard streams.

use std::io::{self, Read};
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, ensure};
use kubeplumb_infra::Unreachable;

use crate::Site;

impl Site {
    pub(crate) fn output(&self, node: &str, argv: &[&str]) -> Result<Vec<u8>> {
        succeeded(node, self.piped(node, argv)?.stdin(Stdio::null()).output()?)
    }

    pub(crate) fn read_file(&self, node: &str, path: &str) -> Result<Vec<u8>> {
        self.output(node, &["cat", "--", path])
    }

    /// For a command that says little until it has read all.
    pub(crate) fn feed(&self, node: &str, argv: &[&str], mut input: impl Read) -> Result<Vec<u8>> {
        let mut child = self.piped(node, argv)?.stdin(Stdio::piped()).spawn()?;
        let sent = io::copy(&mut input, &mut child.stdin.take().context("no pipe")?);
        let output = succeeded(node, child.wait_with_output()?)?;
        Ok(sent.map(|_| output)?)
    }

    pub(crate) fn piped(&self, node: &str, argv: &[&str]) -> Result<Command> {
        let mut command = self.provider().command(node, &argv.iter().map(Into::into).collect::<Vec<_>>())?;
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        Ok(command)
    }
}

pub fn succeeded(node: &str, output: Output) -> Result<Vec<u8>> {
    let errors = String::from_utf8_lossy(&output.stderr);
    // It is how ssh says that it could not connect.
    ensure!(output.status.code() != Some(255), Unreachable(format!("{node}: {}", errors.trim())));
    ensure!(output.status.success(), "{node}: {}", errors.trim().trim_start_matches("error: "));
    Ok(output.stdout)
}
