//! The spec as it is put together, and the account of what became of the input.

mod account;
mod machines;
mod read;
mod vet;
mod write;

use std::collections::{BTreeMap, BTreeSet};

use kubeplumb_syntax::{Diagnostic, Location};
use serde_json::Value;

pub use account::{Fate, Topic};

use crate::data::{Data, Origin};
use crate::{Given, Imported};

pub const CONTROL_PLANE: &str = "controlPlane";
const MAX_NAME_BYTES: usize = 40;

pub struct Draft {
    /// Where a finding goes that is about no line.
    start: Location,
    tool: &'static str,
    settings: Vec<Setting>,
    places: BTreeMap<Vec<String>, usize>,
    group_names: BTreeSet<String>,
    /// For each stem of a group's name, the last number that was tried after it.
    group_numbers: BTreeMap<String, usize>,
    findings: Vec<Diagnostic>,
    notes: BTreeMap<Topic, BTreeSet<Origin>>,
    cited: BTreeSet<Origin>,
}

#[derive(Clone)]
struct Setting {
    path: Vec<String>,
    /// One item of the list at `path`.
    is_item: bool,
    /// `None` is a placeholder.
    value: Option<Value>,
    from: Option<Origin>,
    need: Option<Need>,
}

/// What the spec cannot do without.
#[derive(Clone, PartialEq)]
pub struct Need {
    what: &'static str,
    example: String,
}

impl Need {
    pub fn new(what: &'static str, example: impl Into<String>) -> Self {
        Self { what, example: example.into() }
    }
}

/// `dotted` and then `key`, which may itself hold dots.
fn path(dotted: &str, key: &str) -> Vec<String> {
    dotted.split('.').filter(|part| !part.is_empty()).chain([key]).map(String::from).collect()
}

fn dns_label(name: &str) -> String {
    let label = pattern!("[^a-z0-9-]+").replace_all(&name.to_lowercase(), "-").trim_start_matches('-').to_owned();
    let label = label[..label.len().min(MAX_NAME_BYTES)].trim_end_matches('-');
    if label.is_empty() { "unnamed".into() } else { label.into() }
}

impl Draft {
    pub fn new(tool: &'static str, start: Location) -> Self {
        let mut draft = Self {
            start,
            tool,
            settings: Vec::new(),
            places: BTreeMap::new(),
            group_names: BTreeSet::from(["control-plane".into()]),
            group_numbers: BTreeMap::new(),
            findings: Vec::new(),
            notes: BTreeMap::new(),
            cited: BTreeSet::new(),
        };
        draft.fix("", "apiVersion", "kubeplumb/v1");
        draft.fix("", "kind", "Cluster");
        draft
    }

    /// The cluster's name and version. What the user gave wins over the input's.
    pub fn identify(&mut self, given: &Given, name: Option<&Data>, version: Option<(String, &Origin)>) {
        let name = name.and_then(|name| Some((self.text(name)?, &name.origin)));
        if let Some((text, from)) = name.as_ref().filter(|_| given.name.is_none()) {
            self.report_renaming(text, &dns_label(text), from);
        }
        let name = name.map(|(text, from)| (dns_label(&text), from));
        let values = [
            ("name", &given.name, name, Need::new("the cluster's name", "production")),
            ("kubernetes", &given.kubernetes, version, Need::new("the Kubernetes version", "1.34")),
        ];
        for (key, given, found, need) in values {
            let from = found.as_ref().map(|(_, from)| (*from).clone());
            from.iter().filter(|_| given.is_some()).for_each(|from| self.note(Topic::OVERRIDDEN, from));
            let value = given.clone().or(found.map(|(text, _)| text)).map(Value::from);
            let from = from.filter(|_| given.is_none());
            self.add(Setting { path: path("", key), is_item: false, value, from, need: Some(need) });
        }
    }

    /// A value that follows from no one setting.
    pub fn fix(&mut self, section: &str, key: &str, value: impl Into<Value>) {
        self.add(Setting {
            path: path(section, key),
            is_item: false,
            value: Some(value.into()),
            from: None,
            need: None,
        });
    }

    pub fn put(&mut self, section: &str, key: &str, value: impl Into<Value>, from: &Origin) {
        let (value, from) = (Some(value.into()), Some(from.clone()));
        self.add(Setting { path: path(section, key), is_item: false, value, from, need: None });
    }

    /// Adds an item to a list.
    pub fn push(&mut self, section: &str, key: &str, value: impl Into<Value>, from: &Origin) {
        let (value, from) = (Some(value.into()), Some(from.clone()));
        self.add(Setting { path: path(section, key), is_item: true, value, from, need: None });
    }

