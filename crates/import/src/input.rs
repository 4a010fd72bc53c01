//! Reads files, and YAML with the types that Python gives it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use kubeplumb_syntax::yaml::{self, MAX_BYTES, Node, Value};
use kubeplumb_syntax::{Diagnostic, Location, Severity};
use saphyr_parser::{Event, Parser};

use crate::data::{Data, Kind, Origin, Unknown};
use crate::{Refusal, Result, printable};

const PADDING: &str = "                                ";
const MAX_INDENTED_LINES: usize = 500;

/// Ansible's own tags, by the line and column of the value that has one.
type Tags = BTreeMap<(usize, usize), Tag>;

#[derive(Clone, Copy, PartialEq)]
enum Tag {
    Vault,
    Unsafe,
}

pub fn start_of(path: &Path) -> Location {
    Location::line(path.display().to_string(), 1)
}

pub fn unreadable(path: &Path, error: &std::io::Error) -> Refusal {
    Refusal::new("unreadable-input", &start_of(path), format!("it cannot be read: {error}"), "check the path")
}

pub fn read(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let reading = File::open(path).and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes));
    if reading.map_err(|error| unreadable(path, &error))? > MAX_BYTES {
        return Err(Refusal::past_limit(&start_of(path), format!("the file is larger than {} MiB", MAX_BYTES >> 20)));
    }
    let text = str::from_utf8(&bytes).map_err(|error| error.valid_up_to());
    match text.and_then(|text| text.find('\0').map_or(Ok(text), Err)) {
        Ok(text) => Ok(text.trim_start_matches('\u{feff}').to_owned()),
        Err(offset) => {
            let at = Location { line: bytes[..offset].split(|&byte| byte == b'\n').count(), ..start_of(path) };
            Err(Refusal::malformed(&at, "the file is not UTF-8 text", "save it as UTF-8"))
        }
    }
}

/// The file's one document. Its parts are named from `origin`.
pub fn yaml(text: &str, origin: &Origin, findings: &mut Vec<Diagnostic>) -> Result<Data> {
    let (text, tags) = without_ansibles_tags(&indented(&without_surrogates(text)));
    let documents = yaml::parse(&origin.file, &text).map_err(|error| Refusal(vec![*error]))?;
    documents.iter().for_each(|document| note_repeated_keys(document, findings));
    match &documents.iter().filter(|document| !document.is_null()).collect::<Vec<_>>()[..] {
        [] => Ok(Data::new(Kind::Null, origin)),
        [only] => Ok(convert(only, origin.clone(), &tags, false)),
        [_, second, ..] => {
            Err(Refusal::malformed(&second.at, "this is a second YAML document", "give each one a file of its own"))
        }
    }
}

fn note_repeated_keys(node: &Node, findings: &mut Vec<Diagnostic>) {
    let mut seen = BTreeMap::new();
    for entry in node.entries() {
        if let Some(earlier) = seen.insert(&entry.key, &entry.key_at) {
            let message = printable(&format!("`{}` is set again on line {}, which wins", entry.key, entry.key_at.line));
            let finding = Diagnostic::error("overridden", earlier.clone(), message, "merge the two if you meant both");
            findings.push(finding.with_severity(Severity::Note));
        }
    }
    let parts = node.items().iter().chain(node.entries().iter().map(|entry| &entry.value));
    parts.for_each(|part| note_repeated_keys(part, findings));
}

/// JSON escapes a character past U+FFFF as two halves, which YAML does not take.
fn without_surrogates(text: &str) -> Cow<'_, str> {
    pattern!(r"(?i)\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}").replace_all(text, |pair: &regex::Captures| {
        serde_json::from_str(&format!("\"{}\"", &pair[0])).unwrap_or_else(|_| pair[0].to_owned())
    })
}

/// PyYAML lets a bracket or a quote go on at any indentation, where YAML itself asks for a deeper one.
fn indented(text: &str) -> String {
    let mut lines: Vec<String> = text.split_inclusive('\n').map(String::from).collect();
    for _ in 0..(MAX_BYTES / (text.len() + 1)).min(MAX_INDENTED_LINES) {
        let whole = lines.concat();
        let error = Parser::new_from_str(&whole).find_map(std::result::Result::err);
        let Some(error) = error.filter(|error| pattern!("^invalid indentation($| in )").is_match(error.info())) else {
            return whole;
        };
        // For text in quotes, the error's place is where that text starts.
        let first = error.marker().line() - usize::from(!error.info().contains("quoted"));
        let Some(line) = lines.iter_mut().skip(first).find(|line| !line.starts_with(PADDING)) else { break };
        line.insert_str(0, PADDING);
    }
    text.to_owned()
}

