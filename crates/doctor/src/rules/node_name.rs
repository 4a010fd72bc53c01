use kubeplumb_catalog::Component::KubeProxy;
use kubeplumb_model::Node;
use kubeplumb_model::launch::Launch;

use super::{Needs, Rule};
use crate::Findings;
use crate::wording::short;

pub const RULE: Rule = Rule {
    name: "node-name",
    summary: "kube-proxy and the kubelet take the node to have different names",
    explanation: "Each uses the host's name unless it is given another. kube-proxy then finds no Node, and takes no \
        endpoint to be local, so Services with a `Local` traffic policy drop their traffic.",
    needs: Needs::Node,
    check: |node, found| _ = check(node, found),
};

fn check(node: &Node, found: &mut Findings) -> Option<()> {
    let ([kubelet], proxy) = (&node.kubelets[..], node.program(KubeProxy)?) else { return None };
    // An in-tree cloud provider names the node itself.
    let is_free = kubelet.launch.line.given("cloud-provider").is_none_or(|flag| flag.value == "external");
    if !is_free || !kubelet.launch.complete || !proxy.launch.complete {
        return None;
    }
    let flag =
        |launch: &Launch| launch.line.given("hostname-override").map(|it| (it.value.clone(), it.word.at.clone()));
    let (of_kubelet, mut of_proxy) = (flag(&kubelet.launch), flag(&proxy.launch));
    if of_proxy.is_none() && proxy.launch.line.given("config").is_some() {
        let key = proxy.config.as_ref()?.root.as_ref()?.get("hostnameOverride");
        of_proxy = key.and_then(|it| Some((it.as_str().filter(|name| !name.is_empty())?.to_owned(), it.at.clone())));
    }
    let (_, at) = of_proxy.as_ref().or(of_kubelet.as_ref())?;

    let running = node.files.read("/proc/sys/kernel/hostname").ok();
    let is_exact = running.is_some() || of_proxy.is_some() && of_kubelet.is_some();
    let host = running.or_else(|| node.files.read("/etc/hostname").ok());
    let [registered, sought] = [&of_kubelet, &of_proxy].map(|given| {
        let name = given.as_ref().map(|(name, _)| name).or(host.as_ref())?.trim().to_lowercase();
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c));
        (is_plain && !name.is_empty() && !name.starts_with("localhost")).then_some(name)
    });
    let (registered, sought) = registered.zip(sought)?;
    // The running name may have a domain that /etc/hostname lacks.
    if registered.split('.').next() != sought.split('.').next() || is_exact && registered != sought {
        let (registered, sought) = (short(&registered), short(&sought));
        let message = format!("the kubelet registers the Node `{registered}`, and kube-proxy looks for `{sought}`");
        found.warning(at, message, "give both the same --hostname-override");
    }
    Some(())
}
