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

#[test]
fn the_help_has_every_command_under_a_job() {
    let folder = tempfile::tempdir().unwrap();
    let (help, _) = (run(folder.path(), &["--help"]).1, run(folder.path(), &["manual", "."]));
    let pages = std::fs::read_dir(&folder).unwrap().map(|page| page.unwrap().file_name().into_string().unwrap());
    let commands = Vec::from_iter(
        pages.filter_map(|page| Some(page.strip_prefix("kubeplumb-")?.split(['-', '.']).next()?.to_owned())),
    );
    assert!(commands.contains(&"node".into()) && help.contains("Change a cluster:\n  plan "), "{help}");
    commands.iter().for_each(|command| assert!(help.contains(&format!("\n  {command} ")), "{command}"));
    assert!(run(folder.path(), &["node", "--help"]).1.contains("reset"));
}

#[test]
fn on_a_terminal_nothing_is_wider_than_it_and_a_pipe_gets_whole_lines() {
    let folder = tempfile::tempdir().unwrap();
    let spec = "apiVersion: kubeplumb/v1\nkind: Cluster\nname: a\nkubernetes: '1.34'\ndefaults: {kubelet: {cgroupDriver: cgroupfs}}\n";
    std::fs::write(folder.path().join("bad.yaml"), spec).unwrap();
    for arguments in ["--help", "apply --help", "check bad.yaml", "plan -f bad.yaml", "status"] {
        let command = format!("stty cols 60 rows 40; '{}' {arguments}", env!("CARGO_BIN_EXE_kubeplumb"));
        let mut terminal = Command::new("script");
        let shown = terminal.args(["-qc", &command, "/dev/null"]).current_dir(&folder).output().unwrap().stdout;
        let widest = |text: &str| text.lines().map(console::measure_text_width).max().unwrap();
        assert!((40..=60).contains(&widest(&String::from_utf8_lossy(&shown))), "{}", String::from_utf8_lossy(&shown));
        assert!(widest(&run(folder.path(), &Vec::from_iter(arguments.split(' '))).1) > 60, "{arguments}");
    }
}
