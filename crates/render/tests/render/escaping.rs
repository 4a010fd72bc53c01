//! Users' text stays text in every file that it is written to.

use kubeplumb_protocol::paths::{
    CLUSTER_CONFIGURATION, CONTAINERD_CONFIG, CONTAINERD_UNIT, KUBELET_DROP_IN, KUBELET_UNIT,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::{control_plane, spec, try_render, yaml_file};

#[test]
fn in_a_unit() {
    let bundle = control_plane(json!({"kubeletFlags": {"provider-id": "a b\"'\\ $HOME ${A} %h;\nUser=x"}}));
    let unit = bundle.text(KUBELET_UNIT).unwrap();
    assert!(unit.contains(r#" "--provider-id=a b\"'\\ $$HOME $${A} %%h;\x0aUser=x" "#), "{unit}");

    let groups = try_render(&spec(json!({"proxy": {"http": "http://proxy/%41$A"}}))).unwrap();
    let unit = groups["control-plane"].bundle.text(CONTAINERD_UNIT).unwrap();
    assert!(unit.contains("Environment=\"HTTP_PROXY=http://proxy/%%41$A\"\n"), "{unit}");
}

/// Go's YAML 1.1 reader takes more words for other types, and more characters for line breaks, than most.
#[test]
fn text_that_go_would_misread_is_quoted() {
    for text in [
        "y",
        "off",
        "~",
        "0644",
        "1_000",
        "0b1",
        "1e3",
        ".5",
        ".inf",
        "1:30",
        "2026-01-02",
        "<<",
        "",
        "a\u{85}b",
        "a\u{2028}b",
        "\u{feff}",
        "a\u{7f}",
        "a\u{9f}",
        "a\u{fffe}",
    ] {
        let written = kubeplumb_render::yaml(&json!({text: text}));
        assert!(
            written.trim_end().bytes().all(|byte| (b' '..=b'~').contains(&byte))
                && written.matches(['"', '\'']).count() == 4,
            "{written}"
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn in_yaml_toml_and_files(text in r#"([ \n\r\t"'\\$%#:,=()\[\]{}&*!|>é😀\x01a1.-]|\$\(A\)|yes|null|---){1,8}"#) {
        let bundle = control_plane(json!({
            "kubelet": {"providerID": text, "qosReserved": {&text: text}},
            "scheduler": {"env": {"A": text}, "flags": {"leader-elect-resource-name": text}},
            "containerd": {"config": {"debug": {&text: text}}},
            "files": {"/a": {"content": text}},
        }));
        let kubelet = yaml_file(&bundle, KUBELET_DROP_IN);
        prop_assert_eq!(&kubelet["providerID"], &text);
        prop_assert_eq!(&kubelet["qosReserved"], &json!({&text: text}));
        let scheduler = yaml_file(&bundle, CLUSTER_CONFIGURATION)["scheduler"].take();
        for list in ["extraArgs", "extraEnvs"] {
            // The kubelet turns `$$` back into `$`.
            prop_assert_eq!(&scheduler[list][0]["value"], &text.replace('$', "$$"));
        }
        let containerd: Value = toml::from_str(bundle.text(CONTAINERD_CONFIG).unwrap()).unwrap();
        prop_assert_eq!(&containerd["debug"], &json!({&text: text}));
        prop_assert_eq!(bundle.text("/a"), Some(&*text));
    }
}
