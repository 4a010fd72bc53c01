#![allow(dead_code, reason = "each test target uses its own part")]

use std::fs;
use std::path::{Path, PathBuf};

use kubeplumb_import::{Given, Imported, Refusal, Result, openshift};
use kubeplumb_spec::PLACEHOLDER;
use kubeplumb_syntax::{Diagnostic, Severity, yaml};
use serde_json::Value;
use tempfile::TempDir;

pub fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(path)
}

pub fn given() -> Given {
    Given { kubernetes: Some("1.34".into()), ..Given::default() }
}

pub fn folder_of(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

/// The first file is the inventory.
pub fn import_files(files: &[(&str, &str)]) -> Result<Imported> {
    openshift::import(&folder_of(files).path().join(files[0].0), &[], &given())
}

/// One master, and these variables from line 4 on.
pub fn import_variables(variables: &str) -> Result<Imported> {
    import_files(&[("hosts", &format!("[masters]\nm1\n[all:vars]\n{variables}\n"))])
}

/// Puts its example in the place of each placeholder.
pub fn filled(spec: &str) -> String {
    let fill = |line: &str| line.replace(PLACEHOLDER, line.rsplit("such as ").next().unwrap());
    spec.lines().map(fill).collect::<Vec<_>>().join("\n")
}

/// The spec as JSON, which must pass its checks once it is filled in.
#[track_caller]
pub fn checked(imported: &Imported) -> Value {
    let checked = kubeplumb_spec::parse("spec", &filled(&imported.spec), Path::new("/"));
    assert!(checked.spec.is_some(), "{:#?}\n{}", checked.findings, imported.spec);
    yaml::parse("spec", &imported.spec).unwrap()[0].to_json()
}

/// The one finding that says `text`.
#[track_caller]
pub fn saying<'a>(imported: &'a Imported, text: &str) -> &'a Diagnostic {
    let found: Vec<_> = imported.findings.iter().filter(|finding| finding.message.contains(text)).collect();
    assert_eq!(found.len(), 1, "`{text}` in {:#?}", imported.findings);
    found[0]
}

#[track_caller]
pub fn warns(imported: &Imported, text: &str, rule: &str, line: usize) {
    let finding = saying(imported, text);
    assert_eq!((finding.severity, finding.rule, finding.at.line), (Severity::Warning, rule, line), "{finding:?}");
}

/// The first error's rule and line.
#[track_caller]
pub fn refused(result: Result<Imported>) -> (&'static str, usize) {
    let Refusal(errors) = result.unwrap_err();
    (errors[0].rule, errors[0].at.line)
}
