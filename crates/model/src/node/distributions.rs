//! MicroK8s and k0s, which start the components themselves.

use kubeplumb_catalog::Component;
use kubeplumb_syntax::Location;
use kubeplumb_syntax::pflag::Argument;

use super::Node;
use super::discover::generic_flags;
use crate::config::{Config, Format};
use crate::document::{Document, descend};
use crate::files::{Files, file_name};
use crate::launch::Launch;
use crate::program::Origin;
use crate::shape::Shape;
use crate::systemd::Service;

const MICROK8S: &str = "/var/snap/microk8s";
const K0S_ARGUMENTS: [(&[&str], Component); 4] = [
    (&["spec", "api", "extraArgs"], Component::ApiServer),
    (&["spec", "controllerManager", "extraArgs"], Component::ControllerManager),
    (&["spec", "scheduler", "extraArgs"], Component::Scheduler),
    (&["spec", "storage", "etcd", "extraArgs"], Component::Etcd),
];

/// The folder of the revision that runs.
pub fn microk8s_data(files: &dyn Files) -> Option<String> {
    let folders = files.list(MICROK8S).ok()?.into_iter().filter(|path| files.is_folder(&format!("{path}/args")));
    let newest = folders.max_by_key(|path| (file_name(path) == "current", file_name(path).parse::<u32>().ok()))?;
    Some(files.resolve(&newest).ok()?.0)
}

impl Node<'_> {
    /// A shell reads each file's lines as flags, so quotes and variables work there.
    pub(super) fn find_microk8s(&mut self) {
        let Some(data) = microk8s_data(self.files) else { return };
        for component in [
            Component::ApiServer,
            Component::ControllerManager,
            Component::Scheduler,
            Component::Kubelet,
            Component::KubeProxy,
        ] {
            let path = format!("{data}/args/{}", component.program());
            let Ok(text) = self.files.read(&path) else { continue };
            let lines = text.lines().zip(1..).filter(|(line, _)| !line.trim_start().starts_with('#'));
            let arguments = lines.flat_map(|(line, number)| {
                let line = line.replace("${SNAP_DATA}", &data).replace("${SNAP_COMMON}", &format!("{MICROK8S}/common"));
                let at = Location::line(&path, number);
                let word = |word: &str| {
                    Argument::new(
                        word.replace(['"', '\''], "").replace('$', &crate::systemd::UNKNOWN.to_string()),
                        at.clone(),
                    )
                };
                line.split_whitespace().map(word).collect::<Vec<_>>()
            });
            let launch = Launch::embedded(component, Location::line(&path, 1), arguments.collect(), self.minor);
            self.add_launches([launch], &Origin::Distribution("MicroK8s"));
        }
    }

    pub(super) fn find_k0s(&mut self) {
        let Some(unit) = self.service("k0scontroller.service") else { return };
        let path = k0s_flag(unit, "config").or(k0s_flag(unit, "c")).unwrap_or("/etc/k0s/k0s.yaml".into());
        if let Some(document) = Document::load(self.files, &path) {
            self.add_k0s(document);
        }
    }

    pub(super) fn add_k0s(&mut self, document: Document) {
        if let Some(root) = &document.root {
            self.add_extra_args(root, &K0S_ARGUMENTS, &Origin::Distribution("k0s"));
        }
        for values in document.items(&["spec", "workerProfiles"]).iter().filter_map(|it| descend(it, &["values"])) {
            let values = Document::new(&document.path, Ok(vec![values.clone()]));
            self.configs.push(Config {
                format: Format::K0sProfile,
                ..Config::of_component(Component::Kubelet, values, self.minor)
            });
        }
        self.configs.push(Config { format: Format::K0s, document, shape: Shape::Any });
    }
}

/// A switch's value is `true`.
pub fn k0s_flag(unit: &Service, name: &str) -> Option<String> {
    Some(generic_flags(&unit.arguments()).last(name)?.value.clone())
}
