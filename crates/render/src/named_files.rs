//! Finds the files that other files name, such as a plugin's file, a webhook's kubeconfig or a unit's environment.

use std::path::{Component as Part, Path, PathBuf};

use kubeplumb_catalog::PathUse;
use kubeplumb_protocol::{Bundle, File, Reader};
use serde_json::Value;

use crate::draft::Draft;

/// In admission, authorization, egress and scheduler configurations, and in kubeconfigs.
const FILE_KEYS: [&str; 13] = [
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
    "caFile",
    "certFile",
    "keyFile",
];
/// A KMS plugin's and an egress proxy's. A socket is made anew when its server restarts, so its folder is mounted.
const SOCKET_KEYS: [&str; 2] = ["endpoint", "udsName"];

/// `path` is where the pod sees the file. One that is no YAML names nothing.
///
/// A relative name counts only if `is_declared`, since it may be a secret under the wrong key, and mounts are public.
pub fn named_in(path: &str, content: &[u8], is_declared: impl Fn(&str) -> bool) -> Vec<(String, PathUse)> {
    let mut found = Vec::new();
    walk(&serde_saphyr::from_slice(content).unwrap_or_default(), &mut |key, text| {
        let socket = text.strip_prefix("unix://").unwrap_or(text);
        if FILE_KEYS.contains(&key) && (text.starts_with('/') || is_declared(&beside(path, text))) {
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

/// A unit reads each declared file whose path, or folder with a `*`, is written in a file that it reads.
pub fn follow_for_units(Draft { bundle: Bundle { files, settings, .. }, secrets }: &mut Draft) {
    let of_file =
        |(path, file): (&String, &File)| Vec::from_iter(file.readers.iter().map(|it| (path.clone(), it.clone())));
    let mut read: Vec<(String, Reader)> =
        files.iter().flat_map(of_file).filter(|(_, reader)| reader.unit().is_some()).collect();
    while let Some((path, reader)) = read.pop() {
        let text = String::from_utf8_lossy(secrets.bytes(&files[&path].content).unwrap_or_default()).into_owned();
        let lines = text.lines().filter(|line| !line.trim_start().starts_with(['#', ';']));
        let words = lines.flat_map(|line| line.split(|c: char| c.is_whitespace() || "=\"',;[]".contains(c)));
        for named in words.map(|word| word.trim_start_matches('-')).filter(|word| word.starts_with('/')) {
            let start = named.split_once('*').map(|(start, _)| start).filter(|start| start.len() > 1);
            let from = start.unwrap_or(named).to_owned();
            let matching =
                files.range_mut(from..).take_while(|(path, _)| start.map_or(*path == named, |it| path.starts_with(it)));
            let end = named.rsplit_once('*').map_or("", |(_, end)| end);
            let counts = |path: &str| path.ends_with(end) && settings.contains_key(&format!("files.{path}"));
            for (path, file) in matching.filter(|(path, _)| counts(path)) {
                read.extend(file.readers.insert(reader.clone()).then(|| (path.clone(), reader.clone())));
            }
        }
    }
}
