use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, ensure};

use super::error_line;

/// Returns the command's standard output, or fails with its own error line.
pub fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = command.stdin(Stdio::null()).output().with_context(|| format!("cannot run {program}"))?;
    judge(&program, &output)
}

pub fn judge(program: &str, output: &Output) -> Result<String> {
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{program} failed: {}", error_line::pick(&errors));
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
