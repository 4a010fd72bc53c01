use kubeplumb_syntax::Diagnostic;
use kubeplumb_syntax::yaml::{self, Node};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

fn document(text: &str) -> Node {
    yaml::parse("f.yaml", text).unwrap().remove(0)
}

fn refusal(text: &str) -> Diagnostic {
    *yaml::parse("f.yaml", text).unwrap_err()
}

#[test]
fn keeps_positions_duplicates_and_spelling() {
    let root = document("é: 1.30\nb:\né: x\n");
    let first = &root.entries()[0].value;
    assert_eq!(first.as_str(), Some("1.30"));
    assert_eq!((first.at.line, first.at.column, first.at.width), (1, 4, 4));
    assert_eq!(root.get("b").unwrap().at.line, 2);
    assert_eq!(root.get("é").unwrap().at.line, 3);
    assert_eq!(yaml::parse("f", "a: 1\n---\nb: 2\n").unwrap().len(), 2);
}

#[test]
fn types_scalars_as_kubernetes_does() {
    let root = document("[yes, 'yes', 0644, 0x1f, -1_000, 1e3, 1e999, nan, ~, !!str 1, 0x-1]");
    let expected = json!([true, "yes", 420, 31, -1000, 1000.0, "1e999", "nan", null, "1", "0x-1"]);
    assert_eq!(root.to_json(), expected);
}

#[test]
fn own_keys_beat_merged_ones_and_earlier_merges_later_ones() {
    let root = document("a: &a {p: 1, q: 1}\nb: &b {q: 2, r: 2}\nc: {p: 3, <<: [*a, *b]}\n");
    let merged = root.get("c").unwrap();
    assert_eq!(merged.to_json(), json!({"p": 3, "q": 1, "r": 2}));
    assert_eq!(merged.entries().len(), 3);
}

#[test]
fn a_bom_and_crlf_change_nothing() {
    let text = "a:\n  b: |\n    one\n    two\n  c: d\n";
    let saved = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(document(&saved), document(text));
}

#[test]
fn names_the_line_that_is_indented_with_a_tab() {
    for (text, line) in
        [("a:\n\tb: 1\n", 2), ("a:\n  b: 1\n\tc: 2\n", 3), ("a:\n  b: 1\n\n\tc: 2\n", 4), ("a:\n\t- b\n", 2)]
    {
        let error = refusal(text);
        assert!(error.message.contains("indented with a tab"), "{error:?}");
        assert_eq!(error.at.line, line, "{text:?}");
    }
}

#[test]
fn names_the_line_with_a_no_break_space() {
    for (text, line) in [("a:\u{a0}1\nb: 2\n", 1), ("a: 1\nb:\u{a0}2\nc: 3\n", 2)] {
        let error = refusal(text);
        assert!(error.message.contains("no-break space"), "{error:?}");
        assert_eq!(error.at.line, line, "{text:?}");
    }
}

#[test]
fn refuses_what_it_would_otherwise_misread() {
    for text in ["a: !vault x", "a: 1\n\0b: 2", "a: {{ b }}", "a: &a [*a]", "<<: 1"] {
        assert_eq!(refusal(text).rule, "yaml-syntax", "{text:?}");
    }
}

#[test]
fn refuses_bombs_deep_nesting_and_oversize() {
    let chain = |item: &dyn Fn(usize) -> String| {
        let levels = (1..100).map(|n| format!("a{n}: &a{n} [{}]\n", item(n - 1)));
        format!("a0: &a0 x\n{}", levels.collect::<String>())
    };
    for text in [
        chain(&|n| format!("*a{n},").repeat(9)),
        chain(&|n| format!("*a{n}")),
        format!("a: &a {}\nb: [{}]", "x".repeat(1 << 16), "*a,".repeat(2000)),
        "[".repeat(100_000),
        "- ".repeat(100_000),
        "#".repeat(yaml::MAX_BYTES + 1),
    ] {
        assert_eq!(refusal(&text).rule, "yaml-limit", "{}", &text[..20]);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(2000) })]

    #[test]
    fn any_text_gives_a_tree_or_an_error_on_one_of_its_lines(text in "[-a0é:&*<!|>?#,'\"\\[\\]{} \t\r\n]{0,40}") {
        if let Err(error) = yaml::parse("f", &text) {
            prop_assert!(error.quoting(&text).render(false).contains("--> f:"));
        }
    }
}
