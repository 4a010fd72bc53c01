//! What a new user is told before there is a cluster.

use std::path::Path;
use std::process::Command;

fn run(folder: &Path, arguments: &[&str]) -> (i32, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kubeplumb"));
    let output = command.args(arguments).current_dir(folder).env("KUBEPLUMB_HOME", folder).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn each_answer_names_the_next_step() {
    let folder = tempfile::tempdir().unwrap();
    for (arguments, status, advice) in [
        ("check", 2, "`kubeplumb init`"),
        ("init -f other.yaml", 0, "`kubeplumb apply -f other.yaml`"),
        ("init", 0, "`kubeplumb apply`"),
        ("status", 2, "make it with `kubeplumb apply`"),
        ("backup saved.age --kubeconfig theirs", 2, "only from the home that made it"),
    ] {
        let (code, said) = run(folder.path(), &Vec::from_iter(arguments.split(' ')));
        assert!(code == status && said.contains(advice), "{arguments}: {code}: {said}");
    }
}

#[test]
fn the_local_starter_has_the_newest_minor_of_its_source() {
    let folder = tempfile::tempdir().unwrap();
    let starter = |name: &str| {
        let mut init = Command::new(env!("CARGO_BIN_EXE_kubeplumb"));
        init.args(["init", "-f", name]).current_dir(&folder).env("PATH", folder.path()).output().unwrap();
        assert_eq!(run(folder.path(), &["check", name]).0, 0);
        std::fs::read_to_string(folder.path().join(name)).unwrap()
    };
    assert!(starter("release.yaml").contains("kubernetes: \"1.36\""));
    std::os::unix::fs::symlink("/bin/true", folder.path().join("micromamba")).unwrap();
    assert!(starter("conda.yaml").contains("kubernetes: \"1.34\""));
}
