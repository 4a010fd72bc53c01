use kubeplumb_model::{Node, host};
use kubeplumb_syntax::Location;

use super::{Needs, Rule};
use crate::Findings;

pub const RULE: Rule = Rule {
    name: "swap",
    summary: "Swap is on, or returns at boot, and the kubelet refuses it",
    explanation: "`swapoff` lasts only until the next boot. The kubelet exits on a machine with swap, unless \
        `failSwapOn` is false.",
    needs: Needs::Node,
    check,
};

const HELP: &str = "turn swap off for good, or set `failSwapOn: false`";

fn check(node: &Node, found: &mut Findings) {
    let Some(kubelet) = node.kubelets.iter().find(|kubelet| kubelet.is_fully_known()) else { return };
    if kubelet.field(&["failSwapOn"]).is_some_and(|field| field.value == false) || host::units_run(node, "swapoff") {
        return;
    }
    let is_masked = node.files.link_target("/etc/systemd/system/swap.target").as_deref() == Some("/dev/null");
    let is_swap = |line: &str| {
        let fields: Vec<&str> = line.split_whitespace().collect();
        matches!(fields[..], [device, _, "swap", ..] if !device.starts_with('#')) && !line.contains("noauto")
    };
    if let Some(index) =
        node.files.read("/etc/fstab").unwrap_or_default().lines().position(is_swap).filter(|_| !is_masked)
    {
        let message = "this turns swap on at each boot, and the kubelet then exits";
        found.warning(&Location::line("/etc/fstab", index + 1), message, HELP);
    }
    if node.files.read("/proc/swaps").is_ok_and(|swaps| swaps.lines().count() > 1) {
        found.error(&Location::line("/proc/swaps", 2), "swap is on, so the kubelet exits", HELP);
    }
}
