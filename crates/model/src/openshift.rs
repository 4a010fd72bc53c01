//! OpenShift 3, whose files hold other components' flags as maps of lists.

use kubeplumb_catalog::Component;
use kubeplumb_syntax::Location;
use kubeplumb_syntax::pflag::Argument;

use crate::config::{Config, Format};
use crate::document::{Document, one_or_many};
use crate::launch::Launch;
use crate::shape::Family;

pub const NODE_FOLDER: &str = "/etc/origin/node";
/// Each file with its kind.
pub const FILES: [(&str, &str); 3] = [
    ("/etc/origin/node/node-config.yaml", "NodeConfig"),
    ("/etc/origin/node/volume-config.yaml", "VolumeConfig"),
    ("/etc/origin/master/master-config.yaml", "MasterConfig"),
];
const ARGUMENTS: [(&str, &[&str], Component); 5] = [
    ("NodeConfig", &["kubeletArguments"], Component::Kubelet),
    ("NodeConfig", &["proxyArguments"], Component::KubeProxy),
    ("MasterConfig", &["kubernetesMasterConfig", "apiServerArguments"], Component::ApiServer),
    ("MasterConfig", &["kubernetesMasterConfig", "controllerArguments"], Component::ControllerManager),
    ("MasterConfig", &["kubernetesMasterConfig", "schedulerArguments"], Component::Scheduler),
];
/// OpenShift 3.11 is the last, and holds this Kubernetes.
const LAST_MINOR: u32 = 11;

pub fn read(document: Document, kind: &str, minor: Option<u32>) -> (Config, Vec<Launch>) {
    let launch = |&(_, path, component): &(&str, &[&str], Component)| {
        let mut arguments = Vec::new();
        for entry in document.entries(path) {
            let values = one_or_many(&entry.value).iter().filter_map(|item| item.as_str());
            arguments
                .extend(values.map(|value| Argument::new(format!("--{}={value}", entry.key), entry.key_at.clone())));
        }
        let at = document.get(path).map_or(Location::line(&document.path, 1), |node| node.at.clone());
        Launch::embedded(component, at, arguments, minor.or(Some(LAST_MINOR)))
    };
    let launches =
        ARGUMENTS.iter().filter(|(holder, ..)| *holder == kind && document.root.is_some()).map(launch).collect();
    (Config::named(Format::OpenShift, document, Family::OpenShift, kind), launches)
}
