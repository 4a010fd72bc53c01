//! How a request travels, against a machine that is a folder with shell scripts for programs.

use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};

use kubeplumb_infra::{Host, NoProgram, Streams, Transport};
use kubeplumb_protocol::request::{IssueKubeletClient, SnapshotEtcd};
use tempfile::TempDir;

/// `own` stands for the machine's kubeplumb, and `staged` for any that is staged on it.
struct Folder(PathBuf);

impl Transport for Folder {
    fn command(&self, argv: &[&OsStr]) -> anyhow::Result<Command> {
        let path = |word: &&OsStr| match word.to_string_lossy() {
            path if path.starts_with("/usr/local/") => self.0.join("own"),
            path if path.starts_with("/var/") => self.0.join("staged"),
            _ => word.into(),
        };
        let mut command = Command::new("sh");
        // Read by the shell, a script that another thread still has open can be run all the same.
        let run = r#"case $0 in /*) [ -e "$0" ] || exit 127; . "$0" ;; *) exec "$0" "$@" ;; esac"#;
        command.args(["-c", run]).args(argv.iter().map(path)).current_dir(&self.0);
        Ok(command)
    }
}

fn machine(programs: &[(&str, &str)]) -> (TempDir, Host) {
    let folder = tempfile::tempdir().unwrap();
    for (name, script) in programs {
        fs_err::write(folder.path().join(name), script).unwrap();
        fs_err::set_permissions(folder.path().join(name), PermissionsExt::from_mode(0o755)).unwrap();
    }
    let host = Host::new("node1", Arc::new(Folder(folder.path().into())));
    (folder, host)
}

const ACCEPT: &str = r#"echo "$@" >arguments; read -r line; echo "$line" >request; echo '"Accepted"'"#;

fn request() -> IssueKubeletClient {
    IssueKubeletClient("a secret".into())
}

#[test]
fn a_request_goes_on_standard_input_and_a_login_banner_does_no_harm() {
    let script = format!(r#"echo Welcome; {ACCEPT}; echo '{{"Progress": "half"}}'; echo '{{"Done": "text"}}'"#);
    let ((folder, host), said) = (machine(&[("own", &script)]), Mutex::new(String::new()));
    let progress = |line: &str| said.lock().unwrap().push_str(line);
    assert_eq!(
        host.call_with(&request(), Streams { progress: Some(&progress), ..Streams::default() }).unwrap(),
        "text"
    );
    assert_eq!(*said.lock().unwrap(), "half");
    let read = |name| fs_err::read_to_string(folder.path().join(name)).unwrap();
    assert!(read("request").contains("a secret") && !read("arguments").contains("secret"));
}

#[test]
fn only_a_request_that_was_declined_goes_to_a_staged_program() {
    let staged = format!(r#"{ACCEPT}; echo '{{"Done": "from the staged one"}}'"#);
    let (_folder, old) = machine(&[("own", "exit 2"), ("staged", &staged)]);
    assert_eq!(old.call(&request()).unwrap(), "from the staged one");
    assert_eq!(old.ask(&request()).unwrap(), None);

    let (_folder, failing) =
        machine(&[("own", &format!("{ACCEPT}; echo error: no room >&2; exit 2")), ("staged", &staged)]);
    assert_eq!(format!("{:#}", failing.call(&request()).unwrap_err()), "node1: no room");
    let (_folder, bare) = machine(&[("staged", &staged)]);
    assert!(bare.call(&request()).unwrap_err().is::<NoProgram>());
}

#[test]
fn a_download_is_whole_or_an_error() {
    for (status, is_whole) in [(0, true), (2, false)] {
        let (folder, host) =
            machine(&[("own", &format!(r#"{ACCEPT}; printf '{{"Done": null}}\n\377\nend'; exit {status}"#))]);
        let file = std::fs::File::create(folder.path().join("snapshot")).unwrap();
        assert_eq!(
            host.call_with(&SnapshotEtcd, Streams { download: Some(&file), ..Streams::default() }).is_ok(),
            is_whole
        );
        assert_eq!(fs_err::read(folder.path().join("snapshot")).unwrap(), b"\xff\nend");
    }
}
