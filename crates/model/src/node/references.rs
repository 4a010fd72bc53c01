//! The paths that flags and files give a program.

use kubeplumb_catalog::{Component, PathUse, overlay};
use kubeplumb_syntax::{Location, yaml};

use super::{Extent, Node};
use crate::config::Format;
use crate::document::{Document, one_or_many};
use crate::files::{join, parent};
use crate::kubeconfig::{Kubeconfig, is_embedded};
use crate::launch::Launch;
use crate::program::Program;

const KUBELET_FIELDS: [&[&str]; 4] =
    [&["authentication", "x509", "clientCAFile"], &["resolvConf"], &["tlsCertFile"], &["tlsPrivateKeyFile"]];
const IN_KUBECONFIGS: [(&str, &str); 3] =
    [("cluster", "certificate-authority"), ("user", "client-certificate"), ("user", "client-key")];
/// A kind of file of the API server's, and the keys that lead to a path in it.
const IN_NAMED_FILES: [(&str, &str); 7] = [
    ("AdmissionConfiguration", "plugins.path"),
    ("AuthorizationConfiguration", "authorizers.webhook.connectionInfo.kubeConfigFile"),
    ("EgressSelectorConfiguration", "egressSelections.connection.transport.tcp.tlsConfig.caBundle"),
    ("EgressSelectorConfiguration", "egressSelections.connection.transport.tcp.tlsConfig.clientCert"),
    ("EgressSelectorConfiguration", "egressSelections.connection.transport.tcp.tlsConfig.clientKey"),
    ("ImagePolicy", "imagePolicy.kubeConfigFile"),
    ("WebhookAdmissionConfiguration", "kubeConfigFile"),
];
const ETCD_FILES: [&str; 6] =
    ["cert-file", "key-file", "trusted-ca-file", "peer-cert-file", "peer-key-file", "peer-trusted-ca-file"];
/// The longest word that is taken to stand for a secret.
const MAX_STAND_IN: usize = 24;
const MAX_IN_ONE_FILE: usize = 50;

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

impl<'a> Reference<'a> {
    fn to_file(launch: &'a Launch, name: &str, path: String, at: Location) -> Self {
        Self { launch, name: name.into(), path, at, usage: PathUse::ReadsFile }
    }

    /// Of one whose current context the program uses.
    pub fn is_kubeconfig(&self) -> bool {
        ["kubeconfig", ".kubeConfigFile", "-webhook-config-file"].iter().any(|end| self.name.ends_with(end))
    }
}

impl Node<'_> {
    /// `None` also where a copy of a node has one word, or sosreport's mark, in the place of a secret file.
    pub fn contents(&self, reference: &Reference) -> Option<String> {
        let path = reference.launch.view.host_path(&reference.path).filter(|path| !self.files.is_folder(path))?;
        let is_word = |text: &str| (1..=MAX_STAND_IN).contains(&text.len()) && !text.contains([' ', '\n', ',']);
        self.files
            .read(&path)
            .ok()
            .filter(|text| self.extent == Extent::Live || !is_word(text.trim()) && !text.starts_with("-----SCRUBBED"))
    }

    pub fn kubeconfig(&self, reference: &Reference) -> Option<Kubeconfig> {
        let path = reference.launch.view.host_path(&reference.path).filter(|_| reference.is_kubeconfig())?;
        Some(Kubeconfig(Document::new(&path, yaml::parse(&path, &self.contents(reference)?))))
    }

    /// Only absolute paths, since a program's working folder is not known.
    pub fn references(&self) -> Vec<Reference<'_>> {
        let mut found: Vec<Reference> = self.launches().flat_map(of_flags).collect();
        let read = Reference::to_file;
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
            match program.launch.component {
                Component::ApiServer => found.extend(self.in_named_files(&program.launch)),
                Component::Etcd => found.extend(of_etcd(program)),
                _ => {}
            }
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
            let Some(kubeconfig) = self.kubeconfig(holder) else { continue };
            for (part, key) in IN_KUBECONFIGS {
                let Some(node) = kubeconfig.in_use(part).and_then(|settings| settings.get(key)) else { continue };
                let path = node.as_str().filter(|path| !path.is_empty() && !is_embedded(path));
                let path = path.map(|path| join(parent(&holder.path), path));
                nested.extend(path.map(|path| read(holder.launch, key, path, node.at.clone())));
            }
        }
        found.extend(nested.into_iter().filter(|reference| reference.path.starts_with('/')));
        found
    }

    fn in_named_files<'a>(&self, launch: &'a Launch) -> Vec<Reference<'a>> {
        let has_image_policy = launch.line.flags.iter().any(|flag| {
            flag.name != "disable-admission-plugins" && flag.value.split(',').any(|it| it == "ImagePolicyWebhook")
        });
        let mut found = Vec::new();
        for (kind, keys) in IN_NAMED_FILES.into_iter().filter(|(kind, _)| *kind != "ImagePolicy" || has_image_policy) {
            for config in self.configs.iter().filter(|config| config.format.is(kind)) {
                let nodes = keys.split('.').fold(Vec::from_iter(&config.document.root), |nodes, key| {
                    nodes.into_iter().flat_map(one_or_many).filter_map(|node| node.get(key)).collect()
                });
                // Only a plugin's path may be relative, to the file that lists it.
                let lister = match config.format {
                    Format::Named(named) if keys == "plugins.path" => launch.line.given(&named.named_by[2..]),
                    _ => None,
                };
                for node in nodes.into_iter().take(MAX_IN_ONE_FILE) {
                    let Some(path) = node.as_str().filter(|path| !path.is_empty()) else { continue };
                    let path = lister.map_or(path.into(), |flag| join(parent(&flag.value), path));
                    let start = keys.rmatch_indices('.').nth(1).map_or(0, |(dot, _)| dot + 1);
                    found.push(Reference::to_file(launch, &keys[start..], path, node.at.clone()));
                }
            }
        }
        found
    }
}

/// Those that its config file or its variables name.
fn of_etcd(program: &Program) -> impl Iterator<Item = Reference<'_>> {
    let is_flag = |name: &str| program.etcd_config_file().is_none() && program.launch.line.last(name).is_some();
    ETCD_FILES.into_iter().filter(move |name| !is_flag(name)).filter_map(|name| {
        let path = program.etcd_setting(name)?;
        Some(Reference::to_file(&program.launch, &format!("--{name}"), path.value, path.at))
    })
}

fn of_flags(launch: &Launch) -> Vec<Reference<'_>> {
    let in_tree = launch.line.given("cloud-provider").is_some_and(|flag| flag.value != "external");
    let is_ignored = |name: &str| match (launch.component, name) {
        (_, "cloud-config") => !in_tree,
        (Component::Etcd, _) => name != "config-file" && launch.line.given("config-file").is_some(),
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
