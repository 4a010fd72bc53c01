use std::collections::BTreeMap;

use kubeplumb_model::Node;
use kubeplumb_model::static_pods::Pod;

use super::{Needs, Rule, is_backup};
use crate::Findings;
use crate::wording::{list, name_in};

pub const RULE: Rule = Rule {
    name: "manifest-duplicate",
    summary: "Two files among the manifests declare one pod",
    explanation: "The kubelet loads every file in its manifests folder whose name does not start with a dot, whatever \
        it ends in. Of two that declare the same pod it runs one, and that can be the backup, so an edit \
        never arrives.",
    needs: Needs::Node,
    check,
};

fn check(node: &Node, found: &mut Findings) {
    let mut by_name: BTreeMap<_, Vec<&Pod>> = BTreeMap::new();
    for pod in node.manifests.iter().flat_map(|manifest| &manifest.pod) {
        by_name.entry((&pod.namespace, &pod.name)).or_default().push(pod);
    }
    let help = "move it out of the folder";
    for pods in by_name.values_mut() {
        pods.sort_by_key(|pod| (is_backup(&pod.at.file), pod.at.file.len()));
        let (original, copies) = (pods[0], &pods[1..]);
        for copy in copies {
            let (file, name, other) = (&copy.at.file, &copy.name, &original.at.file);
            let changed = Some(differing_flags(original, copy)).filter(|flags| !flags.is_empty());
            let changed = changed.map(|flags| format!("; they differ in {flags}")).unwrap_or_default();
            found.error(
                &copy.at,
                format!("{file} declares the pod {name}, as {other} does, and the kubelet runs only one{changed}"),
                help,
            );
        }
        if copies.is_empty() && is_backup(&original.at.file) {
            let message = format!(
                "the kubelet runs the pod {} from {}, whatever the file's name ends in",
                original.name, original.at.file
            );
            found.warning(&original.at, message, format!("to stop the pod, {help}; to keep it, name the file .yaml"));
        }
    }
}

fn differing_flags(a: &Pod, b: &Pod) -> String {
    let Some((a, b)) = a.launches().next().zip(b.launches().next()) else { return String::new() };
    let mut names: Vec<_> = a.line.flags.iter().chain(&b.line.flags).map(|flag| &flag.name).collect();
    names.sort();
    list(names.into_iter().filter(|name| a.value(name) != b.value(name)).map(|name| format!("--{}", name_in(name))))
}
