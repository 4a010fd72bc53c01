use kubeplumb_catalog::Component;
use kubeplumb_model::Node;
use kubeplumb_model::document::{Document, leaves};
use kubeplumb_model::files::{file_name, parent};
use kubeplumb_model::kubelet::Kubelet;
use kubeplumb_model::launch::Launch;
use kubeplumb_syntax::Location;

use super::{MAX_FIELDS, Needs, Rule, is_backup};
use crate::Findings;
use crate::values::{is_placeholder, same};
use crate::wording::{keys, list, short};

pub const RULE: Rule = Rule {
    name: "config-not-loaded",
    summary: "A component is not told of its config file or its drop-ins",
    explanation: "No component has a default place for either. Without `--config` the kubelet ignores the file that \
        kubeadm wrote, and without `--config-dir`, which kubeadm does not set, it ignores drop-ins. Where an installer \
        gives it another file, edits to kubeadm's do nothing.",
    needs: Needs::Node,
    check,
};

const FOLDERS: [&str; 4] = ["/etc/kubernetes", "/etc/kubernetes/kubelet", "/var/lib/kube-proxy", "/var/lib/kubelet"];
const KUBEADM_FILE: &str = "/var/lib/kubelet/config.yaml";
/// The fields that kubeadm fills in by itself.
const OF_KUBEADM: [&str; 15] = [
    "apiVersion",
    "authentication",
    "authorization",
    "cgroupDriver",
    "clusterDNS",
    "clusterDomain",
    "containerRuntimeEndpoint",
    "healthzBindAddress",
    "healthzPort",
    "kind",
    "logging",
    "memorySwap",
    "resolvConf",
    "rotateCertificates",
    "staticPodPath",
];

fn check(node: &Node, found: &mut Findings) {
    let paths: Vec<String> = FOLDERS.iter().flat_map(|folder| node.files.list(folder).unwrap_or_default()).collect();
    for launch in node.launches().filter(|launch| launch.complete) {
        check_file(node, launch, &paths, found);
    }
    for kubelet in node.kubelets.iter().filter(|kubelet| kubelet.launch.complete) {
        let folders = paths.iter().filter(|path| path.ends_with(".d"));
        for document in
            unread(node, "KubeletConfiguration", folders.flat_map(|folder| node.files.list(folder).unwrap_or_default()))
        {
            let (path, folder) = (&document.path, parent(&document.path));
            if kubelet.launch.line.given("config-dir").is_none_or(|flag| !node.files.same_file(&flag.value, folder)) {
                let message = format!(
                    "the kubelet gets no --config-dir for {folder}, so it ignores {path} with {}",
                    keys(&document)
                );
                let help = format!("add --config-dir={folder} to the flags of the command at {}", kubelet.launch.at);
                found.warning(&document.start(), message, help);
            }
        }
        check_edits(node, kubelet, found);
    }
}

fn check_file(node: &Node, launch: &Launch, paths: &[String], found: &mut Findings) {
    let kind = match launch.component {
        _ if launch.line.given("config").is_some() => return,
        Component::Kubelet => "KubeletConfiguration",
        Component::KubeProxy => "KubeProxyConfiguration",
        Component::Scheduler => "KubeSchedulerConfiguration",
        _ => return,
    };
    // kubeadm keeps the node's part of the kubelet's file in instance-config.yaml.
    let may_be_it = |path: &&String| {
        let name = file_name(path);
        name != "instance-config.yaml"
            && (name.contains("config.") || name.ends_with(".yaml") || name.ends_with(".yml"))
    };
    for document in unread(node, kind, paths.iter().filter(may_be_it).cloned()) {
        let (program, path) = (launch.program(), &document.path);
        let message = format!(
            "{program} gets no --config from the command at {}, so it ignores {path} with {}",
            launch.at,
            keys(&document)
        );
        let as_kubeadm = if path == KUBEADM_FILE { ", as kubeadm's drop-in 10-kubeadm.conf does" } else { "" };
        found.warning(&document.start(), message, format!("pass --config={path}{as_kubeadm}"));
    }
}

/// Installers that use kubeadm and a file of their own leave its file behind, so only additions to it count.
fn check_edits(node: &Node, kubelet: &Kubelet, found: &mut Findings) {
    let Some(flag) = kubelet.launch.line.given("config") else { return };
    for document in unread(node, "KubeletConfiguration", [KUBEADM_FILE.to_owned()]) {
        let mut lost: Vec<(String, &Location)> = Vec::new();
        for (path, entry) in
            document.root.iter().flat_map(leaves).take(MAX_FIELDS).filter(|(path, _)| !OF_KUBEADM.contains(&path[0]))
        {
            let (value, used) = (entry.value.to_json(), kubelet.field(&path).map(|field| field.value));
            if !is_placeholder(&value)
                && !used.or_else(|| kubelet.default(&path)).is_some_and(|used| same(&used, &value))
            {
                lost.push((short(&path.join(".")), &entry.key_at));
            }
        }
        if let Some((_, at)) = lost.first() {
            let fields = list(lost.iter().map(|(field, _)| field));
            let message = format!(
                "the kubelet gets --config={} at {}, so it ignores {fields} in this file",
                flag.value, flag.word.at
            );
            found.warning(at, message, format!("make the change in {}", flag.value));
        }
    }
}

fn unread(node: &Node, kind: &str, paths: impl IntoIterator<Item = String>) -> Vec<Document> {
    let is_read = |path: &String| node.configs.iter().any(|config| node.files.same_file(&config.document.path, path));
    let is_file = |path: &String| node.files.exists(path) && !node.files.is_folder(path) && !is_backup(path);
    let documents = paths
        .into_iter()
        .filter(|path| is_file(path) && !is_read(path))
        .filter_map(|path| Document::load(node.files, &path));
    documents.filter(|document| document.text(&["kind"]) == Some(kind)).collect()
}
