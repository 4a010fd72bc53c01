use kubeplumb_model::host::{self, Sysctls};
use kubeplumb_model::kubelet::Kubelet;
use kubeplumb_model::node::Runtime;
use kubeplumb_model::program::Origin;
use kubeplumb_model::{Extent, Node};
use kubeplumb_syntax::Sourced;

use super::{Needs, Rule};
use crate::Findings;
use crate::wording::{list, short};

pub const RULE: Rule = Rule {
    name: "kernel-setting",
    summary: "The kernel will not be as Kubernetes needs it after a boot",
    explanation: "Files in `sysctl.d` apply in the order of their names, and the last wins. Pods need IP forwarding. \
        The bridge's sysctls exist only once br_netfilter is loaded. With `protectKernelDefaults`, the \
        kubelet exits where it would otherwise set six values itself.",
    needs: Needs::File,
    check,
};

/// Each with whether the kernel's own default may be that value.
pub const PROTECTED: [(&str, &str, bool); 6] = [
    ("vm.overcommit_memory", "1", false),
    ("vm.panic_on_oom", "0", true),
    ("kernel.panic", "10", false),
    ("kernel.panic_on_oops", "1", true),
    ("kernel.keys.root_maxkeys", "1000000", true),
    ("kernel.keys.root_maxbytes", "25000000", true),
];

fn check(node: &Node, found: &mut Findings) {
    let Some(kubelet) = node.kubelets.first() else { return };
    let sysctls = Sysctls::read(node.files);
    let is_bundled = node.programs.iter().any(|it| matches!(it.origin, Origin::Rancher(_) | Origin::Distribution(_)));
    let sets_up_itself = is_bundled || node.runtime(kubelet) == Some(Runtime::Docker);
    if let Some(Sourced { at, .. }) =
        sysctls.last("net.ipv4.ip_forward").filter(|set| set.value == "0" && !sets_up_itself)
    {
        let earlier = sysctls.all("net.ipv4.ip_forward").rfind(|set| set.value != "0");
        let undoes = earlier.map(|set| format!(", which undoes {}", set.at)).unwrap_or_default();
        found.warning(
            at,
            format!("net.ipv4.ip_forward ends up 0{undoes}, so pods have no network"),
            "take this line out",
        );
    }
    if let Some(set) = sysctls.last("net.bridge.bridge-nf-call-iptables").filter(|set| set.value == "1")
        && node.extent != Extent::Partial
        && !sets_up_itself
        && !host::loads_module(node, "br_netfilter")
    {
        let message =
            "nothing loads br_netfilter at boot, so this sysctl is lost, and Services fail between pods of one node";
        found.warning(&set.at, message, "add br_netfilter to a file in /etc/modules-load.d");
    }
    check_protected(node, kubelet, &sysctls, found);
}

fn check_protected(node: &Node, kubelet: &Kubelet, sysctls: &Sysctls, found: &mut Findings) {
    let Some(protection) = kubelet.field(&["protectKernelDefaults"]).filter(|field| field.value == true) else {
        return;
    };
    let wrong = PROTECTED.into_iter().filter_map(|(name, wanted, may_be_default)| {
        let running = || node.files.read(&format!("/proc/sys/{}", name.replace('.', "/"))).ok();
        match sysctls.last(name).map(|set| set.value.clone()).or_else(running) {
            Some(value) if value.trim() != wanted => {
                Some((format!("{name} is {}", short(value.trim())), format!("{name} = {wanted}")))
            }
            None if !may_be_default && node.extent != Extent::Partial && node.files.is_folder("/etc/sysctl.d") => {
                Some((format!("nothing sets {name}"), format!("{name} = {wanted}")))
            }
            _ => None,
        }
    });
    let (facts, lines): (Vec<_>, Vec<_>) = wrong.unzip();
    if !facts.is_empty() {
        let message = format!("protectKernelDefaults is on and {}, so the kubelet exits", list(facts));
        found.error(&protection.at, message, format!("set these sysctls: {}", list(lines)));
    }
}
