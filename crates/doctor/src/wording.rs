//! Pieces that many messages share.

use kubeplumb_catalog::{Component, Entry};
use kubeplumb_model::document::Document;
use kubeplumb_model::launch::Launch;
use kubeplumb_syntax::pflag::Argument;
use serde_json::Value;

use crate::redact::{MASK, is_secret, mask};
use crate::values;

const MAX_CHARACTERS: usize = 120;

/// A value in backticks, masked if it or its name says that it is secret.
pub fn show(name: &str, value: &str) -> String {
    format!("`{}`", if is_secret(name) { MASK.to_owned() } else { short(&mask(value)) })
}

pub fn show_json(name: &str, value: &Value) -> String {
    show(name, &values::text(value))
}

pub fn short(text: &str) -> String {
    let shown: String = text.chars().take(MAX_CHARACTERS).collect();
    let end = if shown.len() < text.len() { "..." } else { "" };
    shown.chars().flat_map(|c| if c.is_control() { c.escape_default().collect() } else { vec![c] }).collect::<String>()
        + end
}

/// What stands before the `=` or the first blank, since the rest may be secret.
pub fn name_in(text: &str) -> String {
    short(text.trim_start().split(['=', ' ', '\t', '\n']).next().unwrap_or_default())
}

/// "a, b and c", or the first few and a count.
pub fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    const MOST: usize = 8;
    let mut items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    items.dedup();
    if items.len() > MOST {
        let more = format!("{} more", items.len() - MOST);
        items.splice(MOST.., [more]);
    }
    match items.split_last() {
        Some((last, first)) if !first.is_empty() => format!("{} and {last}", first.join(", ")),
        _ => items.concat(),
    }
}

/// The names of the flags in a piece of a command line.
pub fn flags_in(text: &str) -> Vec<String> {
    let words = text.split_whitespace().map(|word| word.trim_start_matches(['"', '\'']));
    words.filter(|word| word.starts_with("--")).map(name_in).collect()
}

/// " (from $NAME)", for a word that came out of a variable.
pub fn through(word: &Argument) -> String {
    word.variable.as_ref().map(|name| format!(" (from ${name})")).unwrap_or_default()
}

/// Such as "kubelet 1.34".
pub fn with_version(launch: &Launch) -> String {
    let version = launch.minor.map(|minor| format!(" {}", version(launch.component, minor)));
    format!("{}{}", launch.program(), version.unwrap_or_default())
}

fn version(component: Component, minor: u32) -> String {
    format!("{}.{minor}", if component == Component::Etcd { 3 } else { 1 })
}

/// The help for a name that another version has.
pub fn other_version(entry: Entry, minor: u32) -> Option<String> {
    let component = if let Entry::Flag(component, _) = entry { component } else { Component::Kubelet };
    let removed =
        entry.removed_in(minor).map(|gone| format!("it was removed in {}: take it out", version(component, gone)));
    removed.or_else(|| {
        Some(format!("it is new in {}: upgrade, or take it out", version(component, entry.added_in(minor)?)))
    })
}

pub fn did_you_mean(name: Option<&str>, otherwise: &str) -> String {
    name.map_or_else(|| otherwise.to_owned(), |name| format!("did you mean `{name}`?"))
}

/// The settings at the top of a file.
pub fn keys(document: &Document) -> String {
    let keys = document.entries(&[]).iter().map(|entry| short(&entry.key));
    let listed = list(keys.filter(|key| key != "kind" && key != "apiVersion"));
    if listed.is_empty() { "nothing".into() } else { listed }
}
