//! Checks a map's keys, and finds the one that was meant.

use std::collections::BTreeMap;
use std::rc::Rc;

use kubeplumb_syntax::Location;
use kubeplumb_syntax::suggest::closest;
use kubeplumb_syntax::yaml::{Entry, Value};

use super::check::value;
use super::{Others, Record, Shape};
use crate::findings::{Findings, alternatives};
use crate::tree::{Content, Item, Removal, dotted};

/// A record with more keys than this is not listed in a message.
const MAX_LISTED: usize = 16;

pub fn check(record: &Record, entries: &[Entry], at: &Location, name: &str, findings: &mut Findings) -> Content {
    let prefix = if record.is_group { "" } else { name };
    let mut first_lines = BTreeMap::new();
    let mut items: BTreeMap<String, Rc<Item>> = BTreeMap::new();
    for entry in entries {
        if findings.is_full() {
            break;
        }
        if let Some(line) = first_lines.insert(&entry.key, entry.key_at.line) {
            let message = format!("`{}` is a duplicate: it is already set on line {line}", dotted(prefix, &entry.key));
            findings.error("duplicate-key", &entry.key_at, message, "keep one of the two, or merge them");
        }
        // A misspelt key is checked as the likely one, so that its value's errors show in the same run.
        let Some((key, shape)) = look_up(record, entry, prefix, findings) else { continue };
        let content = content(shape, entry, &dotted(prefix, key), findings);
        items.entry(key.to_owned()).or_insert_with(|| Rc::new(Item::new(content, &entry.key_at)));
    }

    let set = |key: &str| items.get(key).filter(|item| !matches!(item.content, Content::Removal(Removal::Null)));
    for (key, rule) in record.keys.iter().filter(|(key, rule)| rule.required && set(key).is_none()) {
        let example = match rule.shape {
            Shape::Choice([first, ..]) => first,
            Shape::Text(format) => format.example,
            _ => "...",
        };
        let message = format!("`{}` is missing", dotted(prefix, key));
        findings.error("missing-key", at, message, format!("add it, as in `{key}: {example}`"));
    }
    let mut rivals = record.exclusive.iter().filter_map(|key| Some((key, set(key)?)));
    if let (Some((first, _)), Some((second, item))) = (rivals.next(), rivals.next()) {
        let message = format!("`{name}` has both `{first}` and `{second}`");
        let help = format!("keep only one of {}", alternatives(record.exclusive.iter().copied()));
        findings.error("conflict", &item.at, message, help);
    }
    Content::Map(items)
}

fn content(shape: &Shape, entry: &Entry, name: &str, findings: &mut Findings) -> Content {
    let blank = matches!(&entry.value.value, Value::Scalar { text, .. } if text.is_empty());
    match shape {
        Shape::Refused(problem) => {
            findings.refuse(name, &entry.key_at, problem.clone());
            Content::Invalid
        }
        _ if !entry.value.is_null() => value(shape, &entry.value, name, findings),
        _ if !blank => Content::Removal(Removal::Null),
        _ if is_section(shape) => Content::Removal(Removal::BlankSection),
        _ => Content::Removal(Removal::BlankValue),
    }
}

fn is_section(shape: &Shape) -> bool {
    match shape {
        Shape::Either(shapes) => is_section(&shapes[0]),
        _ => matches!(shape, Shape::Record(_) | Shape::List(_)),
    }
}

fn look_up<'a>(
    record: &'a Record,
    entry: &'a Entry,
    prefix: &str,
    findings: &mut Findings,
) -> Option<(&'a str, &'a Shape)> {
    let Entry { key, key_at, .. } = entry;
    if let Some(known) = record.keys.get(key) {
        return Some((key, &known.shape));
    }
    if let Some(problem) = (record.absence)(key) {
        findings.refuse(&dotted(prefix, key), key_at, problem);
        return None;
    }
    let names = record.keys.keys().map(String::as_str);
    let likely = match &record.others {
        Others::Refused => closest(key, names),
        Others::Free(..) | Others::Unchecked(..) => names.into_iter().find(|name| same_letters(name, key)),
    };
    if let (Others::Free(format, shape) | Others::Unchecked(format, shape), None) = (&record.others, likely) {
        if let Err(problem) = format.check(key) {
            findings.refuse(&dotted(prefix, key), key_at, problem);
        } else if matches!(record.others, Others::Unchecked(..)) {
            let message = format!("`{key}` is not {}, the newest version that kubeplumb knows", record.noun);
            let help = closest(key, record.settable().map(|(name, _)| name))
                .map_or("`apply` will show whether it takes effect".into(), |likely| {
                    format!("did you mean `{likely}`?")
                });
            findings.note("unchecked-name", key_at, message, help);
        }
        return Some((key, shape));
    }

    let is_misspelt = !key.contains('\u{a0}') && home_of(record, key).is_none();
    let likely = likely.filter(|likely| is_misspelt || same_letters(likely, key));
    let help = likely.map_or_else(|| advice(record, key), |likely| format!("did you mean `{likely}`?"));
    findings.error("unknown-key", key_at, format!("`{key}` is not {}", record.noun), help);
    likely.map(|likely| (likely, &record.keys[likely].shape))
}

fn same_letters(a: &str, b: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        name.chars().filter(|c| !matches!(c, '-' | '_')).map(|c| c.to_ascii_lowercase())
    }
    letters(a).eq(letters(b))
}

fn advice(record: &Record, key: &str) -> String {
    let names: Vec<&str> = record.settable().map(|(name, _)| name).collect();
    let known_start =
        |separator| key.trim_start_matches('-').split_once(separator).filter(|(start, _)| names.contains(start));
    if key.contains('\u{a0}') {
        "it holds a no-break space: type the line's spaces again".into()
    } else if let Some(home) = home_of(record, key) {
        format!("it belongs under `{home}`")
    } else if let Some((start, rest)) = known_start('.') {
        format!("nest it: put `{rest}` under `{start}`")
    } else if let Some((start, _)) = known_start('=').or_else(|| known_start(':')) {
        format!("write it as `{start}: VALUE`, with a space after the colon")
    } else if names.len() <= MAX_LISTED {
        format!("use {}", alternatives(names))
    } else {
        "check its spelling and indentation; `kubeplumb schema` lists every name".into()
    }
}

/// The nearest record further in that takes this key.
fn home_of(record: &Record, key: &str) -> Option<String> {
    let mut level = vec![(String::new(), record)];
    while !level.is_empty() {
        let inner = level.iter().flat_map(|(path, record)| {
            record.settable().filter_map(move |(name, key)| match &key.shape {
                Shape::Record(inner) => Some((dotted(path, name), inner.as_ref())),
                _ => None,
            })
        });
        level = inner.collect();
        let homes = level.iter().filter(|(_, record)| record.settable().any(|(name, _)| name == key));
        if let Some((path, _)) = homes.min_by_key(|(path, _)| !path.starts_with("defaults")) {
            return Some(path.clone());
        }
    }
    None
}
