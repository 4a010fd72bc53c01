use kubeplumb_model::document::{Document, leaves};
use kubeplumb_model::files::file_name;
use kubeplumb_model::kubelet::Kubelet;
use kubeplumb_model::{Node, SourceKind};

use super::{MAX_FIELDS, Needs, Rule, is_backup};
use crate::Findings;
use crate::values::same;
use crate::wording::{keys, show_json};

pub const RULE: Rule = Rule {
    name: "kubelet-drop-in",
    summary: "The kubelet skips a drop-in, or applies it in an unexpected order",
    explanation: "In `--config-dir` only names that end in `.conf` count. They apply in the order of their text, so \
        `9-a.conf` comes after `10-b.conf` and beats it. A later drop-in merges into maps, and replaces \
        lists.",
    needs: Needs::Node,
    check,
};

fn check(node: &Node, found: &mut Findings) {
    for kubelet in &node.kubelets {
        let skipped = kubelet.skipped.iter().filter(|path| !is_backup(path) && !file_name(path).starts_with('.'));
        for document in
            skipped.filter_map(|path| Document::load(node.files, path)).filter(|file| !file.entries(&[]).is_empty())
        {
            let message = format!(
                "the kubelet skips {} with {}, because its name does not end in .conf",
                document.path,
                keys(&document)
            );
            found.warning(&document.start(), message, "rename it to end in .conf");
        }
        check_order(kubelet, found);
        let has_opted_in = node
            .programs
            .iter()
            .flat_map(|program| &program.environment)
            .any(|(name, _)| name == "KUBELET_CONFIG_DROPIN_DIR_ALPHA");
        if let Some(flag) = kubelet
            .launch
            .line
            .given("config-dir")
            .filter(|_| matches!(kubelet.launch.minor, Some(28 | 29)) && !has_opted_in)
        {
            let message =
                "before 1.30, the kubelet exits on --config-dir unless KUBELET_CONFIG_DROPIN_DIR_ALPHA is set";
            found.error(&flag.word.at, message, "add `Environment=KUBELET_CONFIG_DROPIN_DIR_ALPHA=on` to the unit");
        }
    }
}

fn check_order(kubelet: &Kubelet, found: &mut Findings) {
    let number = |path: &str| file_name(path).split(|c: char| !c.is_ascii_digit()).next()?.parse::<u64>().ok();
    for (path, entry) in kubelet.drop_ins.iter().flat_map(|document| &document.root).flat_map(leaves).take(MAX_FIELDS) {
        let Some(winner) = kubelet.field_sources(&path).into_iter().next() else { continue };
        let looks_earlier =
            number(&winner.at.file).zip(number(&entry.key_at.file)).is_some_and(|(won, lost)| won < lost);
        if winner.kind == SourceKind::DropIn && looks_earlier && !same(&winner.value, &entry.value.to_json()) {
            let (field, file) = (path.join("."), &winner.at.file);
            let message = format!(
                "{file} sorts after this file as text, so the kubelet uses its {} for {field}",
                show_json(&field, &winner.value)
            );
            found.warning(&entry.key_at, message, "give the files' numbers the same count of digits");
        }
    }
}
