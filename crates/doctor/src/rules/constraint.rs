use kubeplumb_catalog::Component;
use kubeplumb_model::Node;
use kubeplumb_model::config::Format;

use super::{Needs, Rule};
use crate::Findings;
use crate::constraints::{self, Subject};

pub const RULE: Rule = Rule {
    name: "constraint",
    summary: "A program refuses a value, or two settings together",
    explanation: "Each program checks its settings as it starts: ranges, choices, forms, and what needs or excludes \
        what. These checks are kept as tables, for the flags of each component and etcd, the kubelet's, the \
        scheduler's and kube-proxy's configuration, and the files that flags name. A constraint is passed \
        over where a setting that it depends on cannot be read.",
    needs: Needs::File,
    check,
};

/// The tables were not compared with older programs.
const OLDEST: u32 = 17;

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
        let (name, subject) = match config.format {
            Format::Named(kind) => (kind.name, of(kind.reader)),
            Format::Scheduler => ("KubeSchedulerConfiguration", of(Component::Scheduler)),
            Format::KubeProxy => ("KubeProxyConfiguration", of(Component::KubeProxy)),
            Format::Network => ("network", Subject::default()),
            Format::CriO => ("CRI-O", Subject { reader: "CRI-O", ..Subject::default() }),
            _ => continue,
        };
        if let Some(document) = &config.document.root {
            constraints::check(name, &Subject { document: Some(document), ..subject }, found);
        }
    }
}
