//! Findings as SARIF 2.1.0, which code-scanning tools read.

use std::collections::BTreeSet;

use kubeplumb_syntax::Diagnostic;
use serde_json::{Value, json};

use crate::rules;

pub fn log(findings: &[Diagnostic]) -> Value {
    let names: BTreeSet<&str> = findings.iter().map(|finding| finding.rule).collect();
    let describe = |name: &str| match rules::ALL.iter().find(|rule| rule.name == name) {
        Some(rule) => {
            json!({"id": name, "shortDescription": {"text": rule.summary}, "fullDescription": {"text": rule.explanation}})
        }
        None => json!({"id": name}),
    };
    let driver = json!({
        "name": "kubeplumb",
        "version": env!("CARGO_PKG_VERSION"),
        "rules": names.into_iter().map(describe).collect::<Vec<_>>(),
    });
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": driver},
            "columnKind": "unicodeCodePoints",
            "results": findings.iter().map(result).collect::<Vec<_>>(),
        }],
    })
}

fn result(finding: &Diagnostic) -> Value {
    let at = &finding.at;
    let mut region = json!({"startLine": at.line, "startColumn": at.column});
    if at.width > 0 {
        region["endColumn"] = (at.column + at.width).into();
    }
    json!({
        "ruleId": finding.rule,
        "level": finding.severity,
        "message": {"text": format!("{}\n{}", finding.message, finding.help)},
        "locations": [{"physicalLocation": {"artifactLocation": {"uri": uri(&at.file)}, "region": region}}],
    })
}

fn uri(path: &str) -> String {
    let escape = |byte: u8| match byte {
        _ if byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    let scheme = if path.starts_with('/') { "file://" } else { "" };
    scheme.to_owned() + &path.bytes().map(escape).collect::<String>()
}
