//! Judges each node of a cluster, and then the nodes together.

mod differences;
mod upgrade;

use std::collections::BTreeMap;

use kubeplumb_model::document::Document;
use kubeplumb_model::{Extent, Files, Node, Versions, version};
use kubeplumb_syntax::{Diagnostic, Location, Severity, yaml};
use serde::Serialize;

use self::differences::Settings;
use crate::watched::Watched;
use crate::{Report, cis};

#[derive(Debug, Clone, Copy, Default)]
pub struct Options {
    /// The minor version of an upgrade that is planned.
    pub upgrade_to: Option<u32>,
    pub cis: bool,
}

/// What the API tells of a node.
#[derive(Debug, Clone, Default)]
pub struct NodeInfo {
    pub name: String,
    /// Nodes with the same role and pool should be alike.
    pub pool: String,
    pub addresses: Vec<String>,
    pub kubelet_version: String,
    /// Such as `containerd://2.1.4`.
    pub runtime_version: String,
    /// The answer of the kubelet's /configz.
    pub configz: Option<String>,
}

pub struct Examined {
    report: Report,
    settings: Settings,
}

#[derive(Debug, Default, Serialize)]
pub struct ClusterReport {
    pub nodes: Vec<NodeState>,
    /// The worst first.
    pub findings: Vec<OnNode<Diagnostic>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cis: Vec<OnNode<cis::Check>>,
}

#[derive(Debug, Serialize)]
pub struct NodeState {
    pub name: String,
    pub state: Health,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    Sound,
    Faulty,
    Unknown,
}

#[derive(Debug, Serialize)]
pub struct OnNode<T> {
    pub node: String,
    #[serde(flatten)]
    pub item: T,
}

pub fn examine(files: &dyn Files, info: &NodeInfo, options: Options) -> Examined {
    let containerd = info.runtime_version.strip_prefix("containerd://").map(|it| it.trim_start_matches('v').into());
    let versions = Versions { stated: None, kubelet: version::minor(&info.kubelet_version, 1), containerd };
    let watched = Watched::new(files);
    let node = Node::read(&watched, Extent::Live, versions.clone());
    let mut report = crate::judge(&node, &watched);
    if let Some(minor) = options.upgrade_to {
        let upgraded = crate::examine(files, Extent::Live, Versions { stated: Some(minor), ..versions });
        let obstacles = upgrade::obstacles(&node, info, minor, &report.findings, upgraded.findings);
        report.findings.extend(obstacles);
    }
    if options.cis {
        let parsed = info.configz.as_deref().and_then(|text| yaml::parse("/configz", text).ok());
        let root = parsed.and_then(|documents| documents.first()?.get("kubeletconfig").cloned());
        cis::add_to(&mut report, &node, root.map(|root| Document::new("/configz", Ok(vec![root]))).as_ref());
    }
    Examined { report, settings: differences::settings(&node, info) }
}

impl Examined {
    /// A node on which no kubelet is found was not understood, whatever else was.
    pub fn has_kubelet(&self) -> bool {
        self.settings.has_kubelet
    }
}

impl ClusterReport {
    /// An error says why the node could not be read.
    pub fn new(nodes: Vec<(NodeInfo, Result<Examined, String>)>) -> Self {
        let mut whole = Self::default();
        let read = nodes.iter().filter_map(|(info, examined)| Some((info, &examined.as_ref().ok()?.settings)));
        let differences = differences::among(read);
        for (NodeInfo { name, .. }, examined) in nodes {
            let (state, findings, checks) = match examined {
                Ok(Examined { report, .. }) => {
                    (if report.is_well() { Health::Sound } else { Health::Faulty }, report.findings, report.cis)
                }
                Err(cause) => {
                    let message = format!("the node could not be read, so its state is unknown: {cause}");
                    let help = "run `kubeplumb doctor` on the node itself, or give a copy of its files to --root";
                    let unknown = Diagnostic::error("not-examined", Location::line("/", 1), message, help);
                    (Health::Unknown, vec![unknown.with_severity(Severity::Warning)], Vec::new())
                }
            };
            whole.findings.extend(findings.into_iter().map(|item| OnNode { node: name.clone(), item }));
            whole.cis.extend(checks.into_iter().map(|item| OnNode { node: name.clone(), item }));
            whole.nodes.push(NodeState { name, state });
        }
        whole.findings.extend(differences);
        whole.findings.sort_by_key(|finding| finding.item.severity);
        whole
    }

    /// Each finding once, with the nodes that share it. Their names and process IDs may differ in it.
    pub fn grouped(&self) -> Vec<(&Diagnostic, Vec<&str>)> {
        let (mut groups, mut places) = (Vec::new(), BTreeMap::new());
        for OnNode { node, item } in &self.findings {
            let key = (item.rule, without_ids(&item.at.file), without_ids(&item.message.replace(node, "")));
            let place = *places.entry(key).or_insert(groups.len());
            if place == groups.len() {
                groups.push((item, Vec::new()));
            }
            groups[place].1.push(node.as_str());
        }
        groups.iter_mut().for_each(|(_, nodes)| nodes.dedup());
        groups
    }
}

fn without_ids(text: &str) -> String {
    ["/proc/", "process "].into_iter().fold(text.to_owned(), |text, mark| {
        text.split(mark).map(|part| part.trim_start_matches(|c: char| c.is_ascii_digit())).collect()
    })
}