    /// Puts a scalar as it is, or reports why it cannot be had.
    pub fn copy(&mut self, section: &str, key: &str, data: Option<&Data>) {
        if let Some((value, data)) = data.and_then(|data| Some((self.scalar(data)?, data))) {
            self.put(section, key, value, &data.origin);
        }
    }

    /// The same, with a placeholder if there is no usable value.
    pub fn require(&mut self, section: &str, key: &str, data: Option<&Data>, need: Need) {
        let value = data.and_then(|data| self.scalar(data));
        let from = data.filter(|_| value.is_some()).map(|data| data.origin.clone());
        self.add(Setting { path: path(section, key), is_item: false, value, from, need: Some(need) });
    }

    pub fn require_item(&mut self, section: &str, key: &str, item: Option<(Value, &Origin)>, need: Need) {
        let (value, from) = item.map(|(value, from)| (value, from.clone())).unzip();
        self.add(Setting { path: path(section, key), is_item: true, value, from, need: Some(need) });
    }

    pub fn has(&self, section: &str, key: &str) -> bool {
        self.places.contains_key(&path(section, key))
    }

    /// Starts a group of workers, and gives its section.
    pub fn group(&mut self, name: &str, from: &Origin) -> String {
        let section = self.unnamed_group(name);
        self.report_renaming(name, section.trim_start_matches("nodeGroups."), from);
        section
    }

    /// The same for a group that the input does not name.
    pub fn unnamed_group(&mut self, suggestion: &str) -> String {
        let stem = dns_label(suggestion);
        let short = format!("{stem:.35}");
        let number = self.group_numbers.entry(short.clone()).or_insert(1);
        let mut name = stem;
        while !self.group_names.insert(name.clone()) {
            *number += 1;
            name = format!("{short}-{number}");
        }
        format!("nodeGroups.{name}")
    }

    fn report_renaming(&mut self, old: &str, new: &str, from: &Origin) {
        if old != new {
            let help = format!("a name is a DNS label of at most {MAX_NAME_BYTES} characters, and is used once");
            self.warn("renamed", from, format!("`{old}` is `{new}` in the spec"), &help);
        }
    }

    fn add(&mut self, setting: Setting) {
        self.cited.extend(setting.from.clone());
        let place = *self.places.entry(setting.path.clone()).or_insert(self.settings.len());
        if setting.is_item || place == self.settings.len() {
            return self.settings.push(setting);
        }
        let replaced = std::mem::replace(&mut self.settings[place], setting);
        if let Some(from) = replaced.from.filter(|from| Some(from) != self.settings[place].from.as_ref()) {
            self.note(Topic::OVERRIDDEN, &from);
        }
    }

    /// `fate` judges each part of `inputs` that nothing has cited.
    pub fn finish(mut self, given: &Given, inputs: &[Data], fate: impl Fn(&Data) -> Fate) -> Imported {
        self.share_defaults();
        self.vet(given);
        self.report_placeholders();
        inputs.iter().for_each(|input| self.account_for(input, &fate));
        Imported { spec: write::spec(&self, write::Placeholders::Marked).text, findings: self.into_findings() }
    }

    /// What one variable gave to every group goes under `defaults`.
    fn share_defaults(&mut self) {
        let groups = self.group_names.len();
        let in_group = |setting: &Setting| match &setting.path[..] {
            _ if setting.is_item => None,
            [first, rest @ ..] if first == CONTROL_PLANE => Some(rest.to_vec()),
            [first, _, rest @ ..] if first == "nodeGroups" => Some(rest.to_vec()),
            _ => None,
        };
        let mut alike: BTreeMap<Vec<String>, Vec<Setting>> = BTreeMap::new();
        for (rest, setting) in self.settings.iter().filter_map(|it| Some((in_group(it)?, it))) {
            alike.entry(rest).or_default().push(setting.clone());
        }
        alike.retain(|rest, all| {
            let is_same = |it: &Setting| (&it.value, &it.from) == (&all[0].value, &all[0].from);
            let is_taken = self.places.contains_key(&[vec!["defaults".to_owned()], rest.clone()].concat());
            let can_move = !is_taken && rest != &["count"] && rest != &["hosts"];
            can_move && groups > 1 && all.len() == groups && all.iter().all(is_same)
        });
        self.settings.retain(|setting| in_group(setting).is_none_or(|rest| !alike.contains_key(&rest)));
        for (rest, all) in alike {
            self.settings.push(Setting { path: [vec!["defaults".into()], rest].concat(), ..all[0].clone() });
        }
    }
}
