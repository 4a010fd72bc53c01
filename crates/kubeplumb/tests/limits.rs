//! Input at or past a limit gets a clear answer.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use serde_json::{Value, json};

/// Runs beside a spec with these files, in too little memory to read an endless one.
fn run(files: Value, arguments: &str) -> (Option<i32>, String) {
    let folder = tempfile::tempdir().unwrap();
    let spec = json!({
        "apiVersion": "kubeplumb/v1", "kind": "Cluster", "name": "a", "kubernetes": "1.34.3",
        "provider": "local", "binaries": "conda-forge", "controlPlane": {"files": files},
    });
    fs::write(folder.path().join("cluster.yaml"), format!("{spec:#}")).unwrap();
    let mut command = Command::new("sh");
    command.args(["-c", &format!("ulimit -v 1000000; exec \"$0\" {arguments}"), env!("CARGO_BIN_EXE_kubeplumb")]);
    command.current_dir(folder.path()).env("KUBEPLUMB_HOME", folder.path()).env("KUBEPLUMB_CACHE", folder.path());
    let output = command.output().unwrap();
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn an_endless_file_is_refused_for_its_size() {
    let secret = json!({"/etc/token": {"secretFrom": {"file": "/dev/zero"}}});
    for (files, arguments) in
        [(secret, "plan"), (json!({}), "status --kubeconfig /dev/zero"), (json!({}), "trust --reset /dev/zero")]
    {
        let (code, said) = run(files, arguments);
        assert!(code == Some(2) && said.contains("is larger than"), "{arguments}: {code:?}: {said}");
    }
}

#[test]
fn a_group_takes_as_many_files_as_the_manual_says() {
    let row = include_str!("../../../docs/spec.md").lines().find(|line| line.contains("as a node's proof lists"));
    let promised: usize =
        row.unwrap().split("about ").nth(1).unwrap().split([' ', ',']).next().unwrap().parse().unwrap();
    let check = |count| {
        let file = |number| (format!("/etc/example.d/{number:04}.conf"), json!({"content": "key = value\n"}));
        run(json!((0..count).map(file).collect::<BTreeMap<_, _>>()), "check")
    };
    let (code, said) = check(promised);
    assert_eq!(code, Some(0), "{said}");
    assert!(check(promised * 5 / 4).1.contains("size limit of a node's proof"));
}
