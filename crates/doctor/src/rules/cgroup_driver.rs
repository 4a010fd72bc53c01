use kubeplumb_model::Node;
use kubeplumb_model::document::Document;
use kubeplumb_model::node::Runtime;
use kubeplumb_syntax::{Location, Sourced};

use super::{Needs, Rule};
use crate::Findings;
use crate::values::text;

pub const RULE: Rule = Rule {
    name: "cgroup-driver",
    summary: "The kubelet and the container runtime use different cgroup drivers",
    explanation: "Both must use `systemd`, or both `cgroupfs`, and both default to `cgroupfs`. Otherwise sandboxes \
        fail on the form of the cgroup's path, or systemd keeps stopping containers. From 1.31 the kubelet \
        asks containerd 2 and CRI-O, and its own setting no longer matters.",
    needs: Needs::Node,
    check,
};

struct Choice {
    runtime: &'static str,
    key: &'static str,
    systemd: bool,
    at: Location,
}

fn check(node: &Node, found: &mut Findings) {
    for kubelet in &node.kubelets {
        let asks_runtime = kubelet.launch.minor.is_none_or(|minor| minor >= 31);
        let choice = match node.runtime(kubelet) {
            Some(Runtime::Containerd) => of_containerd(node, asks_runtime),
            Some(Runtime::CriO) if !asks_runtime => of_crio(node),
            Some(Runtime::Docker) => of_docker(node),
            _ => None,
        };
        let Some(Choice { runtime, key, systemd, at }) = choice else { continue };
        let set = kubelet.field(&["cgroupDriver"]).map(|Sourced { value, at }| (text(&value), format!("from {at}")));
        let file = kubelet.config.as_ref().map_or(&kubelet.launch.at.file, |config| &config.path);
        let (own, source) = set.unwrap_or_else(|| ("cgroupfs".into(), format!("the default, since {file} sets none")));
        let theirs = if systemd { "systemd" } else { "cgroupfs" };
        if own != theirs && matches!(own.as_str(), "systemd" | "cgroupfs") {
            let message = format!(
                "{runtime} uses the {theirs} cgroup driver, and the kubelet's cgroupDriver is {own} ({source})"
            );
            let help = if systemd {
                "set `cgroupDriver: systemd` for the kubelet, and no --cgroup-driver".into()
            } else {
                format!("set {key} in {}", at.file)
            };
            found.error(&at, message, help);
        }
    }
}

fn of_containerd(node: &Node, is_asked: bool) -> Option<Choice> {
    let containerd =
        node.containerd.as_ref().filter(|containerd| containerd.is_valid() && !(containerd.modern && is_asked))?;
    let is_runc = containerd
        .runtime_type(containerd.default_runtime())
        .is_none_or(|kind| kind.contains(".runc.") || kind.ends_with(".linux"));
    let entry = containerd.systemd_cgroup();
    let systemd = entry.is_some_and(|entry| entry.value.as_str() == Some("true"));
    let at = entry.map_or(Location::line(&containerd.path, 1), |entry| entry.key_at.clone());
    let is_unread = containerd.documents.is_empty() && !node.files.is_missing(&containerd.path);
    (is_runc && !is_unread).then_some(Choice {
        runtime: "containerd",
        key: "`SystemdCgroup = true` in the default runtime's `options`",
        systemd,
        at,
    })
}

fn of_crio(node: &Node) -> Option<Choice> {
    let set = node.crio(&["crio", "runtime", "cgroup_manager"])?.clone();
    Some(Choice {
        runtime: "CRI-O",
        key: "`cgroup_manager = \"systemd\"`",
        systemd: set.as_str() == Some("systemd"),
        at: set.at,
    })
}

/// Docker's default depends on the version of cgroups, so only a stated driver counts, or a kubelet from before v2.
fn of_docker(node: &Node) -> Option<Choice> {
    const OPTION: &str = "native.cgroupdriver=";
    let daemon = Document::load(node.files, "/etc/docker/daemon.json");
    let of_file = daemon
        .iter()
        .flat_map(|daemon| daemon.items(&["exec-opts"]))
        .filter_map(|item| Some((item.as_str()?.to_owned(), item.at.clone())));
    let of_unit =
        node.service("docker.service").into_iter().flat_map(|unit| unit.arguments()).map(|word| (word.text, word.at));
    let stated = of_file
        .chain(of_unit)
        .find(|(text, _)| text.contains(OPTION))
        .map(|(text, at)| (text.ends_with("systemd"), at));
    let default = || {
        daemon
            .as_ref()
            .filter(|daemon| daemon.error.is_none() && node.minor.is_some_and(|minor| minor < 24))
            .map(|daemon| (false, daemon.start()))
    };
    let (systemd, at) = stated.or_else(default)?;
    Some(Choice { runtime: "Docker", key: "`\"exec-opts\": [\"native.cgroupdriver=systemd\"]`", systemd, at })
}
