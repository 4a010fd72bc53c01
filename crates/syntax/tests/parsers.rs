//! The parsers for units, environment files, flags, gcfg and TOML: known values, and seeded fuzzing.

use kubeplumb_syntax::pflag::{self, Argument, Arity};
use kubeplumb_syntax::traced::Traced;
use kubeplumb_syntax::words::{self, Dialect};
use kubeplumb_syntax::{Location, env_file, gcfg, go, toml, unit};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn split(text: &str, dialect: Dialect) -> Vec<String> {
    let text = Traced::written_at(text, Location::line("f", 1));
    words::split(&text, dialect).0.iter().map(|word| word.text.to_string()).collect()
}

fn variables(text: &str) -> Vec<String> {
    env_file::parse("f", text).assignments.iter().map(|line| format!("{}={}", line.name, line.value)).collect()
}

fn gcfg_value(written: &str) -> Option<String> {
    let config = gcfg::parse("f", &format!("[a]\nx={written}\n"));
    config.sections[0].variables.first().filter(|_| config.error.is_none())?.value.clone()
}

fn flags(line: &str, dialect: pflag::Dialect) -> (Vec<String>, Vec<String>) {
    let arguments: Vec<_> = line.split(' ').map(|word| Argument::new(word, Location::line("f", 1))).collect();
    let line = pflag::parse(&arguments, dialect, |name| if name == "on" { Arity::Switch } else { Arity::Value });
    let others = line.operands.into_iter().chain(line.malformed).map(|word| word.text);
    (line.flags.iter().map(|flag| format!("{}={}", flag.name, flag.value)).collect(), others.collect())
}

#[test]
fn a_word_keeps_its_place_across_joined_lines_and_comments() {
    let unit = unit::parse("f", "\u{feff}[Service]\r\nExecStart=a \\\r\n# no\r\n  \"b c\"\r\n");
    let (words, _) = words::split(&unit.directives[0].value, Dialect::Command);
    assert_eq!(words[1].text.to_string(), "b c");
    assert_eq!(words[1].text.at(), Location { file: "f".into(), line: 4, column: 4, width: 3 });
}

#[test]
fn each_dialect_has_its_own_escapes() {
    assert_eq!(split(r"a\x41 b\q c", Dialect::Assignments), ["aA"]);
    assert_eq!(split(r"a\x41 b\q c", Dialect::Command), ["aA", r"b\q", "c"]);
    assert_eq!(split(r"a\x41 b\ c 'd e", Dialect::Variable), ["ax41", "b c", "d e"]);
}

#[test]
fn an_environment_file_is_not_a_shell_script() {
    assert_eq!(variables("A = 'a' \"b\" c\"d\" # e \nB=$A\\\n x\n"), ["A=abc\"d\" # e", "B=$A x"]);
    assert_eq!(variables("A=\"a\nB=b\n"), ["A=a\nB=b\n"]);
}

#[test]
fn flags_follow_pflag_or_go() {
    let line = "--on false --a_b --on -v2 -name=x -- --c";
    assert_eq!(
        flags(line, pflag::Dialect::Pflag),
        (["on=true", "a-b=--on", "v=2"].map(Into::into).into(), ["false", "--c", "-name=x"].map(Into::into).into())
    );
    assert_eq!(
        flags("-name x stop --on", pflag::Dialect::Go),
        (vec!["name=x".into()], vec!["stop".into(), "--on".into()])
    );
}

#[test]
fn gcfg_values_end_at_comments_and_lose_their_quotes() {
    for (written, read) in
        [("ab#cd", Some("ab")), ("'a;b'", Some("'a")), ("a\"b\"c ", Some("abc")), ("a\\\n b", Some("a b"))]
    {
        assert_eq!(gcfg_value(written).as_deref(), read, "{written}");
    }
    assert_eq!([gcfg_value("a\\b"), gcfg_value("a\"b"), gcfg_value("\"\\u\"")], [None, None, None]);
}

#[test]
fn toml_keys_keep_their_places_and_values_their_types() {
    let root = toml::parse("f", "# é\n[a.\"b.c\"]\nz = 0x10\ny = \"1\"\n").unwrap();
    assert_eq!(root.to_json(), serde_json::json!({"a": {"b.c": {"z": 16, "y": "1"}}}));
    assert_eq!(root.get("a").unwrap().get("b.c").unwrap().entries()[1].key_at.line, 4);
}

#[test]
fn go_reads_numbers_and_durations_in_its_own_way() {
    assert_eq!(["010", "0x10", "-0", "1.5", "08"].map(go::integer), [Some(8), Some(16), Some(0), None, None]);
    assert_eq!(["1h30m", "0", "5", "1d"].map(go::duration), [Some(5400.0), Some(0.0), None, None]);
    assert_eq!(["1Ki", "500m", "1e3", "1GB"].map(go::quantity), [Some(1024.0), Some(0.5), Some(1000.0), None]);
}

#[test]
fn two_spellings_of_one_amount_are_equal() {
    assert_eq!(["1400ms", "1.4s", "1s400ms"].map(go::duration), [Some(1.4); 3]);
    assert_eq!(["700m", "0.7", "7e-1"].map(go::quantity), [Some(0.7); 3]);
}

/// Dense in the characters that matter to any of them.
const NOISE: &str = "(\\[Service\\]\n|--|[aA0xu_= \t\r\n\"'\\\\#;$%\\[\\].é\0-]){0,40}";

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_place_is_inside_the_text(text in NOISE) {
        let mut places = Vec::new();
        for directive in unit::parse("f", &text).directives {
            for dialect in [Dialect::Assignments, Dialect::Command, Dialect::Variable] {
                places.extend(words::split(&directive.value, dialect).0.iter().map(|word| word.text.at()));
            }
        }
        places.extend(env_file::parse("f", &text).assignments.iter().flat_map(|line| [line.at.clone(), line.value.at()]));
        places.extend(gcfg::parse("f", &text).error.map(|(_, at)| at));
        places.extend(toml::parse("f", &text).err().map(|error| error.at));
        for at in places {
            let line = text.split('\n').nth(at.line - 1).unwrap();
            prop_assert!(at.column <= line.chars().count() + 1, "{at:?}");
        }
    }

    #[test]
    fn no_argument_is_lost(words in prop::collection::vec("[-=_vaé]{0,4}", 0..6)) {
        let arguments: Vec<_> = words.iter().map(|word| Argument::new(word, Location::line("f", 1))).collect();
        let line = pflag::parse(&arguments, pflag::Dialect::Pflag, |_| Arity::Switch);
        let terminator = usize::from(words.iter().any(|word| word == "--"));
        prop_assert_eq!(line.flags.len() + line.operands.len() + line.malformed.len() + terminator, words.len());
    }

    #[test]
    fn quoted_text_comes_back(text in "[a= \t\n\"'\\\\#;$é]{0,20}") {
        let escaped = text.replace('\\', "\\\\").replace('"', "\\\"");
        let one_line = format!("\"{}\"", escaped.replace('\n', "\\n"));
        prop_assert_eq!(variables(&format!("A=\"{escaped}\"\n")), [format!("A={text}")]);
        prop_assert_eq!(split(&one_line, Dialect::Command), [text.as_str()]);
        prop_assert_eq!(gcfg_value(&one_line), Some(text));
    }
}
