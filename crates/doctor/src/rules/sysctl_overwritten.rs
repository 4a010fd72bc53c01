use kubeplumb_catalog::Component;
use kubeplumb_model::Node;
use kubeplumb_model::host::Sysctls;
use kubeplumb_syntax::go;

use super::kernel_setting::PROTECTED;
use super::{Needs, Rule, is_packaged};
use crate::Findings;
use crate::constraints::Subject;
use crate::wording::short;

pub const RULE: Rule = Rule {
    name: "sysctl-overwritten",
    summary: "The kubelet or kube-proxy replaces a sysctl as it starts",
    explanation: "The kubelet sets six values for memory, panics and keys. kube-proxy sets the size and the timeouts \
        of the connection table, unless its own settings for them are zero; that is judged where the node has its \
        flags or its file.",
    needs: Needs::File,
    check,
};

/// The sysctl's end, then kube-proxy's field, its flag and its default.
const CONNTRACK: [(&str, &str, &str, &str); 3] = [
    ("max", "maxPerCore", "--conntrack-max-per-core", "32768"),
    ("tcp_timeout_established", "tcpEstablishedTimeout", "--conntrack-tcp-timeout-established", "24h"),
    ("tcp_timeout_close_wait", "tcpCloseWaitTimeout", "--conntrack-tcp-timeout-close-wait", "1h"),
];

fn check(node: &Node, found: &mut Findings) {
    let Some(kubelet) = node.kubelets.first() else { return };
    let sysctls = Sysctls::read(node.files);
    let declared = |name: &str| sysctls.last(name).filter(|set| !is_packaged(&set.at.file));
    let settings = Subject { kubelet: Some(kubelet), ..Subject::default() };
    if settings.text("protectKernelDefaults").is_some_and(|on| on != "true") {
        for (name, wanted, _) in PROTECTED {
            let Some(set) = declared(name).filter(|set| set.value != wanted) else { continue };
            let message = format!("{name} is {} here, and the kubelet sets it to {wanted}", short(&set.value));
            found.warning(&set.at, message, "take this line out; the kubelet runs with no other value");
        }
    }

    let Some(program) = node.program(Component::KubeProxy) else { return };
    let document = program.config.as_ref().and_then(|config| config.root.as_ref());
    let settings = Subject { program: Some(program), document, ..Subject::default() };
    let has_file = program.launch.line.given("config").is_some();
    let setting = |field: &str, flag: &str, default: &str| {
        let name = if has_file { format!("conntrack.{field}") } else { flag.into() };
        let text = settings.text(&name).map(|text| if text.is_empty() { default.into() } else { text })?;
        Some((text.parse::<f64>().ok().or_else(|| go::duration(&text))?, name))
    };
    for (end, field, flag, default) in CONNTRACK {
        let name = format!("net.netfilter.nf_conntrack_{end}");
        let Some((set, (own, key))) = declared(&name).zip(setting(field, flag, default)) else { continue };
        // The table's size is the larger of a floor and a number for each CPU.
        let floor = setting("min", "--conntrack-min", "131072").map(|(floor, _)| floor);
        let written = if end == "max" { floor.map(|floor| floor.max(own * processors(node))) } else { Some(own) };
        if own > 0.0 && written.is_some() && set.value.parse().ok() != written {
            let message = format!("{name} is {} here, and kube-proxy sets it by its {key}", short(&set.value));
            found.warning(&set.at, message, format!("set {key} to zero, or set the value there instead"));
        }
    }
}

/// Zero where a copy of the node does not tell.
fn processors(node: &Node) -> f64 {
    let text = node.files.read("/proc/cpuinfo").unwrap_or_default();
    text.lines().filter(|line| line.starts_with("processor")).count() as f64
}
