//! Keeps pods from the cloud's metadata service, which hands out the machine's user data and its rights.

use std::net::Ipv4Addr;
use std::process::Command;

use anyhow::{Context, Result};
use kubeplumb_protocol::{Bundle, Probe};

use crate::disk::{Disk, DiskFile, Tree};
use crate::live::command;

const SERVICE: Ipv4Addr = Ipv4Addr::new(169, 254, 169, 254);
/// It goes with the rule at a boot, and spares the nodes that never had one a look at the kernel.
const MARK: &str = "/run/kubeplumb/metadata-blocked";

/// Adds the rule if the bundle asks for it, also after a firewall's reload has flushed it.
pub fn impose(bundle: &Bundle) -> Result<()> {
    if is_asked(bundle) && !is_in_kernel()? {
        Tree::node().write(MARK, &DiskFile::private([]))?;
        iptables("--insert").context("cannot keep pods from the metadata service")?;
    }
    Ok(())
}

/// Also removes a rule that the bundle no longer asks for.
pub fn maintain(bundle: &Bundle) -> Result<()> {
    if !is_asked(bundle) && Tree::node().exists(MARK) {
        while is_in_kernel()? {
            iptables("--delete")?;
        }
        Tree::node().remove(MARK)?;
    }
    impose(bundle)
}

pub fn is_in_kernel() -> Result<bool> {
    let checked = rule("--check").output().context("cannot run iptables")?;
    // 1 is its answer for a rule that is not there.
    if checked.status.code() == Some(1) { Ok(false) } else { command::judge("iptables", &checked).map(|_| true) }
}

fn is_asked(bundle: &Bundle) -> bool {
    bundle.settings.values().any(|setting| setting.probe == Probe::PodMetadata && setting.declared == false)
}

fn iptables(verb: &str) -> Result<()> {
    command::output(&mut rule(verb)).map(drop)
}

/// `mangle` comes before the table in which pod networks accept traffic. Port 53 is GCE's name server.
fn rule(verb: &str) -> Command {
    let mut iptables = Command::new("iptables");
    iptables.args(["--wait", "5", "--table", "mangle", verb, "FORWARD", "--destination", &SERVICE.to_string()]);
    iptables.args(["--protocol", "tcp", "!", "--dport", "53", "--jump", "DROP"]);
    iptables
}
