//! Runs every case in `cases/`.

use std::collections::BTreeMap;

use kubeplumb_doctor::cases::{self, Case, Side};
use kubeplumb_doctor::rules::{ALL, Rule};
use kubeplumb_doctor::{Report, examine, sarif};
use kubeplumb_model::{Extent, Overlay};
use kubeplumb_syntax::{Diagnostic, Severity};

/// Every secret in the cases holds this.
const SECRET: &str = "hunter2";

fn for_each_case(mut visit: impl FnMut(&Rule, &Case)) {
    for rule in ALL {
        let text = std::fs::read_to_string(format!("cases/{}.txt", rule.name)).unwrap();
        let cases = cases::parse(&text);
        assert!(!cases.is_empty(), "{} has no case", rule.name);
        cases.iter().for_each(|case| visit(rule, case));
    }
}

fn alarms(report: Report) -> Vec<Diagnostic> {
    report.findings.into_iter().filter(|finding| finding.severity != Severity::Note).collect()
}

#[test]
fn each_fault_is_found_by_its_rule() {
    let (mut transcript, mut missed) = (String::new(), Vec::new());
    for_each_case(|rule, case| {
        let found = alarms(case.examine(Side::Broken));
        if found.iter().all(|finding| finding.rule != rule.name) {
            missed.push(format!("{}: {}", rule.name, case.title));
        }
        transcript += &format!("=== {}\n", case.title);
        for Diagnostic { rule, severity, at, message, help, excerpt } in found {
            let excerpt = excerpt.unwrap_or_default();
            transcript += &format!("{severity:?} {rule} {at}:{}\n  > {excerpt}\n  {message}\n  {help}\n", at.column);
        }
    });
    assert!(missed.is_empty(), "{missed:#?}");
    insta::assert_snapshot!(transcript);
}

#[test]
fn each_healthy_twin_raises_no_alarm() {
    let mut raised = BTreeMap::new();
    for_each_case(|_, case| {
        raised.extend(alarms(case.examine(Side::Healthy)).pop().map(|alarm| (case.title.to_owned(), alarm)))
    });
    assert!(raised.is_empty(), "{raised:#?}");
}

#[test]
fn no_output_holds_a_secret() {
    for_each_case(|_, case| {
        let findings = case.examine(Side::Broken).findings;
        let text: String = findings.iter().map(|finding| finding.render(false)).collect();
        let printed = format!("{text}{}", sarif::log(&findings));
        assert!(!printed.contains(SECRET), "{}:\n{text}", case.title);
    });
}

/// In an environment file, a backslash before CR LF joins nothing, so there the two really differ.
#[test]
fn windows_line_ends_change_nothing() {
    for_each_case(|_, case| {
        for side in [Side::Broken, Side::Healthy] {
            let mut files = Overlay::default();
            for (path, text) in case.texts(side) {
                let differs =
                    path.starts_with("/etc/default/") && (text.contains("\\\n") || text.matches('"').count() % 2 == 1);
                files.write(&path, if differs { text } else { text.replace('\n', "\r\n") });
            }
            let found = examine(&files, Extent::Copy, case.minor).findings;
            assert_eq!(found, case.examine(side).findings, "{}", case.title);
        }
    });
}
