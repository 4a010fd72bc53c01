//! A node that is read through a shell is judged as it would be on the node itself.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use kubeplumb_doctor::cases::{self, Side};
use kubeplumb_doctor::cluster::{ClusterReport, NodeInfo, Options, examine};
use kubeplumb_model::Tree;
use kubeplumb_workflows::doctor::{Reader, Shell};

const OPTIONS: Options = Options { upgrade_to: Some(35), cis: true };

async fn assert_alike(reader: &Reader, root: &Path) -> ClusterReport {
    let [program, arguments @ ..] = Shell::command(root.to_str().unwrap(), "mark");
    let mut shell = tokio::process::Command::new(program)
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let info = NodeInfo { kubelet_version: "v1.33.0".into(), ..NodeInfo::default() };
    let remote =
        reader.read(Shell::new(shell.stdin.take().unwrap(), shell.stdout.take().unwrap(), "mark".into()), &info).await;
    let [remote, local] = [remote.unwrap(), examine(&Tree::new(root), &info, OPTIONS)]
        .map(|it| ClusterReport::new(vec![(info.clone(), Ok(it))]));
    assert_eq!(serde_json::to_value(&remote).unwrap(), serde_json::to_value(local).unwrap());
    remote
}

fn write(root: &Path, case: &cases::Case) {
    for (path, text) in case.texts(Side::Broken) {
        let path = root.join(&path[1..]);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
}

#[tokio::test]
async fn files_that_name_files_are_followed() {
    let reader = Reader::new(OPTIONS);
    for text in [
        include_str!("../../doctor/cases/path-not-mounted.txt"),
        include_str!("../../doctor/cases/kubelet-drop-in.txt"),
    ] {
        let root = tempfile::tempdir().unwrap();
        write(root.path(), &cases::parse(text)[0]);
        assert!(assert_alike(&reader, root.path()).await.findings.iter().any(|it| it.item.rule != "cis"));
    }
}

#[tokio::test]
async fn odd_files_are_reported_and_their_names_stay_text() {
    let folder = tempfile::tempdir().unwrap();
    let (root, drop_ins) = (folder.path(), folder.path().join("usr/lib/systemd/system/kubelet.service.d"));
    write(root, &cases::parse("=== base")[0]);
    fs::write(drop_ins.join("$(exit) `exit` '*.conf"), b"[Service]\r\nEnviroment=\xff\0").unwrap();
    fs::write(drop_ins.join("huge.conf"), "#".repeat(1 << 20)).unwrap();
    nix::unistd::mkfifo(&drop_ins.join("fifo.conf"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    std::os::unix::fs::symlink("/etc/kubernetes/kubelet.conf", drop_ins.join("link.conf")).unwrap();
    let report = assert_alike(&Reader::new(OPTIONS), root).await;
    for name in ["'*.conf", "huge.conf", "fifo.conf", "link.conf"] {
        assert!(report.findings.iter().any(|it| it.item.rule != "cis" && it.item.at.file.ends_with(name)), "{name}");
    }
}
