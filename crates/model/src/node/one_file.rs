//! A node of which only one file is known.

use kubeplumb_catalog::Component;
use kubeplumb_syntax::{Location, env_file};

use super::{Extent, Node};
use crate::config::named::KINDS;
use crate::config::{Config, Format};
use crate::containerd::Containerd;
use crate::document::Document;
use crate::files::{Files, file_name};
use crate::invocation::component_named;
use crate::kubelet::Kubelet;
use crate::launch::Launch;
use crate::program::Origin;
use crate::rancher::Rancher;
use crate::shape::{Family, Shape, slip_for};
use crate::systemd::{Service, UnitFiles};
use crate::{cloud, openshift, static_pods};

impl<'a> Node<'a> {
    /// `None` if neither the file's contents nor its name tell what reads it.
    pub fn of_file(files: &'a dyn Files, path: &str, minor: Option<u32>) -> Option<Self> {
        let mut node = Self::empty(files, Extent::Partial, minor);
        let text = files.read(path).ok()?;
        let lines: Vec<&str> = text.trim_start_matches('\u{feff}').lines().map(str::trim).collect();
        let has_line = |starts: &[&str]| lines.iter().any(|line| starts.iter().any(|start| line.starts_with(start)));
        let document = Document::load(files, path)?;
        let states = |key: &str, value: &str| match document.error {
            None => document
                .text(&[key])
                .is_some_and(|stated| stated == value || key == "apiVersion" && stated.starts_with(value)),
            Some(_) => lines.iter().any(|line| {
                line.contains(key) && line.split([' ', '"', '\'', ':']).any(|word| word.starts_with(value))
            }),
        };
        let is_kubeadm = lines.iter().any(|line| line.starts_with("apiVersion") && line.contains("kubeadm.k8s.io"));
        let is_kubernetes = lines.iter().any(|line| line.contains("apiVersion") && line.contains(".k8s.io/"));
        let name = file_name(path);
        // Two admission plugins share the kind `Configuration`, and differ in their group.
        let of_group = KINDS.iter().find(|kind| states("apiVersion", &format!("{}.", kind.named_by.to_lowercase())));
        let named = of_group.or_else(|| KINDS.iter().find(|kind| states("kind", kind.name)));

        if states("apiVersion", "kubeplumb")
            || states("apiVersion", "node.eks.aws")
            || states("kind", "Cluster") && !is_kubeadm
        {
            return None;
        } else if is_kubeadm {
            node.add_kubeadm(document);
        } else if let Some(kind) = named.filter(|_| is_kubernetes) {
            node.configs.extend(kind.configs(document, |_| None));
        } else if states("apiVersion", "k0s.k0sproject.io") {
            node.add_k0s(document);
        } else if document.get(&["cniVersion"]).is_some() {
            node.configs.push(Config { format: Format::Network, document, shape: Shape::Any });
        } else if has_line(&["[crio"]) {
            let document = Document::load_toml(files, path)?;
            node.configs.push(Config { format: Format::CriO, document, shape: Shape::Any });
        } else if states("kind", "KubeletConfiguration") || states("apiVersion", "kubelet.config.k8s.io") {
            node.add_component_config(Component::Kubelet, document);
        } else if states("kind", "KubeProxyConfiguration") || states("apiVersion", "kubeproxy.config.k8s.io") {
            node.add_component_config(Component::KubeProxy, document);
        } else if states("kind", "KubeSchedulerConfiguration") {
            node.add_component_config(Component::Scheduler, document);
        } else if let Some((_, kind)) = openshift::FILES.into_iter().find(|(_, kind)| states("kind", kind)) {
            let (config, launches) = openshift::read(document, kind, minor);
            node.configs.push(config);
            node.add_launches(launches, &Origin::OpenShift);
        } else if states("kind", "Pod") {
            static_pods::load_for(files, path, minor).into_iter().for_each(|manifest| node.add_manifest(manifest));
        } else if name.ends_with(".service") || has_line(&["[Service]", "[Unit]", "ExecStart=", "Environment="]) {
            let unit =
                path.split('/').rfind(|part| part.contains(".service")).map_or("", |part| part.trim_end_matches(".d"));
            node.add_service(Service::read(files, unit, UnitFiles { main: path.to_owned(), ..UnitFiles::default() }));
        } else if name == "hosts.toml" || has_line(&["[host."]) {
            node.configs.push(Config::named(
                Format::Containerd,
                Document::load_toml(files, path)?,
                Family::Containerd,
                "hosts",
            ));
        } else if name == "config.toml"
            || name.starts_with("containerd") && name.ends_with(".toml")
            || has_line(&["[plugins", "disabled_plugins"])
        {
            node.add_containerd(Containerd::load(files, path, None));
        } else if name.starts_with("registries.y")
            || document.get(&["mirrors"]).is_some() && !path.contains("/config.y")
        {
            node.configs.push(Config::named(Format::Registries, document, Family::Rancher, "registries"));
        } else if let Some(role) = rancher_role(path, &document) {
            node.add_rancher(Rancher::load(files, role, Some(path.to_owned())));
        } else if !has_line(&["["]) && is_environment(&text) {
            node.add_environment_file(path);
        } else if cloud::by_keys(&text).is_some() || text.to_lowercase().contains("[global]") {
            node.add_cloud(path, None, false);
        }
        Some(node).filter(|node| !node.is_empty())
    }

