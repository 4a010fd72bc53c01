//! Writes the spec, one setting on a line, each with the place that it came from.

use std::collections::BTreeMap;

use kubeplumb_spec::PLACEHOLDER;
use serde_json::Value;

use super::{Draft, Setting};
use crate::printable;

/// Any other key comes after these, in the order in which it was set.
const ORDER: &str = "apiVersion kind name kubernetes provider project keypair externalNetwork network proxy cloudConfig \
    rollout defaults controlPlane nodeGroups endpoint certSANs hosts count autoscale zones machine type image labels \
    taints emptyDirQuota kubelet kubeletFlags apiServer controllerManager scheduler";

#[derive(Clone, Copy)]
pub enum Placeholders {
    Marked,
    /// With their examples, to be checked.
    Filled {
        minor: u32,
    },
}

pub struct Written {
    pub text: String,
    /// The settings that an error on each line is about.
    pub lines: BTreeMap<usize, Vec<usize>>,
}

struct Writer<'a> {
    draft: &'a Draft,
    placeholders: Placeholders,
    lines: Vec<String>,
    settings: BTreeMap<usize, Vec<usize>>,
    last_comment: String,
}

pub fn spec(draft: &Draft, placeholders: Placeholders) -> Written {
    let mut lines = vec![format!("# Imported from {}. The comments say where each setting came from.", draft.tool)];
    if draft.settings.iter().any(|setting| setting.value.is_none()) {
        lines.push("# Fill in the placeholders, which `kubeplumb check` lists.".into());
    }
    let mut writer = Writer { draft, placeholders, lines, settings: BTreeMap::new(), last_comment: String::new() };
    writer.map(&(0..draft.settings.len()).collect::<Vec<_>>(), 0);
    Written { text: writer.lines.join("\n") + "\n", lines: writer.settings }
}

impl Writer<'_> {
    fn map(&mut self, places: &[usize], depth: usize) {
        let settings = &self.draft.settings;
        let mut by_key: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
        for &place in places.iter().filter(|&&place| settings[place].path.len() > depth) {
            by_key.entry(&settings[place].path[depth]).or_default().push(place);
        }
        let mut entries: Vec<_> = by_key.into_iter().collect();
        let rank = |key: &str| ORDER.split(' ').position(|known| known == key).unwrap_or(usize::MAX);
        entries.sort_by_key(|(key, places)| (rank(key), places[0]));

        for (key, places) in entries {
            if depth == 0 && ["provider", "defaults", "controlPlane", "nodeGroups"].contains(&key) {
                self.lines.push(String::new());
            }
            let start = format!("{}{}:", "  ".repeat(depth), quoted(key, false));
            let is_section = places.iter().any(|&place| settings[place].path.len() > depth + 1);
            if !is_section && !settings[places[0]].is_item {
                self.line(&start, places[0]);
                continue;
            }
            self.lines.push(start);
            self.last_comment.clear();
            // An error on a whole group is none of its settings' fault.
            let is_group =
                depth == 0 || (depth == 1 && ["nodeGroups", "provider"].contains(&&*settings[places[0]].path[0]));
            self.settings.extend((!is_group).then(|| (self.lines.len(), places.clone())));
            if is_section {
                self.map(&places, depth + 1);
            } else {
                places.iter().for_each(|&place| self.line(&format!("{}-", "  ".repeat(depth + 1)), place));
            }
        }
    }

    fn line(&mut self, start: &str, place: usize) {
        let setting = &self.draft.settings[place];
        let value = match (&setting.value, self.placeholders) {
            (Some(value), _) => flow(value, false),
            (None, Placeholders::Marked) => PLACEHOLDER.into(),
            (None, Placeholders::Filled { minor }) if setting.path == ["kubernetes"] => format!("1.{minor}"),
            (None, _) => setting.need.iter().map(|need| &*need.example).collect(),
        };
        let comment = printable(&self.comment(setting));
        let is_news = !comment.is_empty() && (comment != self.last_comment || setting.value.is_none());
        self.lines.push(if is_news { format!("{start} {value} # {comment}") } else { format!("{start} {value}") });
        self.settings.insert(self.lines.len(), vec![place]);
        self.last_comment = comment;
    }

    fn comment(&self, setting: &Setting) -> String {
        match (&setting.value, &setting.need, &setting.from) {
            (None, Some(need), _) => format!("{}, such as {}", need.what, need.example),
            (.., Some(from)) if from.is_default() => format!("{}'s default", self.draft.tool),
            (.., Some(from)) => {
                let place = format!("{}:{}", from.file.rsplit('/').next().unwrap_or_default(), from.line);
                let is_host = setting.is_item && setting.path.last().is_some_and(|key| key == "hosts");
                let name = if is_host || from.variable() == "labels" { &from.name } else { from.variable() };
                let is_plain = setting.value.as_ref().is_some_and(|value| is_host && value.to_string().contains(name));
                if is_plain { place } else { format!("{name}, {place}") }
            }
            _ => String::new(),
        }
    }
}

fn flow(value: &Value, is_inside: bool) -> String {
    match value {
        Value::String(text) => quoted(text, is_inside),
        Value::Array(items) => format!("[{}]", items.iter().map(|it| flow(it, true)).collect::<Vec<_>>().join(", ")),
        Value::Object(entries) => {
            let entries = entries.iter().map(|(key, it)| format!("{}: {}", quoted(key, true), flow(it, true)));
            format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
        }
        other => other.to_string(),
    }
}

/// Bare only where every YAML reader takes it for this very text.
fn quoted(text: &str, is_inside_brackets: bool) -> String {
    let is_safe = pattern!("^[A-Za-z0-9/][A-Za-z0-9_./=%@:-]*$").is_match(text)
        && !text.ends_with(':')
        && !(is_inside_brackets && text.contains(':'));
    let is_typed = pattern!(r"(?i)^(y|n|yes|no|on|off|true|false|null|0[xob].*|[0-9_:-]*\.?[0-9_]*(e-?[0-9]+)?)$");
    if is_safe && !is_typed.is_match(text) {
        return text.into();
    }
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        ' '..='~' => c.into(),
        _ if c.is_alphanumeric() => c.into(),
        _ => format!("\\U{:08x}", u32::from(c)),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}
