//! The values that passed their shape's checks, and how a group is laid over `defaults`.

use std::collections::BTreeMap;
use std::rc::Rc;

use kubeplumb_syntax::suggest::closest;
use kubeplumb_syntax::{Location, Sourced};
use serde_json::{Map, Value};

use crate::Origin;
use crate::findings::Findings;

#[derive(Debug, Clone)]
pub struct Item {
    pub content: Content,
    /// Its key, or for an item of a list, itself.
    pub at: Location,
    /// What `defaults` has in the same place.
    pub default: Option<Rc<Item>>,
}

#[derive(Debug, Clone)]
pub enum Content {
    Scalar(Value),
    List(Vec<Item>),
    /// Groups share the entries that they inherit.
    Map(BTreeMap<String, Rc<Item>>),
    /// `merge` leaves none of these.
    Removal(Removal),
    /// Already reported. It stays, so that the key does not also count as missing.
    Invalid,
}

/// All remove an inherited key, and they differ where there is none.
#[derive(Debug, Clone, Copy)]
pub enum Removal {
    Null,
    /// `maxPods:` and nothing more.
    BlankValue,
    /// `kubelet:` and nothing more.
    BlankSection,
}

impl Item {
    pub fn new(content: Content, at: &Location) -> Self {
        Self { content, at: at.clone(), default: None }
    }

    pub fn get(&self, key: &str) -> Option<&Item> {
        match &self.content {
            Content::Map(entries) => entries.get(key).map(Rc::as_ref),
            _ => None,
        }
    }

    pub fn find(&self, path: &[&str]) -> Option<&Item> {
        path.iter().try_fold(self, |item, key| item.get(key))
    }

    pub fn entries(&self) -> impl Iterator<Item = (&str, &Item)> {
        let entries = if let Content::Map(entries) = &self.content { Some(entries) } else { None };
        entries.into_iter().flatten().map(|(key, item)| (key.as_str(), item.as_ref()))
    }

    pub fn entries_of(&self, key: &str) -> impl Iterator<Item = (&str, &Item)> {
        self.get(key).into_iter().flat_map(Self::entries)
    }

