//! The paths that flags and files give a program.

use kubeplumb_catalog::{Component, PathUse, overlay};
use kubeplumb_syntax::{Location, yaml};

use super::Node;
use crate::document::{Document, descend};
use crate::files::{join, parent};
use crate::launch::Launch;

const KUBELET_FIELDS: [&[&str]; 4] =
    [&["authentication", "x509", "clientCAFile"], &["resolvConf"], &["tlsCertFile"], &["tlsPrivateKeyFile"]];
/// In a kubeconfig or an admission configuration: a list, and the path in each of its items.
const NESTED: [(&str, &[&str]); 4] = [
    ("clusters", &["cluster", "certificate-authority"]),
    ("users", &["user", "client-certificate"]),
    ("users", &["user", "client-key"]),
    ("plugins", &["path"]),
];

#[derive(Debug, Clone)]
pub struct Reference<'a> {
    pub launch: &'a Launch,
    /// The flag, with its dashes, or the key.
    pub name: String,
    /// As the program sees it.
    pub path: String,
    pub at: Location,
    pub usage: PathUse,
}

impl Node<'_> {
    /// Only absolute paths, since a program's working folder is not known.
    pub fn references(&self) -> Vec<Reference<'_>> {
        let mut found: Vec<Reference> = self.launches().flat_map(of_flags).collect();
        let read =
            |launch, name: &str, path, at| Reference { launch, name: name.into(), path, at, usage: PathUse::ReadsFile };
        for kubelet in &self.kubelets {
            for field in KUBELET_FIELDS {
                let path = kubelet.path_field(field);
                found.extend(path.map(|path| read(&kubelet.launch, field[field.len() - 1], path.value, path.at)));
            }
        }
        for program in &self.programs {
            let kubeconfig = program.config.as_ref().and_then(|config| config.get(&["clientConnection", "kubeconfig"]));
            let reference = |node: &yaml::Node| {
                Some(read(&program.launch, "clientConnection.kubeconfig", node.as_str()?.into(), node.at.clone()))
            };
            found.extend(kubeconfig.and_then(reference));
        }
        found.retain(|reference| reference.path.starts_with('/'));

        let mut nested = Vec::new();
        for holder in &found {
            let Some(on_host) = holder.launch.view.host_path(&holder.path) else { continue };
            let cloud = self.clouds.iter().find(|cloud| cloud.path == on_host && cloud.in_tree);
            if let Some(variable) = cloud.and_then(|cloud| cloud.get("Global", "ca-file")) {
                nested.push(read(
                    holder.launch,
                    "ca-file",
                    variable.value.clone().unwrap_or_default(),
                    variable.at.clone(),
                ));
            }
            let names_files = holder.name.ends_with("kubeconfig") || holder.name.ends_with("-config-file");
            let Some(document) = names_files.then(|| Document::load(self.files, &on_host)).flatten() else { continue };
            for (list, keys) in NESTED {
                for node in document.items(&[list]).iter().filter_map(|item| descend(item, keys)) {
                    let path =
                        node.as_str().filter(|path| !path.is_empty()).map(|path| join(parent(&holder.path), path));
                    nested.extend(path.map(|path| read(holder.launch, keys[keys.len() - 1], path, node.at.clone())));
                }
            }
        }
        found.extend(nested.into_iter().filter(|reference| reference.path.starts_with('/')));
        found
    }
}

fn of_flags(launch: &Launch) -> Vec<Reference<'_>> {
    let in_tree = launch.line.given("cloud-provider").is_some_and(|flag| flag.value != "external");
    let is_ignored = |name: &str| match (launch.component, name) {
        (_, "cloud-config") => !in_tree,
        (Component::Kubelet, _) => overlay::kubelet_field_for_flag(name).is_some(),
        (Component::KubeProxy | Component::Scheduler, "kubeconfig") => launch.line.given("config").is_some(),
        _ => false,
    };
    let mut found = Vec::new();
    for flag in launch.line.flags.iter().filter(|flag| !is_ignored(&flag.name)) {
        let Some(usage) = overlay::path_use(launch.component, &flag.name) else { continue };
        let paths = match launch.value_of(flag) {
            serde_json::Value::Array(items) => {
                items.iter().filter_map(|item| item.as_str().map(str::to_owned)).collect()
            }
            _ if launch.line.last(&flag.name) == Some(flag) => vec![flag.value.clone()],
            _ => Vec::new(),
        };
        let reference =
            |path| Reference { launch, name: format!("--{}", flag.name), path, at: flag.word.at.clone(), usage };
        found.extend(paths.into_iter().map(reference));
    }
    found
}
