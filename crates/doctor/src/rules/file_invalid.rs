use kubeplumb_model::config::{Config, Format};
use kubeplumb_model::{Extent, Node};
use kubeplumb_syntax::Location;

use super::{Needs, Rule};
use crate::Findings;
use crate::redact::mask;
use crate::wording::{list, short};

pub const RULE: Rule = Rule {
    name: "file-invalid",
    summary: "A program cannot read a file, or reads only part of it",
    explanation: "A YAML, JSON or TOML file with a syntax error stops its reader; for a manifest, the pod stops. The \
        kubelet and kube-proxy also need the right `apiVersion` and `kind`, and read only a file's first \
        document. Most files that a flag names may not be empty.",
    needs: Needs::File,
    check,
};

/// The API server runs on with some others empty.
const NEVER_EMPTY: [&str; 6] = [
    "AuthenticationConfiguration",
    "AuthorizationConfiguration",
    "CredentialProviderConfig",
    "EgressSelectorConfiguration",
    "EncryptionConfiguration",
    "Policy",
];

fn check(node: &Node, found: &mut Findings) {
    for Config { format, document, .. } in &node.configs {
        let (reader, path) = (format.reader(), &document.path);
        if let Some(error) = &document.error {
            found.error(&error.at, format!("{reader} cannot read this file: {}", mask(&error.message)), &error.help);
        }
        let needs_contents = *format == Format::Scheduler || NEVER_EMPTY.iter().any(|kind| format.is(kind));
        if needs_contents && document.root.is_none() && document.error.is_none() && node.extent != Extent::Partial {
            let message = format!("{path} holds no settings, so {reader} exits");
            found.error(&document.start(), message, "restore what it held");
        }
        if let Some(second) = document.later.first().filter(|_| *format != Format::K0s) {
            let keys = list(second.entries().iter().map(|entry| short(&entry.key)));
            let message = format!("{reader} reads only the first document in {path}, and ignores this one with {keys}");
            found.warning(&second.at, message, "merge the documents, or give each a file of its own");
        }
        if matches!(format, Format::Docker | Format::Network) && document.error.is_none() {
            let text = node.files.read(path).unwrap_or_default();
            if let Some(error) =
                serde_json::from_str::<serde_json::Value>(&text).err().filter(|_| !text.trim().is_empty())
            {
                let message = format!("{reader} cannot read this file as JSON: {error}");
                found.error(&Location::line(path, error.line().max(1)), message, "check the commas and quotes");
            }
        }
        let is_skipped = document.root.is_none() && (*format == Format::Pod || document.error.is_some());
        let Some((kind, api_version)) = format.header().filter(|_| !is_skipped) else { continue };
        for (key, wanted) in [("kind", kind), ("apiVersion", api_version)] {
            let stated = document.text(&[key]);
            if stated != Some(wanted) {
                let at = document.get(&[key]).map_or(document.start(), |node| node.at.clone());
                let fault =
                    stated.map_or(format!("has no {key}"), |stated| format!("has the {key} `{}`", short(stated)));
                let help = match format {
                    Format::Pod => {
                        "a static pod needs `apiVersion: v1` and `kind: Pod`; move any other file out of the folder"
                            .into()
                    }
                    _ => format!("start it with `apiVersion: {api_version}` and `kind: {kind}`"),
                };
                found.error(&at, format!("{path} {fault}, so {reader} refuses it"), help);
                break;
            }
        }
    }
}
