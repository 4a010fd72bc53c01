use kubeplumb_model::Node;
use kubeplumb_model::document::{Document, leaves};
use kubeplumb_model::files::{file_name, join};
use kubeplumb_model::openshift::{FILES, NODE_FOLDER};
use kubeplumb_syntax::yaml;

use super::{Needs, Rule, is_backup};
use crate::Findings;
use crate::wording::{list, short};

pub const RULE: Rule = Rule {
    name: "openshift-not-installed",
    summary: "OpenShift's sync pod fetched a file, and the node does not use it",
    explanation: "The sync pod unpacks a node group's ConfigMap into `/etc/origin/node/tmp`, and should then copy each \
        file up one level. From OpenShift 3.10, the emptyDir quota comes only from `volume-config.yaml` \
        there.",
    needs: Needs::Node,
    check,
};

fn check(node: &Node, found: &mut Findings) {
    let staged = node.files.list(&join(NODE_FOLDER, "tmp")).unwrap_or_default();
    for path in
        staged.iter().filter(|path| path.ends_with(".yaml") && !is_backup(path) && !file_name(path).starts_with('.'))
    {
        let target = join(NODE_FOLDER, file_name(path));
        let Some(Document { root: Some(root), .. }) = Document::load(node.files, path) else { continue };
        let installed = Document::load(node.files, &target);
        let differs = |(keys, leaf): &(Vec<&str>, &yaml::Entry)| {
            installed.as_ref().and_then(|file| file.get(keys)).map(yaml::Node::to_json) != Some(leaf.value.to_json())
        };
        let lost: Vec<_> = leaves(&root)
            .into_iter()
            .take(1000)
            .filter(|(keys, _)| !matches!(keys[0], "kind" | "apiVersion"))
            .filter(differs)
            .collect();
        let state = if installed.is_some() {
            "differs from it"
        } else if node.files.is_missing(&target) {
            "does not exist"
        } else {
            continue;
        };
        if let Some((_, first)) = lost.first() {
            let keys = list(lost.iter().map(|(keys, _)| short(&keys.join("."))));
            let message = format!("{path} was synced, and {target} {state}, so the node runs without {keys}");
            found.warning(&first.key_at, message, format!("copy it to {target}, and restart the node's service"));
        }
    }

    let [(node_config, _), (volume_config, _), _] = FILES;
    let config = node.configs.iter().find(|config| config.document.path == node_config);
    let quota = config.and_then(|config| config.document.get(&["volumeConfig", "localQuota", "perFSGroup"]));
    if let Some(quota) =
        quota.filter(|quota| !quota.is_null() && node.minor >= Some(10) && node.files.is_missing(volume_config))
    {
        let message = "from OpenShift 3.10, volumeConfig.localQuota.perFSGroup in node-config.yaml sets no quota";
        found.warning(&quota.at, message, format!("set localQuota.perFSGroup in {volume_config}"));
    }
}
