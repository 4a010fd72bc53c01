//! Builds the tree from the parser's events, within limits.

use std::collections::{HashMap, HashSet};

use saphyr_parser::{Event, Parser, ScalarStyle, ScanError, Span, Tag};

use super::{Entry, Node, Value};
use crate::{Diagnostic, Location};

/// The largest file that is read.
pub const MAX_BYTES: usize = 8 << 20;
const MAX_DEPTH: usize = 64;
/// These two count every copy that an anchor or alias makes.
const MAX_VALUES: usize = 250_000;
const MAX_EXPANDED_BYTES: usize = 64 << 20;

type Parsed<T> = Result<T, Box<Diagnostic>>;

/// One node for each document, with aliases and `<<` merges expanded.
///
/// An error has no excerpt, since only the caller knows whether the file holds secrets.
pub fn parse(file: &str, text: &str) -> Parsed<Vec<Node>> {
    if text.len() > MAX_BYTES {
        return Err(past_limit(Location::line(file, 1), format!("the file is larger than {} MiB", MAX_BYTES >> 20)));
    }
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    // The parser would take a NUL for the end of the file, and drop the rest.
    if let Some(line) = text.lines().position(|line| line.contains('\0')) {
        return Err(invalid(Location::line(file, line + 1), "the file holds a NUL byte", "save it as UTF-8 text"));
    }
    let mut tree = Tree::default();
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| explain(file, text, &error))?;
        tree.take(event, locate(file, span))?;
    }
    Ok(tree.documents)
}

#[derive(Clone, Copy, Default)]
struct Size {
    values: usize,
    bytes: usize,
    depth: usize,
}

/// A list or map whose end has not been reached. A map's children are key, value, key, value.
struct Open {
    at: Location,
    anchor: usize,
    children: Vec<Node>,
    size: Size,
}

#[derive(Default)]
struct Tree {
    documents: Vec<Node>,
    open: Vec<Open>,
    anchors: HashMap<usize, (Node, Size)>,
    spent: Size,
}

impl Tree {
    fn take(&mut self, event: Event, at: Location) -> Parsed<()> {
        let one = |bytes| Size { values: 1, bytes, depth: 0 };
        match event {
            Event::Scalar(text, style, anchor, tag) => {
                let plain = match known_tag(tag.as_deref(), &at)? {
                    Some(name) => name != "str",
                    None => style == ScalarStyle::Plain,
                };
                let size = one(text.len());
                self.spend(size, &at)?;
                let text = text.into_owned();
                let value = Value::Scalar { text, plain };
                self.add(Node { value, at }, size, anchor)
            }
            Event::SequenceStart(anchor, tag) | Event::MappingStart(anchor, tag) => {
                known_tag(tag.as_deref(), &at)?;
                self.spend(one(0), &at)?;
                self.open.push(Open { at: Location { width: 0, ..at }, anchor, children: Vec::new(), size: one(0) });
                Ok(())
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let open = self.open.pop().expect("the parser pairs starts and ends");
                let value = match event {
                    Event::MappingEnd => Value::Map(entries(open.children)?),
                    _ => Value::List(open.children),
                };
                self.add(Node { value, at: open.at }, open.size, open.anchor)
            }
            Event::Alias(anchor) => {
                let Some(&(_, size)) = self.anchors.get(&anchor) else {
                    return Err(invalid(
                        at,
                        "this alias is inside the value that it names",
                        "move the alias out of its anchor's value",
                    ));
                };
                self.spend(size, &at)?;
                self.add(self.anchors[&anchor].0.clone(), size, 0)
            }
            _ => Ok(()),
        }
    }

    fn add(&mut self, node: Node, size: Size, anchor: usize) -> Parsed<()> {
        if anchor != 0 {
            self.spend(size, &node.at)?;
            self.anchors.insert(anchor, (node.clone(), size));
        }
        match self.open.last_mut() {
            Some(parent) => {
                parent.children.push(node);
                parent.size.values += size.values;
                parent.size.bytes += size.bytes;
                parent.size.depth = parent.size.depth.max(size.depth + 1);
            }
            None => self.documents.push(node),
        }
        Ok(())
    }

    fn spend(&mut self, size: Size, at: &Location) -> Parsed<()> {
        self.spent.values += size.values;
        self.spent.bytes += size.bytes;
        let excess = if self.open.len() + size.depth > MAX_DEPTH {
            format!("values are nested more than {MAX_DEPTH} deep")
        } else if self.spent.values > MAX_VALUES {
            format!("with its aliases expanded, the file has more than {MAX_VALUES} values")
        } else if self.spent.bytes > MAX_EXPANDED_BYTES {
            let limit = MAX_EXPANDED_BYTES >> 20;
            format!("with its aliases expanded, the file is larger than {limit} MiB")
        } else {
            return Ok(());
        };
        Err(past_limit(at.clone(), excess))
    }
}

