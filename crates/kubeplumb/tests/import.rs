//! `import` of files: its streams and its exit status.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

fn run(arguments: &[&str]) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kubeplumb"));
    let output = command
        .args(arguments)
        .current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/migration"))
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

fn with_file<T>(text: &str, with: impl Fn(&str) -> T) -> T {
    let file = tempfile::NamedTempFile::with_suffix(".yaml").unwrap();
    fs::write(&file, text).unwrap();
    with(file.path().to_str().unwrap())
}

fn check(spec: &str) -> (i32, Value) {
    let (code, report, _) = with_file(spec, |path| run(&["check", path, "-o", "json"]));
    (code, serde_json::from_str::<Value>(&report).unwrap()["findings"].take())
}

#[test]
fn check_refuses_a_spec_until_its_placeholders_are_filled() {
    let (code, spec, findings) = run(&["import", "magnum", "template.json", "cluster.json"]);
    assert!(code == 1 && findings.contains("`kubernetes` needs"), "{findings}");
    let (code, findings) = check(&spec);
    assert_eq!((code, &findings[0]["rule"], &findings[0]["line"]), (1, &"placeholder".into(), &6.into()));
    let (code, findings) = check(&spec.replace("<FILL IN>", "1.34"));
    assert_eq!((code, &findings[0]["rule"], &findings[1]), (0, &"open-to-all".into(), &Value::Null));
}

#[test]
fn notes_alone_exit_with_0() {
    let (code, report, _) = run(&[
        "import",
        "openshift-ansible",
        "hosts",
        "-e",
        "openshift_clusterid=a",
        "--kubernetes=1.34",
        "-o",
        "json",
    ]);
    let report: Value = serde_json::from_str(&report).unwrap();
    assert_eq!((code, &report["findings"][0]["severity"]), (0, &"note".into()));
    assert_eq!(check(report["spec"].as_str().unwrap()).0, 0);
}

#[test]
fn bad_input_exits_with_2_and_prints_no_spec() {
    let (code, spec, findings) =
        with_file("masters:\n  hosts: [a]\n", |path| run(&["import", "openshift-ansible", path]));
    assert!(code == 2 && spec.is_empty() && findings.contains(".yaml:2"), "{findings}");
    let (code, spec, error) = run(&["import", "magnum", "template.json", "--kubernetes", "1.20"]);
    assert!(code == 2 && spec.is_empty() && error.contains("1.33"), "{error}");
}
