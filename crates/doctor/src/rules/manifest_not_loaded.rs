use kubeplumb_model::Node;
use kubeplumb_model::node::MANIFESTS;
use kubeplumb_model::static_pods;

use super::{Needs, Rule};
use crate::Findings;

pub const RULE: Rule = Rule {
    name: "manifest-not-loaded",
    summary: "The kubelet does not load a manifest",
    explanation: "The kubelet runs static pods only from its `staticPodPath`, which has no default.",
    needs: Needs::Node,
    check,
};

fn check(node: &Node, found: &mut Findings) {
    for kubelet in node.kubelets.iter().filter(|kubelet| kubelet.is_fully_known()) {
        let cause = match kubelet.path_field(&["staticPodPath"]) {
            Some(path) if node.files.same_file(&path.value, MANIFESTS) => continue,
            Some(path) => format!("its staticPodPath is {}, from {}", path.value, path.at),
            None => "it has no staticPodPath and no --pod-manifest-path".into(),
        };
        for pod in static_pods::load(node.files, MANIFESTS).into_iter().filter_map(|manifest| manifest.pod) {
            let place = kubelet.config.as_ref().map_or("the kubelet's config file", |config| &config.path);
            let message = format!("the kubelet does not run the pod {}, because {cause}", pod.name);
            found.warning(&pod.at, message, format!("set `staticPodPath: {MANIFESTS}` in {place}"));
        }
    }
}
