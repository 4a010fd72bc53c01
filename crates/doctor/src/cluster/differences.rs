//! Where nodes of one pool differ.

use std::collections::{BTreeMap, BTreeSet};

use kubeplumb_catalog::Component;
use kubeplumb_model::Node;
use kubeplumb_model::document::leaves;
use kubeplumb_model::kubelet::Kubelet;
use kubeplumb_syntax::{Diagnostic, Location, Severity, Sourced};

use super::{NodeInfo, OnNode};
use crate::values::text;
use crate::wording::{list, show};

/// These name the machine, or tell how it came to join.
const OWN_TO_A_NODE: [&str; 8] = [
    "--hostname-override",
    "--initial-cluster",
    "--initial-cluster-state",
    "--node-ip",
    "--node-labels",
    "--provider-id",
    "podCIDR",
    "providerID",
];

pub struct Settings {
    pub has_kubelet: bool,
    /// By the program, and the flag or field.
    values: BTreeMap<(&'static str, String), Sourced<String>>,
    /// Where to point at a setting that a program lacks.
    starts: BTreeMap<&'static str, Location>,
}

pub fn settings(node: &Node, info: &NodeInfo) -> Settings {
    let (mut values, mut starts) = (BTreeMap::new(), BTreeMap::new());
    let mut add = |program, name: String, value: String, at: &Location| {
        if !OWN_TO_A_NODE.contains(&name.as_str()) {
            values.insert((program, name), Sourced { value: anonymous(&value, info), at: at.clone() });
        }
    };
    for launch in node.launches() {
        starts.insert(launch.program(), launch.at.clone());
        for flag in &launch.line.flags {
            let value = launch.value(&flag.name).unwrap_or_default();
            add(launch.program(), format!("--{}", flag.name), text(&value), &flag.word.at);
        }
        if launch.component == Component::Kubelet {
            add(launch.program(), "version".into(), info.kubelet_version.clone(), &launch.at);
            add(launch.program(), "container runtime".into(), info.runtime_version.clone(), &launch.at);
        }
    }
    let of_kubelet = node.kubelets.iter().flat_map(Kubelet::documents).map(|it| ("kubelet", it));
    let of_containerd = node.containerd.iter().flat_map(|it| &it.documents).map(|it| ("containerd", it));
    let of_programs = node.programs.iter().filter_map(|it| Some((it.launch.program(), it.config.as_ref()?)));
    for (program, document) in of_kubelet.chain(of_containerd).chain(of_programs) {
        starts.entry(program).or_insert_with(|| document.start());
        for (path, entry) in document.root.iter().flat_map(leaves) {
            add(program, path.join("."), text(&entry.value.to_json()), &entry.key_at);
        }
    }
    Settings { has_kubelet: !node.kubelets.is_empty() || node.rancher.is_some(), values, starts }
}

/// With a word in place of the node's own name and addresses.
fn anonymous(value: &str, NodeInfo { name, addresses, .. }: &NodeInfo) -> String {
    let is_in_name = |c: char| c.is_alphanumeric() || ".-".contains(c);
    let piece = |piece: &str| {
        let word = piece.trim_end_matches(|c| !is_in_name(c));
        if word == name || addresses.iter().any(|it| it == word) { piece.replace(word, "NODE") } else { piece.into() }
    };
    let of_ipv6 = addresses.iter().filter(|address| address.contains(':'));
    let value = of_ipv6.fold(value.to_owned(), |value, address| value.replace(address, "NODE"));
    value.split_inclusive(|c| !is_in_name(c)).map(piece).collect()
}

/// A note for each setting in which a node is unlike most of its pool.
pub fn among<'a>(nodes: impl Iterator<Item = (&'a NodeInfo, &'a Settings)>) -> Vec<OnNode<Diagnostic>> {
    let mut pools: BTreeMap<&str, Vec<_>> = BTreeMap::new();
    nodes.for_each(|(info, settings)| pools.entry(&info.pool).or_default().push((&info.name, settings)));
    let mut notes = Vec::new();
    for pool in pools.values() {
        for key in pool.iter().flat_map(|(_, settings)| settings.values.keys()).collect::<BTreeSet<_>>() {
            let (program, name) = key;
            let mut by_value: BTreeMap<Option<&str>, Vec<_>> = BTreeMap::new();
            for node in pool.iter().filter(|(_, settings)| settings.starts.contains_key(program)) {
                by_value.entry(node.1.values.get(key).map(|it| it.value.as_str())).or_default().push(node);
            }
            // In a tie, the nodes that set it are the odd ones, since they have a line to point at.
            let Some((usual, most)) = by_value.iter().rev().max_by_key(|(_, nodes)| nodes.len()) else { continue };
            let describe = |value: &Option<&str>| value.map_or("not set".into(), |value| show(name, value));
            let others = list(most.iter().map(|(node, _)| node));
            for (value, nodes) in by_value.iter().filter(|(value, _)| *value != usual) {
                let message =
                    format!("{program}'s {name} is {} here, and {} on {others}", describe(value), describe(usual));
                for (node, settings) in nodes {
                    let at = settings.values.get(key).map_or(&settings.starts[program], |it| &it.at).clone();
                    let help = "make them the same, unless the difference is meant";
                    let item = Diagnostic::error("nodes-differ", at, &message, help).with_severity(Severity::Note);
                    notes.push(OnNode { node: (*node).clone(), item });
                }
            }
        }
    }
    notes
}
