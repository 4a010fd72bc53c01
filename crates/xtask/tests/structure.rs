//! What ARCHITECTURE.md says of the code's shape.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use regex::Regex;

fn crates() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// Each file's path below `src`, and its text without its tests.
fn sources(folder: &Path) -> Vec<(String, String)> {
    let (root, tests) = (folder.join("src"), Regex::new(r"#\[cfg\(test\)\]\nmod \w+ \{").unwrap());
    let files = walkdir::WalkDir::new(&root).into_iter().flatten().map(walkdir::DirEntry::into_path);
    let read = |path: PathBuf| {
        let name = path.strip_prefix(&root).ok()?.to_str()?.strip_suffix(".rs").filter(|it| !it.ends_with("tests"))?;
        Some((name.to_owned(), tests.split(&std::fs::read_to_string(&path).ok()?).next()?.to_owned()))
    };
    files.filter_map(read).collect()
}

/// The first names of the paths that follow `prefix::`, which may be a group of them in braces.
fn names_after(prefix: &str, text: &str) -> Vec<String> {
    let paths = Regex::new(&format!(r"\b{prefix}::(\w+|\{{[^;]*\}})")).unwrap();
    let first = Regex::new(r"(?:^\{?|,)\s*(\w+)").unwrap();
    let names = |path: &str| Vec::from_iter(first.captures_iter(path).map(|found| found[1].to_owned()));
    paths.captures_iter(text).flat_map(|found| names(&found[1])).collect()
}

/// The top-level modules that are in a circle of imports, or import one that is.
fn circling(files: &[(String, String)]) -> Vec<String> {
    let top = |name: &str| name.split('/').next().unwrap().to_owned();
    let mut imports: BTreeMap<_, _> = files.iter().map(|(name, _)| (top(name), BTreeSet::new())).collect();
    let mut owners: BTreeMap<_, _> = imports.keys().map(|module| (module.clone(), module.clone())).collect();
    for (_, root) in files.iter().filter(|(name, _)| name == "lib") {
        for module in imports.keys() {
            owners.extend(names_after(&format!("use {module}"), root).into_iter().map(|name| (name, module.clone())));
        }
    }
    for (name, text) in files {
        let module = top(name);
        let is_top = name.trim_end_matches("/mod") == module;
        let names = names_after(if is_top { "(?:crate|super)" } else { "crate" }, text);
        let others = names.iter().filter_map(|name| owners.get(name)).filter(|other| **other != module);
        imports.get_mut(&module).unwrap().extend(others.cloned());
    }
    while let Some(leaf) = imports.iter().find(|(_, others)| others.iter().all(|it| !imports.contains_key(it))) {
        imports.remove(&leaf.0.clone());
    }
    imports.into_keys().collect()
}

#[test]
fn a_circle_is_found_also_through_the_crates_root() {
    let files = |b: &str| {
        [("lib", "pub use a::{A, Other};"), ("a", "use crate::b::B;"), ("b/part", b)]
            .map(|(name, text)| (name.into(), text.into()))
    };
    assert_eq!(circling(&files("use crate::{Other, X};")), ["a", "b"]);
    assert_eq!(circling(&files("use super::Other;")), [""; 0]);
}

#[test]
fn no_crate_has_a_circle_of_imports() {
    let folders = std::fs::read_dir(crates()).unwrap().flatten();
    let mut circles = BTreeMap::from_iter(folders.map(|it| (it.file_name(), circling(&sources(&it.path())))));
    circles.retain(|_, modules| !modules.is_empty());
    assert_eq!(circles, BTreeMap::new());
}

#[test]
fn the_planner_has_no_input_output_clock_or_randomness() {
    let impure =
        Regex::new(r"std::(fs|env|net|process|thread)|fs_err|\basync\b|::now\(|random_hex|::random\(|println").unwrap();
    let files = sources(&crates().join("plan"));
    assert!(files.len() > 10);
    files.iter().for_each(|(name, text)| assert_eq!(impure.find(text).map(|it| it.as_str()), None, "in {name}"));
}
