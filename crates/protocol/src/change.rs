//! The difference between two bundles. `plan` prints it, and the agent acts on it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::runtime::{self, Runtime};
use crate::{Bundle, Component, Disruption, Reader, Setting};

#[derive(Debug, Clone, PartialEq)]
pub struct Change {
    pub setting: String,
    /// Null for a setting that is added.
    pub from: Value,
    /// Null for a setting that is removed.
    pub to: Value,
    pub restarts: BTreeSet<Reader>,
    pub disruption: Disruption,
}

impl Change {
    pub fn drains(&self) -> bool {
        matches!(self.disruption, Disruption::Drain { .. })
    }
}

pub fn between(old: &Bundle, new: &Bundle) -> Vec<Change> {
    let mut changes: Vec<Change> = differing(&old.settings, &new.settings)
        .filter(|(_, from, to)| from.map(effect) != to.map(effect))
        .filter_map(|(name, from, to)| {
            let present = to.or(from)?;
            Some(Change {
                setting: name.clone(),
                from: from.map_or(Value::Null, |setting| setting.declared.clone()),
                to: to.map_or(Value::Null, |setting| setting.declared.clone()),
                restarts: match name.starts_with(Bundle::SERVED_NAMES) {
                    true => [Reader::StaticPod(Component::ApiServer)].into(),
                    // Its last stage has done all that there was to do.
                    false if to.is_none() && name == crate::rotation::SETTING => BTreeSet::new(),
                    false => present.readers.clone(),
                },
                disruption: match name == runtime::CONTAINERD && Runtime::is_patch(old, new) {
                    true => Disruption::None,
                    false => present.disruption.clone(),
                },
            })
        })
        .collect();

    if old.is_control_plane() && old.etcd_tag() != new.etcd_tag() {
        let (setting, from, to) = (Bundle::ETCD_TAG.into(), old.etcd_tag().into(), new.etcd_tag().into());
        let restarts = [Reader::StaticPod(Component::Etcd)].into();
        changes.retain(|change| change.setting != Bundle::ETCD_TAG);
        changes.push(Change { setting, from, to, restarts, disruption: Disruption::None });
    }

    // What kubeplumb derives can change with no setting behind it, and must not restart unannounced.
    let files = differing(&old.files, &new.files)
        .filter_map(|(path, from, to)| Some((format!("files.{path}"), to.or(from)?.readers.clone())));
    let pods = differing(&old.static_pods, &new.static_pods)
        .map(|(&component, ..)| (component.key().to_owned(), BTreeSet::from([Reader::StaticPod(component)])));
    for (setting, restarts) in files.chain(pods) {
        if !restarts.iter().all(|reader| changes.iter().any(|change| change.restarts.contains(reader))) {
            let (from, to) = ("as generated before".into(), "generated anew".into());
            changes.push(Change { setting, from, to, restarts, disruption: Disruption::None });
        }
    }
    changes.iter_mut().for_each(|change| Reader::add_dependants(&mut change.restarts));
    changes
}

fn effect(setting: &Setting) -> (&Value, &BTreeSet<Reader>) {
    (&setting.declared, &setting.readers)
}

/// Each key whose value differs, with its old and its new value.
pub fn differing<'a, K: Ord, V: PartialEq>(
    old: &'a BTreeMap<K, V>,
    new: &'a BTreeMap<K, V>,
) -> impl Iterator<Item = (&'a K, Option<&'a V>, Option<&'a V>)> {
    let keys: BTreeSet<&K> = old.keys().chain(new.keys()).collect();
    keys.into_iter().map(|key| (key, old.get(key), new.get(key))).filter(|(_, from, to)| from != to)
}
