use kubeplumb_model::containerd::{CRI, Containerd};
use kubeplumb_model::document::leaves;
use kubeplumb_model::node::Runtime;
use kubeplumb_model::{Extent, Node};
use kubeplumb_syntax::yaml::Entry;

use super::{Needs, Rule};
use crate::Findings;
use crate::wording::short;

pub const RULE: Rule = Rule {
    name: "containerd-cri-disabled",
    summary: "containerd runs without the plugin that the kubelet needs",
    explanation: "Docker's `containerd.io` package disables the CRI plugin. Some combinations of keys also keep the \
        plugin from loading, while containerd itself starts. The kubelet then reports an unknown service \
        `RuntimeService`.",
    needs: Needs::File,
    check,
};

fn check(node: &Node, found: &mut Findings) {
    let is_needed = node.extent == Extent::Partial
        || node.kubelets.iter().any(|kubelet| node.runtime(kubelet) == Some(Runtime::Containerd));
    let Some(containerd) = node.containerd.as_ref().filter(|_| is_needed) else { return };
    for name in containerd.documents.iter().flat_map(|document| document.items(&["disabled_plugins"])) {
        if let Some(plugin) = name
            .as_str()
            .filter(|name| [CRI, "cri", "io.containerd.cri.v1.runtime", "io.containerd.cri.v1.images"].contains(name))
        {
            let message = format!("disabled_plugins turns off `{plugin}`, so the kubelet cannot use containerd");
            found.error(&name.at, message, "take it out of the list, and restart containerd");
        }
    }
    check_conflicts(containerd, found);
}

fn check_conflicts(containerd: &Containerd, found: &mut Findings) {
    let fails = "so containerd's CRI plugin fails to load";
    let legacy_key = containerd.cri(&["systemd_cgroup"]).filter(|entry| entry.value.as_bool() == Some(true));
    if let Some(entry) = legacy_key.filter(|_| !containerd.has_legacy_runtime()) {
        let outcome = if containerd.modern { "so containerd ignores it" } else { fails };
        let message = format!("systemd_cgroup works only with the runtime io.containerd.runtime.v1.linux, {outcome}");
        found.error(
            &entry.key_at,
            message,
            "take it out, and set `SystemdCgroup = true` in `containerd.runtimes.runc.options`",
        );
    }
    if containerd
        .cri(&["registry", "config_path"])
        .and_then(|entry| entry.value.as_str())
        .is_some_and(|path| !path.is_empty())
    {
        let mirrors = containerd.cri(&["registry", "mirrors"]).filter(|entry| !entry.value.entries().is_empty());
        let has_tls = |entry: &&Entry| leaves(&entry.value).iter().any(|(path, _)| path.contains(&"tls"));
        for entry in mirrors.into_iter().chain(containerd.cri(&["registry", "configs"]).filter(has_tls)) {
            let message = format!("registry.{} cannot be combined with config_path, {fails}", entry.key);
            found.error(&entry.key_at, message, "move these settings to hosts.toml files below config_path");
        }
    }
    let runtime = containerd.default_runtime();
    let is_defined = runtime == "runc" || containerd.cri(&["containerd", "runtimes", runtime]).is_some();
    if let Some(entry) = containerd.cri(&["containerd", "default_runtime_name"]).filter(|_| !is_defined) {
        let message = format!("default_runtime_name is `{}`, which is not among `runtimes`, {fails}", short(runtime));
        found.error(&entry.key_at, message, "add a table for that runtime, with its runtime_type");
    }
}