    pub(super) fn add_component_config(&mut self, component: Component, document: Document) {
        if component != Component::Kubelet {
            return self.configs.push(Config::of_component(component, document, self.minor));
        }
        let bare =
            Kubelet::of_launch(self.files, Launch::embedded(component, document.start(), Vec::new(), self.minor));
        self.add_kubelet(match document.path.ends_with(".conf") {
            true => Kubelet { drop_ins: vec![document], ..bare },
            false => Kubelet { config: Some(document), ..bare },
        });
    }

    /// As a unit would load it, taking each variable that holds flags for the component that its name suggests.
    fn add_environment_file(&mut self, path: &str) {
        let mut service = Service::read(self.files, "", UnitFiles::default());
        service.environment.load_file(self.files, path, Location::line(path, 1), false);
        let component_of = |name: &str| {
            let name = name.to_lowercase().replace('_', "-").replace("kube-api-", "apiserver-");
            let names = ["kubelet", "apiserver", "controller-manager", "scheduler", "proxy"];
            names.into_iter().find(|part| name.contains(part)).and_then(|part| component_named(part, true))
        };
        for variable in service.environment.effective().filter(|variable| variable.holds_flags()) {
            let Some(component) = component_of(&variable.name).or(component_named(file_name(path), true)) else {
                continue;
            };
            let launch = Launch::embedded(component, variable.at.clone(), variable.arguments(), self.minor);
            self.add_launches([launch], &Origin::Unit(String::new()));
        }
        self.services.push(service);
    }
}

fn is_environment(text: &str) -> bool {
    let is_variable = |name: &str| env_file::is_valid_name(name) && name == name.to_uppercase();
    let assignments = env_file::parse("", text.trim_start_matches('\u{feff}')).assignments;
    assignments.iter().any(|assignment| is_variable(assignment.name.trim_start_matches("export ")))
}

/// The server that knows most of the keys, if it knows at least half.
fn rancher_role(path: &str, document: &Document) -> Option<&'static str> {
    let roles = ["rke2 server", "k3s server"];
    let by_path =
        roles.into_iter().find(|role| path.contains(&format!("{}/config.y", role.trim_end_matches(" server"))));
    let keys = document.entries(&[]);
    let known = |role: &&str| {
        let shape = Shape::named(Family::Rancher, role);
        keys.iter().filter(|entry| slip_for(entry.key.trim_end_matches('+'), shape.names()).is_some()).count()
    };
    by_path.or_else(|| roles.into_iter().max_by_key(known).filter(|role| known(role) * 2 >= keys.len().max(1)))
}