    /// A list's items, or a lone value as a list of one.
    pub fn items(&self) -> &[Item] {
        match &self.content {
            Content::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    pub fn items_of(&self, key: &str) -> &[Item] {
        self.get(key).map_or(&[], Self::items)
    }

    pub fn scalar(&self) -> Option<&Value> {
        if let Content::Scalar(value) = &self.content { Some(value) } else { None }
    }

    pub fn text(&self) -> Option<&str> {
        self.scalar()?.as_str()
    }

    pub fn text_of(&self, key: &str) -> Option<&str> {
        self.get(key)?.text()
    }

    pub fn bool_of(&self, key: &str) -> Option<bool> {
        self.get(key)?.scalar()?.as_bool()
    }

    pub fn number_of(&self, key: &str) -> Option<u32> {
        self.get(key)?.scalar()?.as_u64()?.try_into().ok()
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.items().iter().filter_map(Self::text)
    }

    pub fn is_map(&self) -> bool {
        matches!(self.content, Content::Map(_))
    }

    pub fn is_invalid(&self) -> bool {
        matches!(self.content, Content::Invalid)
    }

    /// Of keys that exclude each other, the one that the group wrote beats an inherited one.
    pub fn chosen(&self, keys: &[&'static str]) -> Option<(&'static str, &Item)> {
        let inherited =
            |key, item| self.default.as_ref().and_then(|map| map.get(key)).is_some_and(|own| std::ptr::eq(own, item));
        let present = keys.iter().filter_map(|&key| Some((key, self.get(key)?)));
        present.min_by_key(|&(key, item)| inherited(key, item))
    }

    /// Every value that is not a map, by its dotted path after `prefix`.
    pub fn leaves(&self, prefix: &str) -> Vec<(String, &Item)> {
        if !self.is_map() {
            return vec![(prefix.to_owned(), self)];
        }
        self.entries().flat_map(|(key, item)| item.leaves(&dotted(prefix, key))).collect()
    }

    /// Leaves out the maps that hold no value, which set nothing.
    pub fn to_object(&self) -> Map<String, Value> {
        let entries = self.entries().map(|(key, item)| (key.to_owned(), item.to_json()));
        entries.filter(|(_, value)| !value.as_object().is_some_and(Map::is_empty)).collect()
    }

    pub fn to_json(&self) -> Value {
        match &self.content {
            Content::Scalar(value) => value.clone(),
            Content::List(items) => items.iter().map(Self::to_json).collect(),
            Content::Map(_) => self.to_object().into(),
            Content::Removal(_) | Content::Invalid => Value::Null,
        }
    }

    /// A string without quotes, anything else as JSON.
    pub fn plain(&self) -> String {
        self.text().map_or_else(|| self.to_json().to_string(), str::to_owned)
    }

    pub fn origin(&self) -> Origin {
        self.origin_showing(Self::plain)
    }

    pub fn origin_showing(&self, show: impl Fn(&Item) -> String) -> Origin {
        let overrode = self.default.as_ref().map(|default| Sourced { value: show(default), at: default.at.clone() });
        Origin { at: self.at.clone(), overrode }
    }

    /// Roughly how many bytes a copy takes.
    pub fn weight(&self) -> usize {
        let inner = match &self.content {
            Content::List(items) => items.iter().map(Self::weight).sum(),
            Content::Map(_) => self.entries().map(|(key, item)| key.len() + item.weight()).sum(),
            _ => self.text().map_or(0, str::len),
        };
        size_of::<Self>() + inner
    }
}

pub fn dotted(prefix: &str, key: &str) -> String {
    if prefix.is_empty() { key.to_owned() } else { format!("{prefix}.{key}") }
}

/// Maps merge key by key, anything else replaces, and `null` removes.
pub fn merge(default: Option<&Rc<Item>>, own: &Item, findings: &mut Findings) -> Item {
    let content = match &own.content {
        Content::Map(_) => {
            let mut merged = match default.map(|default| &default.content) {
                Some(Content::Map(inherited)) => inherited.clone(),
                _ => BTreeMap::new(),
            };
            for (key, item) in own.entries() {
                let result = match (&item.content, merged.remove(key)) {
                    (Content::Removal(_), Some(_)) => None,
                    (Content::Removal(removal), None) => removes_nothing(*removal, key, &item.at, default, findings),
                    (_, inherited) => Some(merge(inherited.as_ref(), item, findings)),
                };
                merged.extend(result.map(|item| (key.to_owned(), Rc::new(item))));
            }
            Content::Map(merged)
        }
        Content::List(items) => Content::List(items.iter().map(|item| merge(None, item, findings)).collect()),
        Content::Removal(_) => default.map_or(Content::Map(BTreeMap::new()), |default| default.content.clone()),
        other => other.clone(),
    };
    Item { content, at: own.at.clone(), default: default.cloned() }
}

fn removes_nothing(
    removal: Removal,
    key: &str,
    at: &Location,
    inherited: Option<&Rc<Item>>,
    findings: &mut Findings,
) -> Option<Item> {
    match removal {
        Removal::BlankSection => Some(Item::new(Content::Map(BTreeMap::new()), at)),
        Removal::BlankValue => {
            let help = "give it a value (`\"\"` for an empty one), or remove the line";
            findings.error("missing-value", at, format!("`{key}` has no value"), help);
            Some(Item::new(Content::Invalid, at))
        }
        Removal::Null => {
            let likely = closest(key, inherited.into_iter().flat_map(|map| map.entries()).map(|(key, _)| key));
            let help = likely.map_or("remove the line".to_owned(), |likely| format!("did you mean `{likely}`?"));
            findings.note("nothing-to-remove", at, format!("`{key}` is null, but no such key is inherited"), help);
            None
        }
    }
}
