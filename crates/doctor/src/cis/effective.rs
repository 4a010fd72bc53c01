//! The settings that a component runs with, which need not be those in its files.

use kubeplumb_catalog::Component;
use kubeplumb_model::document::Document;
use kubeplumb_model::kubelet::Kubelet;
use kubeplumb_model::launch::{Launch, View};
use kubeplumb_model::process::Process;
use kubeplumb_model::program::{Origin, Program};
use kubeplumb_model::{Extent, Node};
use kubeplumb_syntax::{Sourced, yaml};

pub struct Effective<'a> {
    pub program: Program,
    pub kubelet: Option<Kubelet>,
    pub configz: Option<&'a Document>,
    pub evidence: String,
    /// Why its settings cannot be told.
    pub doubt: Option<String>,
}

impl<'a> Effective<'a> {
    /// `None` if the node does not have that component.
    pub fn of(node: &Node, component: Component, configz: Option<&'a Document>) -> Option<Self> {
        let (declared, name) = (node.program(component), component.program());
        let (program, process) = match (running(node, component), declared) {
            (Some((process, launch)), _) => (as_it_runs(node, process, launch, declared), Some(process)),
            (None, declared) => (declared?.clone(), None),
        };
        let is_kubelet = component == Component::Kubelet;
        let kubelet = is_kubelet.then(|| Kubelet::of_launch(node.files, program.launch.clone()));
        let configz = configz.filter(|_| is_kubelet);
        let documents: Vec<_> = kubelet.iter().flat_map(Kubelet::documents).chain(&program.config).collect();
        let has_own_process = matches!(program.origin, Origin::Unit(_) | Origin::Pod(_));
        let doubt = match process {
            _ if configz.is_some() => None,
            _ if kubelet.as_ref().is_some_and(|it| !it.is_fully_known()) => {
                Some("the kubelet's configuration cannot all be read".into())
            }
            _ if node.extent != Extent::Live => None,
            None => has_own_process.then(|| format!("{name} is not running")),
            Some(process) => documents
                .iter()
                .find(|document| process.started_before(node.files, &document.path))
                .map(|document| format!("{} was written after {name} started", document.path)),
        };
        let evidence = match process {
            _ if configz.is_some() => "the kubelet's /configz".into(),
            Some(process) => format!("{name}'s process {}", process.id),
            None => format!("{name}'s files"),
        };
        Some(Self { program, kubelet, configz, evidence, doubt })
    }
}

/// A workload may run an etcd of its own, so the process that is most like the node's files is taken.
fn running<'a>(node: &'a Node, component: Component) -> Option<(&'a Process, Launch)> {
    let Some(Program { launch: declared, .. }) = node.program(component) else {
        // Only kube-proxy is often started from no file on the node.
        let mut processes = node.processes.iter().filter(|_| component == Component::KubeProxy);
        return processes.find_map(|process| {
            let invocation = process.invocation.as_ref().filter(|it| it.component == component)?;
            Some((process, Launch { view: View::Unknown, ..Launch::new(invocation, node.minor) }))
        });
    };
    let likeness = |live: &Launch| {
        live.line.flags.iter().filter(|flag| declared.value(&flag.name) == live.value(&flag.name)).count()
    };
    let (process, launch) = node.running(declared).max_by_key(|(_, live)| likeness(live))?;
    Some((process, Launch { view: declared.view.clone(), ..launch }))
}

fn as_it_runs(node: &Node, process: &Process, launch: Launch, declared: Option<&Program>) -> Program {
    let at = launch.at.clone();
    let mut program = Program::new(node.files, launch, declared.map_or(Origin::Process, |it| it.origin.clone()));
    program.environment = match process.environment(node.files) {
        Some(variables) => {
            variables.into_iter().map(|(name, value)| (name, Sourced { value, at: at.clone() })).collect()
        }
        None => declared.map(|it| it.environment.clone()).unwrap_or_default(),
    };
    if let Some(flag) = program.launch.line.given("config").filter(|_| declared.is_none()) {
        // The kernel follows this link into the container. In a copy of a node it could lead anywhere.
        let path = format!("/proc/{}/root{}", process.id, flag.value);
        let text = (node.extent == Extent::Live).then(|| node.files.contents(&path).ok()).flatten();
        program.config =
            text.map(|text| Document::new(&flag.value, yaml::parse(&path, &String::from_utf8_lossy(&text))));
    }
    program
}
