//! The same generated files through Go's gcfg and through ours. Needs golang-go and golang-gopkg-gcfg.v1-dev.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};

use kubeplumb_syntax::gcfg;
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;

const FILES: usize = 20_000;
const HEADER: &str = "(\\[[aAb]\\]|\\[ ?a \"[sS\\\\\" ]{0,3}\" ?\\]|\\[[a_.\" ]{0,3}\\]?)[ ;]?";
const VARIABLE: &str =
    "[ \t]?(x-1|X-1|x-1|y|x_1) ?=(\"[ab #;é']{0,4}\"|[ab #;é'=]{0,4}|\\\\[\"nt\\\\\n]|[\"\r\t]){0,3}";

/// The values of `x-1` in each subsection of `a`.
type Values = Option<BTreeMap<String, Vec<String>>>;

fn ours(text: &str) -> Values {
    let config = gcfg::parse("f", text);
    let mut values: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for section in config.sections.into_iter().filter(|section| section.name.eq_ignore_ascii_case("a")) {
        let list = values.entry(section.subsection.unwrap_or_default()).or_default();
        for variable in section.variables.into_iter().filter(|variable| variable.name.eq_ignore_ascii_case("x-1")) {
            match variable.value {
                Some(value) => list.push(value),
                None => list.clear(),
            }
        }
    }
    config.error.is_none().then_some(values)
}

fn theirs(texts: &[String]) -> Vec<Values> {
    let mut go = Command::new("go")
        .args(["run", "tests/gcfg_oracle/main.go"])
        .envs([("GO111MODULE", "off"), ("GOPATH", "/usr/share/gocode")])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .expect("go is installed");
    serde_json::to_writer(std::io::BufWriter::new(go.stdin.take().unwrap()), texts).expect("gcfg is installed");
    serde_json::from_slice(&go.wait_with_output().unwrap().stdout).unwrap()
}

#[test]
fn gcfg_reads_the_same_values() {
    let line = format!("({HEADER}|{VARIABLE}|{VARIABLE}|{VARIABLE}|x-1|#a\\\\|[\u{feff}\0:=]?)");
    let file = format!("(\\[a\\]\n|\\[a\\]\r\n|\\[a \"s\"\\]\n)?({line}\r?\n){{0,3}}{line}");
    let (file, mut runner) = (proptest::string::string_regex(&file).unwrap(), TestRunner::deterministic());
    let texts: Vec<String> = (0..FILES).map(|_| file.new_tree(&mut runner).unwrap().current()).collect();
    let results = theirs(&texts);
    assert_eq!(results.len(), FILES);
    let with_values = results.iter().flatten().filter(|values| values.values().any(|list| !list.is_empty())).count();
    assert!(with_values > FILES / 20, "only {with_values} files have values");
    for (text, result) in texts.iter().zip(results) {
        assert_eq!(ours(text), result, "{text:?}");
    }
}

#[test]
fn gcfg_reads_a_quoted_value_back_whole() {
    let value = proptest::string::string_regex("true|false|([ \t\n\"\\\\#;=\\[nt]|[^\r\0\u{fffd}]){0,12}").unwrap();
    let mut runner = TestRunner::deterministic();
    let values: Vec<String> = (0..FILES).map(|_| value.new_tree(&mut runner).unwrap().current()).collect();
    let texts: Vec<String> = values.iter().map(|value| format!("[a]\nx-1 = {}\n", gcfg::quote(value))).collect();
    let expected = values.into_iter().map(|value| Some([(String::new(), vec![value])].into()));
    assert_eq!(theirs(&texts), expected.collect::<Vec<Values>>());
}