/// Pairs keys with values. A map's own keys beat merged ones, and an earlier merge a later one.
fn entries(children: Vec<Node>) -> Parsed<Vec<Entry>> {
    let (mut own, mut merged) = (Vec::new(), Vec::new());
    let mut children = children.into_iter();
    while let (Some(key), Some(mut value)) = (children.next(), children.next()) {
        let Value::Scalar { text, plain } = key.value else {
            return Err(invalid(
                key.at,
                "a key must be text, not a list or a map",
                "quote it if the brackets are part of the text, as in \"{{ name }}\"",
            ));
        };
        // A value that was left out has no place of its own.
        if value.plain() == Some("") {
            value.at = key.at.clone();
        }
        match value.value {
            Value::List(maps) if plain && text == "<<" => merged.extend(maps),
            _ if plain && text == "<<" => merged.push(value),
            _ => own.push(Entry { key: text, key_at: key.at, value }),
        }
    }
    if merged.is_empty() {
        return Ok(own);
    }
    let mut taken: HashSet<String> = own.iter().map(|entry| entry.key.clone()).collect();
    let mut all = Vec::new();
    for map in merged {
        let Value::Map(mut entries) = map.value else {
            return Err(invalid(map.at, "`<<` merges only maps", "give it an alias of a map, or a list of them"));
        };
        entries.retain(|entry| !taken.contains(&entry.key));
        taken.extend(entries.iter().map(|entry| entry.key.clone()));
        all.extend(entries);
    }
    all.extend(own);
    Ok(all)
}

/// Ignoring a tag such as `!vault` or `!!binary` would pass on the wrong value.
fn known_tag<'a>(tag: Option<&'a Tag>, at: &Location) -> Parsed<Option<&'a str>> {
    const KNOWN: [&str; 7] = ["str", "int", "float", "bool", "null", "seq", "map"];
    match tag {
        None => Ok(None),
        Some(tag) if tag.is_yaml_core_schema() && KNOWN.contains(&tag.suffix.as_str()) => Ok(Some(&tag.suffix)),
        Some(_) => Err(invalid(
            at.clone(),
            "this value has a YAML tag that is not supported",
            "write the value itself, and quote it if it starts with `!`",
        )),
    }
}

fn locate(file: &str, Span { start, end }: Span) -> Location {
    let one_line = start.line() == end.line();
    Location {
        file: file.to_owned(),
        line: start.line(),
        column: start.col() + 1,
        width: end.col().saturating_sub(start.col()) * usize::from(one_line),
    }
}

fn explain(file: &str, text: &str, error: &ScanError) -> Box<Diagnostic> {
    let mut at = locate(file, Span::empty(*error.marker()));
    at.line = at.line.min(text.lines().count()).max(1);
    // The parser can blame the value before a line that is indented with a tab.
    let mut content = (text.lines().zip(1..).skip(at.line - 1)).filter(|(line, _)| {
        let line = line.trim_start();
        !line.is_empty() && !line.starts_with('#')
    });
    let reach = if error.info().contains("tab") { 2 } else { 1 };
    let tabbed = (content.by_ref().take(reach)).find(|(line, _)| line.trim_start_matches(' ').starts_with('\t'));
    let mut nearby = text.lines().zip(1..).skip(at.line.saturating_sub(2)).take(2);
    if let Some((_, line)) = nearby.find(|(line, _)| line.contains('\u{a0}')) {
        let message = "this line holds a no-break space, which YAML does not take for a space";
        return invalid(Location::line(file, line), message, "type its spaces again");
    }
    match tabbed {
        Some((_, line)) => invalid(
            Location::line(file, line),
            "this line is indented with a tab, which YAML does not allow",
            "indent with spaces",
        ),
        None if error.info().contains("recursion") => {
            past_limit(at, format!("values are nested more than {MAX_DEPTH} deep"))
        }
        None => invalid(
            at,
            &format!("invalid YAML: {}", error.info()),
            "check the indentation, quotes and brackets here and on the line before",
        ),
    }
}

fn invalid(at: Location, message: &str, help: &str) -> Box<Diagnostic> {
    Box::new(Diagnostic::error("yaml-syntax", at, message, help))
}

fn past_limit(at: Location, message: String) -> Box<Diagnostic> {
    let help = "make the file smaller and flatter, with fewer aliases of aliases";
    Box::new(Diagnostic::error("yaml-limit", at, message, help))
}
