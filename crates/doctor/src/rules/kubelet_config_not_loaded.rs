use kubeplumb_model::Node;
use kubeplumb_model::document::Document;
use kubeplumb_model::kubelet::Kubelet;
use kubeplumb_syntax::Severity;

use super::{Needs, Rule};
use crate::Findings;
use crate::wording::{list, short};

pub const RULE: Rule = Rule {
    name: "kubelet-config-not-loaded",
    summary: "The kubelet is not told of its config file or its drop-ins",
    explanation: "The kubelet has no default place for either. Without `--config` it ignores the file that kubeadm \
        wrote, and without `--config-dir`, which kubeadm does not set, it ignores drop-ins.",
    needs: Needs::Node,
    check,
};

const FILES: [&str; 5] = [
    "/var/lib/kubelet/config.yaml",
    "/var/lib/kubelet/kubelet-config.yaml",
    "/etc/kubernetes/kubelet-config.yaml",
    "/etc/kubernetes/kubelet.yaml",
    "/etc/kubernetes/kubelet/kubelet-config.json",
];
const FOLDERS: [&str; 5] = [
    "/etc/kubernetes/kubelet.conf.d",
    "/etc/kubernetes/kubelet/conf.d",
    "/etc/kubernetes/kubelet/config.json.d",
    "/var/lib/kubelet/config.d",
    "/var/lib/kubelet/kubelet.conf.d",
];

fn check(node: &Node, found: &mut Findings) {
    for kubelet in node.kubelets.iter().filter(|kubelet| kubelet.launch.complete) {
        let (line, command) = (&kubelet.launch.line, &kubelet.launch.at);
        for document in unread(node, kubelet, FILES.map(str::to_owned)) {
            let (path, keys) = (&document.path, keys(&document));
            // Installers that use kubeadm and a file of their own leave its file behind.
            let (severity, cause) = match line.given("config") {
                Some(flag) if kubelet.config.is_some() => (Severity::Note, format!("gets --config={}", flag.value)),
                Some(flag) => (Severity::Warning, format!("gets --config={}", flag.value)),
                None => (Severity::Warning, "gets no --config".into()),
            };
            let message =
                format!("the kubelet {cause} from the ExecStart= at {command}, so it ignores {path} with {keys}");
            let help = format!("pass --config={path}, as kubeadm's drop-in 10-kubeadm.conf does");
            found.add(severity, &document.start(), message, help);
        }
        for folder in FOLDERS
            .into_iter()
            .filter(|folder| line.given("config-dir").is_none_or(|flag| !node.files.same_file(&flag.value, folder)))
        {
            let paths = node.files.list(folder).unwrap_or_default().into_iter().filter(|path| !super::is_backup(path));
            for document in unread(node, kubelet, paths) {
                let message = format!(
                    "the kubelet gets no --config-dir for {folder}, so it ignores {} with {}",
                    document.path,
                    keys(&document)
                );
                found.warning(
                    &document.start(),
                    message,
                    format!("add --config-dir={folder} to the flags of the command at {command}"),
                );
            }
        }
    }
}

fn unread(node: &Node, kubelet: &Kubelet, paths: impl IntoIterator<Item = String>) -> Vec<Document> {
    let is_read = |path: &String| kubelet.documents().any(|document| node.files.same_file(&document.path, path));
    let paths =
        paths.into_iter().filter(|path| node.files.exists(path) && !node.files.is_folder(path) && !is_read(path));
    let documents = paths.filter_map(|path| Document::load(node.files, &path));
    documents.filter(|document| document.text(&["kind"]) == Some("KubeletConfiguration")).collect()
}

pub fn keys(document: &Document) -> String {
    let keys = document.entries(&[]).iter().map(|entry| short(&entry.key));
    Some(list(keys.filter(|key| key != "kind" && key != "apiVersion")))
        .filter(|keys| !keys.is_empty())
        .unwrap_or("nothing".into())
}
