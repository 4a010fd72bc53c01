//! Finds the paths that a static pod's configuration files name, such as a plugin's file or a webhook's kubeconfig.

use std::path::{Component as Part, Path, PathBuf};

use kubeplumb_catalog::PathUse;
use serde_json::Value;

/// In admission, authorization, egress and scheduler configurations, and in kubeconfigs.
const FILE_KEYS: [&str; 10] = [
    "path",
    "kubeConfigFile",
    "kubeconfig",
    "certificate-authority",
    "client-certificate",
    "client-key",
    "tokenFile",
    "caBundle",
    "clientCert",
    "clientKey",
];
/// A KMS plugin's and an egress proxy's. A socket is made anew when its server restarts, so its folder is mounted.
const SOCKET_KEYS: [&str; 2] = ["endpoint", "udsName"];

/// `path` is where the pod sees the file. One that is no YAML names nothing.
pub fn named_in(path: &str, content: &[u8]) -> Vec<(String, PathUse)> {
    let mut found = Vec::new();
    walk(&serde_saphyr::from_slice(content).unwrap_or_default(), &mut |key, text| {
        let socket = text.strip_prefix("unix://").unwrap_or(text);
        if FILE_KEYS.contains(&key) && !text.is_empty() {
            found.push((beside(path, text), PathUse::ReadsFile));
        } else if SOCKET_KEYS.contains(&key) && socket.starts_with('/') && !socket.starts_with("/@") {
            found.push((socket.to_owned(), PathUse::WritesFile));
        }
    });
    found
}

fn walk(value: &Value, visit: &mut dyn FnMut(&str, &str)) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| walk(item, visit)),
        Value::Object(map) => {
            for (key, value) in map {
                match value.as_str() {
                    // Only an admission plugin's `path` is a file's.
                    Some(text) if key != "path" || map.contains_key("name") => visit(key, text),
                    _ => walk(value, visit),
                }
            }
        }
        _ => {}
    }
}

/// A relative path starts from the file that names it.
fn beside(file: &str, named: &str) -> String {
    let mut path = PathBuf::new();
    for part in Path::new(file).with_file_name("").join(named).components() {
        if part == Part::ParentDir { _ = path.pop() } else { path.push(part) }
    }
    path.to_string_lossy().into_owned()
}
