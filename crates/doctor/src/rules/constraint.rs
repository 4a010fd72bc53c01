use kubeplumb_catalog::Component;
use kubeplumb_model::Node;
use kubeplumb_model::config::Format;
use kubeplumb_model::containerd::Containerd;
use kubeplumb_model::document::items;
use kubeplumb_model::shape::Shape;
use kubeplumb_syntax::yaml;

use super::{Needs, Rule};
use crate::Findings;
use crate::constraints::{self, Subject};
use crate::wording::short;

pub const RULE: Rule = Rule {
    name: "constraint",
    summary: "A program refuses a value, or two settings together",
    explanation: "Each program checks its settings as it starts: ranges, choices, forms, and what needs or excludes \
        what. These checks are kept as tables, for the flags of each component and etcd, the kubelet's, the \
        scheduler's, kube-proxy's and kubeadm's configuration, the files that flags name, containerd and the \
        pod network. A constraint is passed over where a setting that it depends on cannot be read.",
    needs: Needs::File,
    check,
};

/// The tables were not compared with older programs.
const OLDEST: u32 = 17;
const MAX_TABLES: usize = 50;

fn check(node: &Node, found: &mut Findings) {
    if node.minor.is_some_and(|minor| minor < OLDEST) {
        return;
    }
    let of = |component: Component| {
        let program = node.program(component);
        let own = program.and_then(|it| it.launch.minor).filter(|_| component != Component::Etcd);
        let kubelet = node.kubelets.first().filter(|_| component == Component::Kubelet);
        let reader = if component == Component::Kubelet { "the kubelet" } else { component.program() };
        Subject { reader, minor: own.or(node.minor), program, kubelet, ..Subject::default() }
    };
    for program in node.programs.iter().filter(|it| it.launch.component != Component::Kubelet) {
        let subject = Subject { program: Some(program), ..of(program.launch.component) };
        constraints::check(program.launch.program(), &subject, found);
    }
    for kubelet in &node.kubelets {
        constraints::check("kubelet", &Subject { kubelet: Some(kubelet), ..of(Component::Kubelet) }, found);
    }
    for config in &node.configs {
        let Some(root) = &config.document.root else { continue };
        let read_by = |reader| Subject { reader, minor: node.minor, ..Subject::default() };
        let kube_proxy = || Subject { zero_is_default: true, ..of(Component::KubeProxy) };
        let mut check = |name: &str, subject: Subject, document| {
            constraints::check(name, &Subject { document: Some(document), ..subject }, found);
        };
        match (config.format, config.document.text(&["kind"]).unwrap_or_default()) {
            (Format::Named(kind), _) => check(kind.name, of(kind.reader), root),
            (Format::Scheduler, _) => {
                check("KubeSchedulerConfiguration", of(Component::Scheduler), root);
                for (name, plugin) in config.document.items(&["profiles"]).iter().flat_map(plugins_of).take(MAX_TABLES)
                {
                    check(name, of(Component::Scheduler), plugin);
                }
            }
            (Format::KubeProxy, _) | (Format::Kubeadm, "KubeProxyConfiguration") => {
                check("KubeProxyConfiguration", kube_proxy(), root);
            }
            (Format::Kubelet | Format::KubeletDropIn, _) | (Format::Kubeadm, "KubeletConfiguration") => {
                check("KubeletConfiguration", read_by("the kubelet"), root);
            }
            (Format::Kubeadm, kind) => {
                let own = ["kubeadm", kind].into_iter().take(if config.shape == Shape::Any { 1 } else { 2 });
                own.for_each(|name| check(name, Subject { zero_is_default: true, ..read_by("kubeadm") }, root));
            }
            (Format::Network, _) => {
                let extension = config.document.path.rsplit('.').next().unwrap_or_default();
                check("network", Subject::default(), root);
                check(&format!("network.{extension}"), Subject::default(), root);
                let plugins = root.get("plugins").map_or(std::slice::from_ref(root), yaml::Node::items);
                plugins.iter().take(MAX_TABLES).for_each(|plugin| check("network-plugin", Subject::default(), plugin));
            }
            (Format::Containerd, _) if config.shape.field("host", false).is_some() => {
                let hosts = config.document.entries(&["host"]).iter().take(MAX_TABLES).map(|entry| &entry.value);
                hosts.chain([root]).for_each(|host| check("hosts.toml", read_by("containerd"), host));
            }
            (Format::Containerd, _) => check("containerd", read_by("containerd"), root),
            (Format::CriO, _) => check("CRI-O", read_by("CRI-O"), root),
            _ => {}
        }
    }
    node.containerd.iter().for_each(|containerd| check_cri(containerd, found));
}

/// Each with its table's heading.
fn plugins_of(profile: &yaml::Node) -> Vec<(&'static str, &yaml::Node)> {
    let points = profile.get("plugins").map(yaml::Node::entries).unwrap_or_default();
    let listed = |key| points.iter().flat_map(move |point| items(&point.value, &[key]));
    let named = listed("disabled").chain(items(profile, &["pluginConfig"])).map(|it| ("scheduler-plugin-named", it));
    listed("enabled").map(|it| ("scheduler-plugin-on", it)).chain(named).collect()
}

/// The CRI plugin's tables have other names in each version of the file.
fn check_cri(containerd: &Containerd, found: &mut Findings) {
    let runtimes = containerd.cri(&["containerd", "runtimes"]).map(|it| it.value.entries()).unwrap_or_default();
    let runtimes = runtimes.iter().take(MAX_TABLES).map(|table| ("containerd-runtime", table));
    let others = [("containerd-cni", "cni"), ("containerd-cri", "containerd")];
    for (name, table) in
        runtimes.chain(others.into_iter().filter_map(|(name, key)| Some((name, containerd.cri(&[key])?))))
    {
        let prefix = format!("{}.", short(&table.key));
        constraints::check(name, &Subject { document: Some(&table.value), prefix, ..Subject::default() }, found);
    }
}
