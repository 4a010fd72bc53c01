//! The settings that change in a group, measured from what its nodes really run.

use kubeplumb_protocol::cloud::CONTROLLER;
use kubeplumb_protocol::{Bundle, Content, Probe, Reader, change};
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
    /// Of a file's text, in the unified form. A secret file has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

impl Change {
    pub(crate) fn of_cluster(setting: &str, from: impl Into<Value>, to: impl Into<Value>) -> Option<Self> {
        let (from, to, setting) = (from.into(), to.into(), setting.into());
        (from != to).then_some(Self {
            group: String::new(),
            setting,
            from,
            to,
            restarts: Vec::new(),
            drain: false,
            diff: None,
        })
    }
}

/// After a halted rollout the nodes run other bundles than the one that was last published.
pub fn for_group(running: &[Bundle], published: Option<&Bundle>, new: &Bundle) -> Vec<Change> {
    let describe = |old: &Bundle, change: change::Change, on_nodes: bool| Change {
        diff: diff(&change.setting, old, new),
        group: new.group.clone(),
        drain: on_nodes && change.drains(),
        restarts: change.restarts.iter().filter(|_| on_nodes).map(Reader::to_string).collect(),
        setting: change.setting,
        from: change.from,
        to: change.to,
    };
    let mut changes: Vec<Change> = Vec::new();
    for found in
        running.iter().flat_map(|old| change::between(old, new).into_iter().map(|change| describe(old, change, true)))
    {
        if !changes.contains(&found) {
            changes.push(found);
        }
    }
    let none = Bundle::default();
    let old = published.unwrap_or(&none);
    for change in change::between(old, new) {
        let is_declared = old.settings.contains_key(&change.setting) || new.settings.contains_key(&change.setting);
        if is_declared && changes.iter().all(|seen| seen.setting != change.setting) {
            changes.push(describe(old, change, false));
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

fn diff(setting: &str, old: &Bundle, new: &Bundle) -> Option<String> {
    let path = setting.strip_prefix("files.")?;
    let before = if old.files.contains_key(path) { old.text(path)? } else { "" };
    let text = unified_diff(before, new.text(path)?);
    (!text.is_empty()).then_some(text)
}

pub(crate) fn unified_diff(before: &str, after: &str) -> String {
    similar::TextDiff::from_lines(before, after).unified_diff().context_radius(2).to_string()
}

/// Whether it may be only that the viewer who plans has stand-ins for the bundle's secrets.
pub fn is_from_secret(Change { setting, from, to, .. }: &Change, new: &Bundle) -> bool {
    let file = new.settings.get(setting).map(|setting| setting.file.as_ref().and_then(|path| new.files.get(path)));
    match file {
        _ if !new.has_secrets() => false,
        _ if from == to || setting.starts_with("cloudConfig.") => true,
        Some(file) => !from.is_null() && file.is_some_and(|file| matches!(file.content, Content::Secret(_))),
        // A file that kubeplumb generates has their digests in it.
        None => !to.is_null(),
    }
}
