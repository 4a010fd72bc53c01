//! The precedence of the places that set a field.

use kubeplumb_catalog::{Field, overlay};
use kubeplumb_syntax::yaml::{self, Node};
use kubeplumb_syntax::{Location, Sourced};
use serde_json::Value;

use super::Kubelet;
use crate::files::{join, parent};
use crate::launch::nearest_catalog;
use crate::{Source, SourceKind};

impl Kubelet {
    /// A map's key is one element of `path`: `["evictionHard", "memory.available"]`.
    pub fn field_sources(&self, path: &[impl AsRef<str>]) -> Vec<Source> {
        let path: Vec<&str> = path.iter().map(AsRef::as_ref).collect();
        let (mut sources, mut settled) = self.flag_sources_of_field(&path);
        let drop_ins = self.drop_ins.iter().rev().map(|document| (document, SourceKind::DropIn));
        for (document, kind) in drop_ins.chain(self.config.iter().map(|document| (document, SourceKind::ConfigFile))) {
            let Some((value, at)) = document.root.as_ref().and_then(|root| set_in(root, &path)) else { continue };
            // Only a drop-in's null removes anything.
            if kind == SourceKind::DropIn || !value.is_null() {
                let merges = value.is_object();
                sources.push(Source { value, at, kind, in_effect: !settled });
                settled |= !merges;
            }
        }
        sources
    }

    /// Also says whether they leave nothing to the files.
    fn flag_sources_of_field(&self, path: &[&str]) -> (Vec<Source>, bool) {
        let (mut sources, mut replacing, mut settled) = (Vec::new(), None, false);
        for flag in self.launch.line.flags.iter().rev() {
            let Some(field) = overlay::kubelet_field_for_flag(&flag.name) else { continue };
            let Some(rest) = path.strip_prefix(&field.split('.').collect::<Vec<_>>()[..]) else { continue };
            let whole = self.launch.value_of(flag);
            let at = flag.word.at.clone();
            // Gates are the one map in which flags and files merge.
            let merges = field == "featureGates";
            match rest.iter().try_fold(&whole, |value, key| value.get(key)) {
                Some(value) => {
                    let in_effect = sources.is_empty() || value.is_array() || value.is_object();
                    settled |= !(merges && rest.is_empty());
                    sources.push(Source { value: value.clone(), at, kind: SourceKind::Flag, in_effect });
                }
                None if !merges => replacing = replacing.or(Some(at)),
                None => {}
            }
        }
        match replacing.filter(|_| sources.is_empty()) {
            Some(at) => (vec![Source { value: Value::Null, at, kind: SourceKind::ReplacedMap, in_effect: true }], true),
            None => (sources, settled),
        }
    }

    /// The value that flags and files add up to, at the place of the strongest. `None` if they set none.
    pub fn field(&self, path: &[impl AsRef<str>]) -> Option<Sourced<Value>> {
        let mut counted = self.field_sources(path).into_iter().rev().filter(|source| source.in_effect);
        let Source { mut value, mut at, .. } = counted.next()?;
        for stronger in counted {
            at = stronger.at;
            match (&mut value, stronger.value) {
                (Value::Array(items), Value::Array(more)) => items.extend(more),
                (value, stronger) => merge(value, stronger),
            }
        }
        (!value.is_null()).then_some(Sourced { value, at })
    }

    /// A field that holds a path. A relative one in the config file starts from that file's folder.
    pub fn path_field(&self, path: &[impl AsRef<str>]) -> Option<Sourced<String>> {
        let Source { value, at, kind, .. } = self.field_sources(path).into_iter().next()?;
        let folder = if kind == SourceKind::ConfigFile { parent(&at.file) } else { "/" };
        Some(Sourced { value: join(folder, value.as_str().filter(|text| !text.is_empty())?), at })
    }

    /// A flag or the config file that sets any hard threshold drops the defaults of the others. A drop-in does not.
    pub fn keeps_default_thresholds(&self) -> bool {
        let in_config = |key| self.config.as_ref()?.get(&[key]).filter(|node| !node.is_null());
        let merges = in_config("mergeDefaultEvictionSettings").and_then(Node::as_bool) == Some(true);
        let can_merge = self.launch.minor.is_none_or(|minor| minor >= 33);
        self.launch.line.last("eviction-hard").is_none() && (in_config("evictionHard").is_none() || merges && can_merge)
    }

    /// What a field is when nothing sets it.
    pub fn default(&self, path: &[impl AsRef<str>]) -> Option<Value> {
        Field::default_at(nearest_catalog(self.launch.minor).kubelet_fields(), path).cloned()
    }
}

/// Null if something other than a map stands on the way to the field.
fn set_in(root: &Node, path: &[&str]) -> Option<(Value, Location)> {
    let (key, rest) = path.split_first()?;
    let entry = root.entry(key)?;
    match entry.value.value {
        _ if rest.is_empty() => Some((entry.value.to_json(), entry.key_at.clone())),
        yaml::Value::Map(_) => set_in(&entry.value, rest),
        _ => Some((Value::Null, entry.key_at.clone())),
    }
}

/// A JSON merge patch.
fn merge(target: &mut Value, patch: Value) {
    match (target, patch) {
        (Value::Object(entries), Value::Object(changes)) => {
            for (key, change) in changes {
                merge(entries.entry(key).or_insert(Value::Null), change);
            }
            entries.retain(|_, value| !value.is_null());
        }
        (target, patch) => *target = patch,
    }
}
