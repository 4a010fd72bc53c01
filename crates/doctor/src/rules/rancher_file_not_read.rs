use kubeplumb_model::Node;
use kubeplumb_model::document::Document;

use super::{Needs, Rule, is_backup};
use crate::Findings;
use crate::wording::keys;

pub const RULE: Rule = Rule {
    name: "rancher-file-not-read",
    summary: "k3s or RKE2 does not read a file",
    explanation: "They read `config.yaml`, the files in `config.yaml.d` that end in `.yaml` or `.yml`, and \
        `registries.yaml`, all in their own folder below `/etc/rancher`. A file with nearly one of those \
        names is ignored.",
    needs: Needs::Node,
    check,
};

fn check(node: &Node, found: &mut Findings) {
    let Some(rancher) = &node.rancher else { return };
    let (main, registries) = (&rancher.path, rancher.registries_path());
    let folder = format!("/etc/rancher/{}", rancher.product());
    let mut wrong: Vec<(String, String)> = Vec::new();
    wrong.extend(rancher.skipped.iter().map(|path| (path.clone(), "rename it to end in .yaml".into())));
    for name in ["config.d", "conf.d", "config.yml.d"] {
        let paths = node.files.list(&format!("{folder}/{name}")).unwrap_or_default();
        wrong.extend(paths.into_iter().map(|path| (path, format!("move it to {main}.d"))));
    }
    let misnamed = ["config.yml", "config.yaml", "config", "config.json"].map(|name| format!("{folder}/{name}"));
    wrong.extend(
        misnamed
            .into_iter()
            .chain(["/etc/rancher/config.yaml".into()])
            .map(|path| (path, format!("move its settings to {main}"))),
    );
    wrong.extend(
        ["registries.yml", "registry.yaml"].map(|name| (format!("{folder}/{name}"), format!("name it {registries}"))),
    );

    let is_read = |path: &str| {
        [main, &registries].iter().any(|read| node.files.same_file(read, path))
            || rancher.documents.iter().any(|document| document.path == path)
    };
    for (path, help) in
        wrong.into_iter().filter(|(path, _)| !is_backup(path) && !node.files.is_folder(path) && !is_read(path))
    {
        let document = Document::load(node.files, &path)
            .filter(|document| !document.entries(&[]).is_empty() && document.get(&["apiVersion"]).is_none());
        if let Some(document) = document {
            found.warning(
                &document.start(),
                format!("{} does not read {path} with {}", rancher.role, keys(&document)),
                help,
            );
        }
    }
}
