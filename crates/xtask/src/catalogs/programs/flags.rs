//! `--help` gives types, but omits hidden flags. The log of a start lists every flag, with its value.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use kubeplumb_catalog::{Component, Flag, FlagType};

use super::Release;
use crate::catalogs::version::Flags;

pub fn observe(release: &Release, program: Component) -> Result<Flags> {
    let stop = match program {
        Component::KubeProxy => "--write-config-to=/dev/null",
        _ => "--cert-dir=/dev/null/none",
    };
    let arguments = ["--v=1", stop];
    let log = release.run(program, &arguments)?;
    let values = logged_values(&log)?;
    ensure!(!values.is_empty(), "{} logged no flags:\n{log}", program.program());

    let mut flags = listed(&release.run(program, &["--help"])?, &values);
    for (name, value) in values {
        let was_passed = arguments.iter().any(|argument| argument.starts_with(&format!("--{name}=")));
        if !flags.contains_key(&name) {
            let answer = release.run(program, &[&format!("--{name}={value}"), "--help"])?;
            let deprecated = pattern!(r"Flag --\S+ has been deprecated").is_match(&answer);
            flags.insert(name.clone(), Flag { kind: type_of_value(&value), default: None, deprecated });
        }
        let flag = flags.get_mut(&name).expect("inserted above");
        if !was_passed {
            flag.default = as_argument(&value);
        }
    }
    Ok(flags)
}

fn logged_values(log: &str) -> Result<BTreeMap<String, String>> {
    let lines = pattern!(r#"(?m)\] FLAG: --([\w.-]+)=(".*")$"#).captures_iter(log);
    lines.map(|line| Ok((line[1].replace('_', "-"), serde_json::from_str(&line[2])?))).collect()
}

fn listed(help: &str, values: &BTreeMap<String, String>) -> Flags {
    let starts: Vec<_> = pattern!(r"(?m)^(?:  -\w, | {6})--([\w.-]+)(?: (\S+))?").captures_iter(help).collect();
    let ends = starts.iter().skip(1).map(|next| next.get_match().start()).chain([help.len()]);
    let entries = starts.iter().zip(ends).map(|(start, end)| {
        let description = &help[start.get_match().end()..end];
        let name = start[1].replace('_', "-");
        let kind = type_named(
            &name,
            start.get(2).map_or("", |word| word.as_str()),
            values.get(&name).map_or("", |value| value),
        );
        let default = pattern!(r#"\(default "([^"]*)"\)"#).captures(description).map(|found| found[1].into());
        (name, Flag { kind, default, deprecated: description.contains("DEPRECATED") })
    });
    entries.collect()
}

fn type_named(flag: &str, word: &str, value: &str) -> FlagType {
    match word {
        "" | "version[=true]" => FlagType::Bool,
        "int" | "int32" | "int64" | "uint" | "uint32" | "uint64" | "Level" => FlagType::Int,
        "float" | "float32" => FlagType::Float,
        "duration" => FlagType::Duration,
        "stringArray" | "namedCertKey" | "reserved-memory" => FlagType::Repeated,
        "mapStringString" | "mapStringBool" | "stringToString" => FlagType::Map,
        "colonSeparatedMultimapStringString" if flag == "feature-gates" => FlagType::Map,
        "strings" | "ints" | "int32Slice" | "colonSeparatedMultimapStringString" | "pattern=N,..." => FlagType::List,
        "string" => FlagType::String,
        // A back-quoted word in the description is shown in place of the type.
        _ if matches!(type_of_value(value), FlagType::Bool | FlagType::Duration) => type_of_value(value),
        _ => FlagType::String,
    }
}

fn type_of_value(value: &str) -> FlagType {
    match value {
        "true" | "false" => FlagType::Bool,
        _ if value.parse::<i64>().is_ok() => FlagType::Int,
        _ if value.parse::<f64>().is_ok() => FlagType::Float,
        _ if pattern!(r"^(\d+(h|m|s|ms))+$").is_match(value) => FlagType::Duration,
        _ if value.starts_with('[') => FlagType::List,
        _ => FlagType::String,
    }
}

/// Go prints a list in brackets, and a missing address as `<nil>`.
fn as_argument(value: &str) -> Option<String> {
    let value = value.strip_prefix('[').and_then(|list| list.strip_suffix(']')).unwrap_or(value);
    (!value.is_empty() && value != "<nil>").then(|| value.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn help_gives_types_even_where_a_word_hides_them() {
        let help = "Flags:
      --tea_time duration   When to stop. Use with
                            --milk. (DEPRECATED: later)
      --milk                Whether to add it.
      --pot Teapot          Whether to use a Teapot.
      --answer string       Any text. (default \"true\")
  -v, --v Level             How loud.
";
        let values = logged_values("I1 a.go:1] FLAG: --pot=\"false\"\nI1 a.go:1] FLAG: --answer=\"true\"\n").unwrap();
        let flags = listed(help, &values);
        let found: Vec<_> = flags.iter().map(|(name, flag)| (&**name, flag.kind, flag.deprecated)).collect();
        let expected = [
            ("answer", FlagType::String, false),
            ("milk", FlagType::Bool, false),
            ("pot", FlagType::Bool, false),
            ("tea-time", FlagType::Duration, true),
            ("v", FlagType::Int, false),
        ];
        assert_eq!(found, expected);
    }
}
