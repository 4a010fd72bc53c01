//! The settings that change in a group, measured from what its nodes really run.

use kubeplumb_bundle::cloud::CONTROLLER;
use kubeplumb_bundle::{Bundle, Probe, Reader, change};
use serde::Serialize;
use serde_json::Value;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Change {
    /// Empty for the cluster's own settings.
    pub group: String,
    pub setting: String,
    pub from: Value,
    pub to: Value,
    pub restarts: Vec<String>,
    pub drain: bool,
}

impl Change {
    pub(super) fn of_cluster(setting: &str, from: impl Into<Value>, to: impl Into<Value>) -> Option<Self> {
        let (from, to, setting) = (from.into(), to.into(), setting.into());
        (from != to).then_some(Self { group: String::new(), setting, from, to, restarts: Vec::new(), drain: false })
    }
}

/// After a halted rollout the nodes run other bundles than the one that was last published.
pub fn for_group(running: &[Bundle], published: Option<&Bundle>, new: &Bundle) -> Vec<Change> {
    let describe = |change: change::Change, on_nodes: bool| Change {
        group: new.group.clone(),
        drain: on_nodes && change.drains(),
        restarts: change.restarts.iter().filter(|_| on_nodes).map(Reader::to_string).collect(),
        setting: change.setting,
        from: change.from,
        to: change.to,
    };
    let mut changes: Vec<Change> = Vec::new();
    for found in running.iter().flat_map(|old| change::between(old, new)).map(|change| describe(change, true)) {
        if !changes.contains(&found) {
            changes.push(found);
        }
    }
    let none = Bundle::default();
    let old = published.unwrap_or(&none);
    for change in change::between(old, new) {
        let is_declared = old.settings.contains_key(&change.setting) || new.settings.contains_key(&change.setting);
        if is_declared && changes.iter().all(|seen| seen.setting != change.setting) {
            changes.push(describe(change, false));
        }
    }
    let restarts_controller = |change: &&mut Change| {
        let probe = new.settings.get(&change.setting).map(|setting| &setting.probe);
        published.is_some() && matches!(probe, Some(Probe::CloudController(_)))
    };
    changes.iter_mut().filter(restarts_controller).for_each(|change| change.restarts = vec![CONTROLLER.into()]);
    changes.sort_by(|a, b| a.setting.cmp(&b.setting));
    changes
}
