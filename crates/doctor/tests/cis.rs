//! The benchmark's checks, on copies of nodes.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use kubeplumb_doctor::Report;
use kubeplumb_doctor::cases::{self, Side};
use kubeplumb_doctor::cis::Outcome::{self, Fail, Pass, Unknown};
use kubeplumb_model::{Extent, Tree};

/// `files` are laid over a kubeadm worker, each with its mode.
fn judge(files: &[(&str, u32, &str)]) -> Report {
    let root = tempfile::tempdir().unwrap();
    let base = cases::parse("=== base")[0].texts(Side::Healthy);
    for (path, mode, text) in base.iter().map(|(path, text)| (&**path, 0o600, &**text)).chain(files.iter().copied()) {
        let path = root.path().join(&path[1..]);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
    }
    kubeplumb_doctor::examine_with_cis(&Tree::new(root.path()), Extent::Copy, Some(34))
}

fn results<const N: usize>(report: &Report, ids: [&str; N]) -> [Option<Outcome>; N] {
    ids.map(|id| report.cis.iter().find(|check| check.id == id).map(|check| check.result))
}

fn manifest(program: &str, flags: &[&str]) -> String {
    let container = serde_json::json!({
        "name": "main", "image": "image", "command": ([&[program], flags].concat()),
        "volumeMounts": [{"name": "etc", "mountPath": "/conf"}],
    });
    let spec =
        serde_json::json!({"containers": [container], "volumes": [{"name": "etc", "hostPath": {"path": "/srv"}}]});
    serde_json::json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": program}, "spec": spec}).to_string()
}

#[test]
fn a_worker_has_only_a_workers_checks() {
    let report = judge(&[("/etc/systemd/system/kubelet.service.d/x.conf", 0o644, "[Service]\nRestart=always\n")]);
    assert_eq!(results(&report, ["4.1.1", "4.1.9", "4.2.1", "4.2.3"]), [Fail, Pass, Pass, Fail].map(Some));
    assert!(report.cis.iter().all(|check| check.id.starts_with("4.")));
}

#[test]
fn the_process_counts_and_not_the_files() {
    let process = ("/proc/9/cmdline", 0o444, "kubelet\0--client-ca-file=/ca.crt\0");
    assert_eq!(results(&judge(&[process]), ["4.2.1", "4.2.2", "4.2.3"]), [Fail, Fail, Pass].map(Some));

    let declared = manifest("kube-apiserver", &["--profiling=false", "--token-auth-file=/conf/tokens"]);
    let file = ("/etc/kubernetes/manifests/api.yaml", 0o600, &*declared);
    assert_eq!(results(&judge(&[file]), ["1.2.15", "1.2.2"]), [Pass, Fail].map(Some));
    let report = judge(&[file, ("/proc/8/cmdline", 0o444, "kube-apiserver\0--profiling=false\0--profiling\0")]);
    assert_eq!(results(&report, ["1.2.15", "1.2.2"]), [Fail, Pass].map(Some));
    let finding = report.findings.iter().find(|finding| finding.message.starts_with("CIS 1.2.15")).unwrap();
    assert_eq!(finding.at.file, file.0);
}

#[test]
fn a_default_or_a_file_that_wins_over_a_flag_is_seen() {
    let scheduler = manifest("kube-scheduler", &["--profiling=false", "--config=/conf/scheduler.yaml"]);
    let pod = ("/etc/kubernetes/manifests/scheduler.yaml", 0o640, &*scheduler);
    assert_eq!(results(&judge(&[pod]), ["1.4.1", "1.4.2", "1.1.5"]), [Unknown, Fail, Fail].map(Some));
    for (line, result) in [("", Fail), ("enableProfiling: false", Pass)] {
        let text = format!("apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n{line}");
        assert_eq!(results(&judge(&[pod, ("/srv/scheduler.yaml", 0o600, &text)]), ["1.4.1"]), [Some(result)]);
    }

    let api_server = manifest("kube-apiserver", &["--authorization-config=/conf/authorization.yaml"]);
    let authorization = "kind: AuthorizationConfiguration\nauthorizers: [{type: Node}, {type: AlwaysAllow}]";
    let files = [
        ("/etc/kubernetes/manifests/api.yaml", 0o600, &*api_server),
        ("/srv/authorization.yaml", 0o600, authorization),
    ];
    assert_eq!(results(&judge(&files), ["1.2.6", "1.2.7", "1.2.8"]), [Fail, Pass, Fail].map(Some));
}
