//! The versions of the running containerd, and of the runc that its new shims find.

use std::process::Command;

use anyhow::{Context, Result};
use kubeplumb_protocol::Reader;
use kubeplumb_protocol::runtime::printed_version;
use serde_json::Value;

use super::Seen;
use crate::live::{Live, command};

pub fn containerd(live: &mut Live, declared: &Value) -> Result<Seen> {
    let pid = live.process(&Reader::Containerd)?.pid;
    let evidence = format!("reported by the running containerd (pid {pid})");
    Ok(Seen::exactly(declared, live.version(&Reader::Containerd)?, evidence))
}

pub fn runc(live: &mut Live, declared: &Value) -> Result<Seen> {
    let running = live.process(&Reader::Containerd)?;
    let path = running.variable("PATH")?.context("containerd has no PATH")?;
    let printed = command::output(Command::new("runc").env("PATH", path).arg("--version"))?;
    let evidence = format!("reported by the first runc in the PATH of containerd (pid {})", running.pid);
    Ok(Seen::exactly(declared, printed_version(&printed), evidence))
}
