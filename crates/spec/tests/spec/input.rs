//! Files as they really arrive.

use std::fs;

use kubeplumb_spec::{FileSource, load, looks_like_spec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{EXAMPLE, HEADER, check, only_error, parse, printed};

#[test]
fn a_bom_crlf_and_document_markers_change_nothing() {
    let saved = format!("\u{feff}{}---\r\n", EXAMPLE.replace('\n', "\r\n"));
    assert_eq!(parse(&saved), parse(EXAMPLE));
}

#[test]
fn a_file_that_is_not_one_map() {
    for (text, rule) in [("", "missing-key"), ("# a\n", "missing-key"), ("[a]", "wrong-type"), ("a: [", "yaml-syntax")]
    {
        assert_eq!(only_error(parse(text)).rule, rule, "{text}");
    }
    assert_eq!(only_error(check("---\nname: other")).rule, "several-documents");
    assert!(only_error(check("\u{a0}provider: local")).help.contains("no-break space"));
    assert_eq!(parse("{}").findings.len(), 4);
}

#[test]
fn input_past_a_limit_is_refused_with_the_limit() {
    let bomb: String = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    let groups: String = (0..100).map(|n| format!("g{n}: {{}},")).collect();
    let content = |bytes| format!("defaults: {{files: {{/a: {{content: {}}}}}}}\n", "x".repeat(bytes));
    for (body, limit) in [
        (format!("a0: &a0 x\n{bomb}"), "250000 values"),
        (format!("a: {}", "[".repeat(100_000)), "64 deep"),
        ("#".repeat(9 << 20), "8 MiB"),
        (content((1 << 20) + 1), "1 MiB"),
        (format!("{}nodeGroups: {{{groups}}}", content(700_000)), "64 MiB"),
        (format!("defaults: {{kubeletFlags: {{provider-id: {}}}}}", "x".repeat(128 << 10)), "128 KiB"),
    ] {
        let message = only_error(check(&body)).message;
        assert!(message.contains(limit), "{message}");
    }
    let many: String = (0..2000).map(|n| format!("k{n}: 1\n")).collect();
    assert_eq!(check(&many).findings.last().unwrap().rule, "too-many-errors");
}

#[test]
fn from_is_read_beside_the_spec() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("cluster.yaml");
    let with = |source: &str| {
        fs::write(&path, format!("{HEADER}defaults: {{files: {{/a: {{from: {source}}}}}}}")).unwrap();
        load(&path).unwrap()
    };
    fs::write(folder.path().join("bytes"), b"\xff\0\r\n").unwrap();
    fs::File::create(folder.path().join("huge")).unwrap().set_len(1 << 32).unwrap();
    assert_eq!(with("./bytes").spec.unwrap().groups[0].files["/a"].source, FileSource::Bytes(b"\xff\0\r\n".into()));
    for (source, rule) in [("huge", "bundle-too-large"), ("absent", "unreadable-file"), (".", "unreadable-file")] {
        assert_eq!(only_error(with(source)).rule, rule);
    }

    fs::write(&path, b"a: 1\nb: caf\xe9\n").unwrap();
    let error = only_error(load(&path).unwrap());
    assert_eq!((error.at.line, error.help.as_str()), (2, "save it as UTF-8"));
    assert!(load(&folder.path().join("absent")).is_err());
}

#[test]
fn a_faulty_spec_still_looks_like_one() {
    for text in [
        EXAMPLE.replace("kubeplumb/v1", "v1").replace("kind", "knid"),
        EXAMPLE.replace("  local", "\tlocal"),
        "\u{feff}apiversion: 'kubepumb/v1' # a\r\nname: [".into(),
        r#"{"apiVersion": "kubeplumb/v1"}"#.into(),
    ] {
        assert!(looks_like_spec(&text), "{text}");
    }
    for text in [
        "apiVersion: kubeadm.k8s.io/v1beta4\nkind: JoinConfiguration\ncontrolPlane: {}",
        "# Written by kubeplumb\napiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration",
        "apiVersion: kind.x-k8s.io/v1alpha4\nkind: Cluster",
        "[Service]\nExecStart=/usr/local/bin/kubeplumb",
        "",
    ] {
        assert!(!looks_like_spec(text), "{text}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_spec_gives_a_spec_or_an_error_inside_the_file(
        edits in prop::collection::vec((0..EXAMPLE.len(), 0..12usize, r#"[ \n\t:,@=#&*~"'\[\]{}é0a/.-]{0,3}"#), 1..4),
    ) {
        let mut characters: Vec<char> = EXAMPLE.chars().collect();
        for (start, length, inserted) in edits {
            characters.splice(start.min(characters.len())..(start + length).min(characters.len()), inserted.chars());
        }
        let text = String::from_iter(characters);
        let checked = parse(&text);
        prop_assert_eq!(checked.spec.is_none(), printed(&checked).contains("error["));
        for finding in &checked.findings {
            prop_assert!((1..=text.lines().count()).contains(&finding.at.line) && !finding.help.is_empty());
        }
    }
}