/// A spec may hold no such tag, so the shared parser refuses them. A standard one takes its place, so nothing moves.
fn without_ansibles_tags(text: &str) -> (String, Tags) {
    let mut tags = Tags::new();
    if text.len() > MAX_BYTES || !pattern!("!(vault|unsafe)").is_match(text) {
        return (text.to_owned(), tags);
    }
    let mut plain = text.to_owned();
    let line_starts: Vec<usize> = [0].into_iter().chain(text.match_indices('\n').map(|(end, _)| end + 1)).collect();
    for (event, span) in Parser::new_from_str(text).map_while(std::result::Result::ok) {
        let (tag, standard) = match event {
            Event::Scalar(.., Some(tag)) => (tag, "!!str"),
            Event::SequenceStart(_, Some(tag)) => (tag, "!!seq"),
            Event::MappingStart(_, Some(tag)) => (tag, "!!map"),
            _ => continue,
        };
        let kind = match &*tag.suffix {
            "vault" | "vault-encrypted" => Tag::Vault,
            "unsafe" => Tag::Unsafe,
            _ => continue,
        };
        let Some(&line) = line_starts.get(span.start.line() - 1) else { continue };
        let value = text[line..].char_indices().nth(span.start.col()).map_or(text.len(), |(offset, _)| line + offset);
        let (written, width) = (format!("!{}", tag.suffix), 1 + tag.suffix.len());
        if let Some(start) = text[value..].find(&written).map(|offset| value + offset) {
            plain.replace_range(start..start + width, &format!("{standard:width$}"));
            tags.insert((span.start.line(), span.start.col() + 1), kind);
        }
    }
    (plain, tags)
}

fn convert(node: &Node, origin: Origin, tags: &Tags, is_unsafe: bool) -> Data {
    let tag = tags.get(&(node.at.line, node.at.column)).copied();
    let is_unsafe = is_unsafe || tag == Some(Tag::Unsafe);
    let inner = |node, origin, at: &Location| convert(node, Origin { line: at.line, ..origin }, tags, is_unsafe);
    let kind = match &node.value {
        _ if tag == Some(Tag::Vault) => Kind::Unknown(Unknown::Encrypted),
        Value::List(items) => Kind::List(
            items.iter().enumerate().map(|(index, item)| inner(item, origin.item(index), &item.at)).collect(),
        ),
        Value::Map(entries) => {
            Kind::map(entries.iter().map(|it| (it.key.clone(), inner(&it.value, origin.key(&it.key), &it.key_at))))
        }
        Value::Scalar { text, plain } => match plain.then(|| typed(node, text)).flatten() {
            Some(kind) => kind,
            None if is_unsafe => Kind::Verbatim(text.clone()),
            None => Kind::Text(text.clone()),
        },
    };
    Data { kind, origin }
}

/// PyYAML and Kubernetes differ: here `y`, `0o7` and `1e3` are text, and `1:30` is 90.
fn typed(node: &Node, text: &str) -> Option<Kind> {
    if node.is_null() {
        Some(Kind::Null)
    } else if let Some(on) = node.as_bool() {
        (text.len() > 1).then_some(Kind::Bool(on))
    } else if pattern!("^[-+]?(0b[01_]+|0[0-7_]*|[1-9][0-9_]*|0x[[:xdigit:]_]+)$").is_match(text) {
        node.as_i64().map(Kind::Int)
    } else if pattern!("^[1-9][0-9]*(:[0-5]?[0-9])+$").is_match(text) {
        let sum = text.split(':').try_fold(0_i64, |sum, part| sum.checked_mul(60)?.checked_add(part.parse().ok()?));
        sum.map(Kind::Int)
    } else if pattern!(r"^([-+]?[0-9][0-9_]*\.[0-9_]*|\.[0-9][0-9_]*)([eE][-+][0-9]+)?$").is_match(text) {
        node.as_f64().map(Kind::Float)
    } else {
        None
    }
}
