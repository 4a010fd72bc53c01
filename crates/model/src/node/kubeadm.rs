//! kubeadm's configuration: its own documents, and what it passes on.

use kubeplumb_catalog::Component;
use kubeplumb_syntax::pflag::Argument;
use kubeplumb_syntax::yaml;

use super::Node;
use crate::config::{Config, Format};
use crate::document::{Document, descend};
use crate::launch::Launch;
use crate::program::Origin;
use crate::shape::{Family, Shape};
use crate::version;

const GROUP: &str = "kubeadm.k8s.io/";
const ARGUMENTS: [(&[&str], Component); 5] = [
    (&["apiServer", "extraArgs"], Component::ApiServer),
    (&["controllerManager", "extraArgs"], Component::ControllerManager),
    (&["scheduler", "extraArgs"], Component::Scheduler),
    (&["etcd", "local", "extraArgs"], Component::Etcd),
    (&["nodeRegistration", "kubeletExtraArgs"], Component::Kubelet),
];
const VERSIONS: [&str; 2] = ["v1beta3", "v1beta4"];
const KINDS: [&str; 3] = ["ClusterConfiguration", "InitConfiguration", "JoinConfiguration"];
const MAX_FILES: usize = 40;

impl Node<'_> {
    /// For a file by itself, whose flags and component configs stand for those of a node.
    pub(super) fn add_kubeadm(&mut self, file: Document) {
        self.minor = self.minor.or(stated_minor(&file));
        for part in parts(&file) {
            self.add_extra_args(part, &ARGUMENTS, &Origin::Kubeadm);
            match component_of(part) {
                Some(component) => self.add_component_config(component, alone(&file, part)),
                None => self.configs.extend(own_config(&file, part)),
            }
        }
        self.add_kubeadm_syntax(file);
    }

    /// On a node, the flags and component configs that count are those which kubeadm has written out.
    pub(super) fn find_kubeadm(&mut self) {
        let paths = self.files.list("/etc/kubernetes").unwrap_or_default();
        for path in paths.iter().filter(|path| path.ends_with(".yaml") || path.ends_with(".yml")).take(MAX_FILES) {
            let file =
                self.files.read(path).ok().filter(|it| is_kubeadms(it)).and_then(|_| Document::load(self.files, path));
            let Some(file) = file.filter(|file| !self.is_left_over(file)) else { continue };
            for part in parts(&file) {
                let passed_on = component_of(part).map(|it| Config::of_component(it, alone(&file, part), self.minor));
                let passed_on = passed_on.map(|config| Config { format: Format::Kubeadm, ..config });
                self.configs.extend(passed_on.or_else(|| own_config(&file, part)));
            }
            self.add_kubeadm_syntax(file);
        }
    }

    /// Nothing reads the file that a node was made from again, once the node has been upgraded.
    fn is_left_over(&self, file: &Document) -> bool {
        match stated_minor(file) {
            Some(stated) => Some(stated) < self.minor,
            None => {
                let is_old = parts(file).filter_map(version_of).any(|version| version < VERSIONS[0]);
                is_old && self.files.exists("/etc/kubernetes/kubelet.conf")
            }
        }
    }

    fn add_kubeadm_syntax(&mut self, file: Document) {
        let document = Document { root: None, later: Vec::new(), ..file };
        self.configs.push(Config { format: Format::Kubeadm, document, shape: Shape::Any });
    }

    /// `places` holds the keys that lead to each component's extra flags.
    pub(super) fn add_extra_args(&mut self, root: &yaml::Node, places: &[(&[&str], Component)], origin: &Origin) {
        for (path, component) in places {
            let launch = descend(root, path).map(|extra| extra_args(*component, extra, self.minor));
            self.add_launches(launch, origin);
        }
    }
}

/// From a map, or from a list of names and values.
pub fn extra_args(component: Component, extra: &yaml::Node, minor: Option<u32>) -> Launch {
    let of_map = extra.entries().iter().map(|entry| (Some(&*entry.key), Some(&entry.value), &entry.key_at));
    let of_list = extra.items().iter().map(|it| (it.get("name").and_then(yaml::Node::as_str), it.get("value"), &it.at));
    let arguments = of_map
        .chain(of_list)
        .filter_map(|(name, value, at)| Some(Argument::new(format!("--{}={}", name?, value?.as_str()?), at.clone())));
    Launch::embedded(component, extra.at.clone(), arguments.collect(), minor)
}

/// Asked before parsing, since the folder also holds manifests that are nobody's configuration.
fn is_kubeadms(text: &str) -> bool {
    text.lines().any(|line| line.trim_start_matches('\u{feff}').starts_with("apiVersion") && line.contains(GROUP))
}

fn parts(file: &Document) -> impl Iterator<Item = &yaml::Node> {
    file.root.iter().chain(&file.later)
}

fn alone(file: &Document, part: &yaml::Node) -> Document {
    Document::new(&file.path, Ok(vec![part.clone()]))
}

fn stated_minor(file: &Document) -> Option<u32> {
    parts(file).find_map(|part| version::minor(part.get("kubernetesVersion")?.as_str()?, 1))
}

fn version_of(part: &yaml::Node) -> Option<&str> {
    part.get("apiVersion")?.as_str()?.strip_prefix(GROUP)
}

fn component_of(part: &yaml::Node) -> Option<Component> {
    match part.get("kind")?.as_str()? {
        "KubeletConfiguration" => Some(Component::Kubelet),
        "KubeProxyConfiguration" => Some(Component::KubeProxy),
        _ => None,
    }
}

fn own_config(file: &Document, part: &yaml::Node) -> Option<Config> {
    let (version, kind) = (version_of(part)?, part.get("kind").and_then(yaml::Node::as_str).unwrap_or_default());
    let shape = match VERSIONS.contains(&version) && KINDS.contains(&kind) {
        true => Shape::named(Family::Kubeadm, &format!("{version}/{kind}")),
        false => Shape::Any,
    };
    Some(Config { format: Format::Kubeadm, document: alone(file, part), shape })
}
