use kubeplumb_model::Node;
use kubeplumb_model::shape::slip_for;
use kubeplumb_syntax::env_file::is_valid_name;
use kubeplumb_syntax::unit::{Directive, Reason};

use super::{Needs, Rule};
use crate::Findings;
use crate::wording::{list, name_in};

pub const RULE: Rule = Rule {
    name: "unit-line-ignored",
    summary: "systemd skips a line of a unit file",
    explanation: "systemd logs a line that it cannot use, and starts the service without it. That is so for a line \
        before the first section header, a directive in the wrong section, a misspelt directive, and a \
        variable that is assigned without `Environment=`.",
    needs: Needs::File,
    check,
};

/// Those that carry settings, and those that are spelt nearly like them.
const OF_SERVICE: [&str; 12] = [
    "Environment",
    "EnvironmentFile",
    "ExecReload",
    "ExecStart",
    "ExecStartPost",
    "ExecStartPre",
    "ExecStop",
    "ExecStopPost",
    "LimitNOFILE",
    "LimitNPROC",
    "PassEnvironment",
    "UnsetEnvironment",
];

/// Each is known in one section only, unlike `StartLimitInterval` and `StartLimitBurst`.
fn section_of(key: &str) -> Option<&'static str> {
    match key {
        "After"
        | "Before"
        | "BindsTo"
        | "Conflicts"
        | "DefaultDependencies"
        | "OnFailure"
        | "PartOf"
        | "Requires"
        | "RequiresMountsFor"
        | "Requisite"
        | "StartLimitIntervalSec"
        | "Wants" => Some("Unit"),
        "CPUAccounting" | "Delegate" | "KillMode" | "LimitCORE" | "LimitMEMLOCK" | "MemoryAccounting"
        | "OOMScoreAdjust" | "Restart" | "RestartSec" | "Slice" | "TasksMax" | "TimeoutStartSec" | "TimeoutStopSec"
        | "Type" | "User" | "WorkingDirectory" => Some("Service"),
        "RequiredBy" | "WantedBy" => Some("Install"),
        _ if key.starts_with("Condition") || key.starts_with("Assert") => Some("Unit"),
        _ => OF_SERVICE.contains(&key).then_some("Service"),
    }
}

fn check(node: &Node, found: &mut Findings) {
    for service in &node.services {
        for ignored in &service.ignored {
            let (text, at) = (ignored.line.to_string(), ignored.line.at());
            match ignored.reason {
                Reason::OutsideSection => found.warning(
                    &at,
                    format!("{} comes before any section header, so systemd ignores it", describe(&text)),
                    "put `[Service]` on a line above it",
                ),
                Reason::BadHeader => found.error(
                    &at,
                    "systemd stops reading the file at this section header",
                    "write the header alone on its line, as in `[Service]`",
                ),
                Reason::NoEqualsSign if super::unit_continuation::is_cut_off(&text) => {}
                Reason::NoEqualsSign => found.warning(
                    &at,
                    "this line has no `=`, so systemd ignores it",
                    "join it to the line above with a backslash there, or start it with `#`",
                ),
            }
        }
        service.directives.iter().for_each(|directive| check_directive(directive, found));
    }
}

fn check_directive(directive: &Directive, found: &mut Findings) {
    let Directive { section, key, at, value } = directive;
    let what = || describe(&format!("{key}={value}"));
    if let Some(own) = section_of(key) {
        if section != own && !section.starts_with("X-") {
            let message = format!("{} is in the section [{}], where systemd ignores it", what(), name_in(section));
            found.warning(at, message, format!("move it below `[{own}]`, spelt just so"));
        }
    } else if let Some(meant) = slip_for(key, OF_SERVICE) {
        found.warning(at, format!("systemd does not know {}, and ignores it", what()), format!("write `{meant}=`"));
    } else if is_valid_name(key) && key.contains('_') || key.starts_with("export ") {
        let name = name_in(key.trim_start_matches("export "));
        let message = format!("{name} is not a directive, so systemd ignores it and the variable is not set");
        found.warning(at, message, format!("write `Environment=\"{name}=...\"`"));
    }
}

/// The directive, with the variables and flags that it holds.
fn describe(line: &str) -> String {
    let words = line.split(['"', '\'', ' ']).flat_map(|word| word.split_inclusive('=').take(2));
    let is_name = |word: &&str| word.starts_with("--") || word.ends_with('=') && word.contains('_');
    let held: Vec<String> = words.skip(1).filter(is_name).map(name_in).collect();
    let directive = format!("`{}=`", name_in(line));
    if held.is_empty() { directive } else { format!("{directive} with {}", list(held)) }
}
