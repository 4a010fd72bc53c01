//! The node's part of `network.policy`: a kernel that can enforce it, and no rules left when it is turned off.

use std::io::{Seek, Write};
use std::process::Command;

use anyhow::{Result, ensure};
use kubeplumb_protocol::Bundle;
use kubeplumb_protocol::network_policy::{CONTAINER, SETTING, lacking_modules};

use crate::disk::{Disk, DiskFile, Tree};
use crate::live::command;
use crate::live::cri::{Container, Cri};

/// kube-router's rules are kubeplumb's to remove, and not those of a pod network. A boot ends both it and them.
const MARK: &str = "/run/kubeplumb/network-policy";
const CHAINS: [&str; 3] = ["KUBE-ROUTER-", "KUBE-POD-FW-", "KUBE-NWPLCY-"];

pub(crate) fn check_kernel(old: &Bundle, new: &Bundle) -> Result<()> {
    if new.settings.contains_key(SETTING) && !old.settings.contains_key(SETTING) {
        let lacking = lacking_modules("/".as_ref()).join(", ");
        ensure!(lacking.is_empty(), "its kernel lacks {lacking}: install those, or set `network.policy: false`");
    }
    Ok(())
}

pub fn running_enforcer(cri: &Cri) -> Result<Option<Container>> {
    Ok(cri.system_containers("io.kubernetes.container.name", CONTAINER)?.into_iter().find(Container::is_running))
}

/// The enforcer leaves its rules as it ends, and they would confine whichever pods get those addresses next.
pub fn maintain(bundle: &Bundle, cri: &Cri) -> Result<()> {
    let disk = Tree::node();
    match (bundle.settings.contains_key(SETTING), disk.exists(MARK)) {
        (true, false) => Ok(disk.write(MARK, &DiskFile::private([]))?),
        (false, true) if running_enforcer(cri)?.is_none() => remove_rules(),
        _ => Ok(()),
    }
}

pub(crate) fn remove_rules() -> Result<()> {
    let disk = Tree::node();
    let programs = ["iptables-nft", "ip6tables-nft", "iptables-legacy", "ip6tables-legacy"];
    for program in programs.into_iter().filter(|_| disk.exists(MARK)) {
        // A host need not have both kinds of iptables.
        let removals = removals(&command::output(&mut Command::new(format!("{program}-save"))).unwrap_or_default());
        if !removals.is_empty() {
            let mut input = tempfile::tempfile()?;
            write!(input, "*filter\n{removals}COMMIT\n").and_then(|()| input.rewind())?;
            let mut restore = Command::new(format!("{program}-restore"));
            command::judge(program, &restore.args(["--noflush", "--wait"]).stdin(input).output()?)?;
        }
    }
    Ok(disk.remove(MARK)?)
}

/// As input for `iptables-restore`, in which naming a chain empties it.
fn removals(saved: &str) -> String {
    let is_own = |name: &&str| CHAINS.iter().any(|start| name.starts_with(start));
    let chains = Vec::from_iter(saved.lines().filter_map(|it| it.strip_prefix(':')?.split(' ').next()).filter(is_own));
    let is_a_way_in = |rule: &&str| !is_own(rule) && (rule.contains("KUBE-ROUTER") || rule.contains("0x20000/0x20000"));
    let ways_in = saved.lines().filter_map(|line| line.strip_prefix("-A ")).filter(is_a_way_in);
    let emptied = chains.iter().map(|chain| format!(":{chain} - [0:0]\n"));
    let deleted = chains.iter().map(|chain| format!("-X {chain}\n"));
    emptied.chain(ways_in.map(|rule| format!("-D {rule}\n"))).chain(deleted).collect()
}
