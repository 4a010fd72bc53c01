//! Trees that are not what a node's files should be.

use std::fs;
use std::io::{ErrorKind, Result};
use std::os::unix::fs::symlink;

use kubeplumb_doctor::cases::{self, Side};
use kubeplumb_doctor::explain::explain;
use kubeplumb_doctor::rules::ALL;
use kubeplumb_doctor::{check_file, examine};
use kubeplumb_model::files::Entry;
use kubeplumb_model::{Extent, Files, Overlay, Tree};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{RngSeed, TestRunner};

#[test]
fn files_that_cannot_be_read_are_each_reported() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("etc/kubernetes/manifests");
    fs::create_dir_all(&folder).unwrap();
    nix::unistd::mkfifo(&folder.join("fifo"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    symlink("loop", folder.join("loop")).unwrap();
    fs::File::create(folder.join("huge")).unwrap().set_len(1 << 40).unwrap();
    fs::write(folder.join("binary"), [0x7f, 0, 0xff, b'\n', 0x1b]).unwrap();

    let findings = examine(&Tree::new(root.path()), Extent::Copy, Some(34)).findings;
    let found: Vec<_> =
        findings.iter().map(|finding| (finding.rule, finding.at.file.rsplit('/').next().unwrap())).collect();
    assert_eq!(
        found,
        [("file-invalid", "binary"), ("not-examined", "fifo"), ("not-examined", "huge"), ("not-examined", "loop")]
    );
}

#[test]
fn environment_files_past_the_limit_are_reported() {
    let unit =
        "[Service]\nEnvironmentFile=/etc/env/*\nEnvironmentFile=-/etc/absent\nExecStart=/usr/bin/kubelet --v=2\n";
    for (count, expected) in [(32, vec![]), (33, vec!["/etc/env/33"]), (40, vec!["/etc/env/33"])] {
        let mut files = Overlay::default();
        files.write("/etc/systemd/system/kubelet.service", unit);
        (1..=count).for_each(|number| files.write(&format!("/etc/env/{number:02}"), "A=1\n"));
        let findings = examine(&files, Extent::Copy, Some(34)).findings;
        let unread = findings.iter().filter(|finding| finding.rule == "not-examined");
        assert_eq!(unread.map(|finding| finding.at.file.as_str()).collect::<Vec<_>>(), expected);
        assert_eq!(explain(&files, Extent::Copy, "kubeletFlags.v").unwrap().unread, expected);
    }
}

#[test]
fn imports_past_the_limit_are_reported() {
    for (count, expected) in [(63, vec![]), (70, vec!["/etc/parts/64"])] {
        let mut files = Overlay::default();
        files.write("/etc/containerd/config.toml", "version = 2\nimports = ['/etc/parts/*']\n");
        (1..=count).for_each(|number| files.write(&format!("/etc/parts/{number:02}"), "version = 2\n"));
        let findings = examine(&files, Extent::Copy, Some(34)).findings;
        let unread = findings.iter().filter(|finding| finding.rule == "not-examined");
        assert_eq!(unread.map(|finding| finding.at.file.as_str()).collect::<Vec<_>>(), expected);
    }
}

/// As a node looks to a user who is not root.
struct Closed<'a>(Overlay<'a>, &'a str);

impl Files for Closed<'_> {
    fn entry(&self, path: &str) -> Result<Entry> {
        if path.starts_with(self.1) { Err(ErrorKind::PermissionDenied.into()) } else { self.0.entry(path) }
    }

    fn contents(&self, path: &str) -> Result<Vec<u8>> {
        self.0.contents(path)
    }

    fn names(&self, path: &str) -> Result<Vec<String>> {
        self.0.names(path)
    }
}

#[test]
fn a_closed_folder_is_reported_and_nothing_is_guessed_about_it() {
    let node = "=== A node\n@ /etc/containerd/config.toml\n version = 2\n\
                @ /proc/7/cmdline\n /usr/bin/kubelet␀--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf␀\
                --kubeconfig=/etc/kubernetes/kubelet.conf␀--config=/var/lib/kubelet/config.yaml␀--node-ip=10.0.0.7␀";
    let mut files = Overlay::default();
    cases::parse(node)[0].texts(Side::Healthy).into_iter().for_each(|(path, text)| files.write(&path, text));
    let report = examine(&Closed(files, "/var/lib/kubelet/"), Extent::Copy, Some(34));
    assert!(!report.is_well());
    assert!(report.findings.iter().all(|finding| finding.help == "run as root"), "{:#?}", report.findings);
    assert!(report.findings.iter().any(|finding| finding.at.file == "/var/lib/kubelet/config.yaml"));
}

#[test]
fn damaged_files_give_findings_that_can_be_shown() {
    let texts: Vec<String> =
        ALL.iter().map(|rule| fs::read_to_string(format!("cases/{}.txt", rule.name)).unwrap()).collect();
    let cases: Vec<_> = texts.iter().flat_map(|text| cases::parse(text)).collect();
    let edit = (any::<Index>(), 0..4usize, "(--|\\$\\{|[=: \t\n\"'\\\\#%$`,@é“\0\\[\\]{}-]){0,3}");
    let config = ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() };
    let outcome = TestRunner::new(config).run(
        &(any::<Index>(), any::<Index>(), prop::collection::vec(edit, 1..4)),
        |(case, file, edits)| {
            let case = case.get(&cases);
            let (mut texts, path) = (case.texts(Side::Broken), file.get(&case.files).path);
            let mut damaged: Vec<char> = texts.remove(path).unwrap_or_default().chars().collect();
            for (place, removed, added) in edits {
                let start = place.index(damaged.len() + 1);
                damaged.splice(start..damaged.len().min(start + removed), added.chars());
            }
            let damaged: String = damaged.into_iter().collect();
            let mut files = Overlay::default();
            texts
                .into_iter()
                .chain([(path.to_owned(), damaged.clone())])
                .for_each(|(path, text)| files.write(&path, text));
            let alone = check_file(path, damaged.as_bytes(), case.minor).into_iter().flat_map(|report| report.findings);
            for finding in examine(&files, Extent::Copy, case.minor).findings.into_iter().chain(alone) {
                prop_assert!(finding.at.line > 0 && !finding.help.is_empty(), "{finding:?}");
                prop_assert!(finding.render(false).contains(finding.rule));
            }
            Ok(())
        },
    );
    outcome.unwrap();
}
