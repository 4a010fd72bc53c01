//! What `kubeplumb-node` has, and what it must not.

use std::process::Command;

const WHOLE: &str = env!("CARGO_BIN_EXE_kubeplumb");
const SMALL: &str = env!("CARGO_BIN_EXE_kubeplumb-node");

#[test]
fn it_has_no_provisioning_or_importer_code() {
    let [whole, small] = [WHOLE, SMALL].map(|program| std::fs::read(program).unwrap());
    for telltale in ["StrictHostKeyChecking", "systemd-nspawn", "OS::Nova::Server", "CreateStack", "group_vars"] {
        let has = |program: &[u8]| memchr::memmem::find(program, telltale.as_bytes()).is_some();
        assert!(has(&whole) && !has(&small), "{telltale}");
    }
}

#[test]
fn it_examines_a_node_as_the_whole_program_does_and_names_what_it_lacks() {
    let root = tempfile::tempdir().unwrap();
    let units = root.path().join("etc/systemd/system");
    std::fs::create_dir_all(&units).unwrap();
    std::fs::write(units.join("kubelet.service"), "[Service]\nExecStart=/usr/bin/kubelet --max-pod=1\n").unwrap();
    let examine =
        |program| Command::new(program).args(["doctor", "-o", "json", "--root"]).arg(root.path()).output().unwrap();
    assert_eq!(examine(SMALL), examine(WHOLE));
    assert!(String::from_utf8_lossy(&examine(SMALL).stdout).contains("--max-pod"));

    let refusal = Command::new(SMALL).args(["apply", "--yes"]).output().unwrap();
    assert_eq!(refusal.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&refusal.stderr).contains("has no `apply`"));
}
