//! What the cluster has. GCE has no stacks, so each resource says in its description whose it is.

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Google;
use super::api::{encoded, last_part, path};
use crate::fields::Fields;

pub const INSTANCES: &str = "instances";
pub const MANAGERS: &str = "instanceGroupManagers";
pub const BACKENDS: &str = "instanceGroups";
pub const TEMPLATES: &str = "instanceTemplates";

/// No kind is used by a later one.
pub const KINDS: [&str; 13] = [
    "forwardingRules",
    "targetTcpProxies",
    "backendServices",
    "healthChecks",
    "addresses",
    MANAGERS,
    INSTANCES,
    BACKENDS,
    TEMPLATES,
    "firewalls",
    "routers",
    "subnetworks",
    "networks",
];

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Mark {
    #[serde(rename = "kubeplumb")]
    pub cluster: String,
    pub owner: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub group: String,
    /// An instance template holds these two for its group, since GCE has no place for them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub zones: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bounds: Option<(u32, u32)>,
    /// On a managed group until every zone has one, to tell a first build that was cut short from a zone's loss.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub starting: bool,
}

pub struct Held {
    pub kind: &'static str,
    pub mark: Mark,
    pub body: Value,
}

impl Held {
    pub fn name(&self) -> &str {
        self.body.text("name")
    }

    pub fn path(&self) -> &str {
        path(self.body.text("selfLink"))
    }

    pub fn zone(&self) -> &str {
        last_part(self.body.text("zone"))
    }

    pub fn size(&self) -> u32 {
        self.body.number("targetSize").unwrap_or(0)
    }

    pub fn template(&self) -> &str {
        path(self.body.text("instanceTemplate"))
    }
}

#[derive(Default)]
pub struct Holdings {
    /// In the order of `KINDS`, and then the oldest first.
    pub own: Vec<Held>,
    /// The paths of others whose names start as the cluster's do.
    foreign: Vec<String>,
}

impl Holdings {
    pub fn all(&self, kind: &str) -> impl Iterator<Item = &Held> {
        self.own.iter().filter(move |held| held.kind == kind)
    }

    pub fn of_group(&self, kind: &str, group: &str) -> Vec<&Held> {
        self.own.iter().filter(|held| held.kind == kind && held.mark.group == group).collect()
    }

    pub fn at(&self, path: &str) -> Option<&Held> {
        self.own.iter().find(|held| held.path() == path)
    }

    pub fn refuse_foreign(&self, path: &str) -> Result<()> {
        if self.foreign.iter().any(|it| it == path) { has_another_owner(path, None) } else { Ok(()) }
    }
}

fn has_another_owner<T>(path: &str, owner: Option<String>) -> Result<T> {
    bail!(crate::OtherOwner {
        owner,
        message: format!("{path} has another owner, and is left alone; give this cluster another name")
    })
}

impl Google {
    pub(super) fn holdings(&self) -> Result<Holdings> {
        self.holdings_of(&KINDS)
    }

    pub(super) fn holdings_of(&self, kinds: &[&'static str]) -> Result<Holdings> {
        let filter = encoded(&format!("name eq {}-.*", self.spec.name));
        let mut holdings = Holdings::default();
        for &kind in kinds {
            let collection = match kind {
                INSTANCES | MANAGERS | BACKENDS => format!("projects/{}/aggregated/{kind}", self.section.project),
                _ => self.collection(kind),
            };
            let mut listed = self.api()?.list(&format!("{collection}?filter={filter}"))?;
            listed.sort_by_cached_key(|it| it.text("creationTimestamp").parse::<jiff::Timestamp>().ok());
            for body in listed {
                let mark = serde_json::from_str(body.text("description")).unwrap_or_default();
                let held = Held { kind, mark, body };
                match (held.mark.cluster == self.spec.name, held.mark.owner == self.owner) {
                    (true, true) => holdings.own.push(held),
                    (true, false) => return has_another_owner(held.path(), Some(held.mark.owner.clone())),
                    (false, _) => holdings.foreign.push(held.path().into()),
                }
            }
        }
        Ok(holdings)
    }

    /// For a kind that is not in a zone.
    pub(super) fn collection(&self, kind: &str) -> String {
        let own = &self.section.project;
        let host = self.section.network_project.as_ref().unwrap_or(own);
        match kind {
            "networks" | "firewalls" => format!("projects/{host}/global/{kind}"),
            "subnetworks" | "routers" => format!("projects/{host}/regions/{}/{kind}", self.region()),
            TEMPLATES => format!("projects/{own}/global/{kind}"),
            _ => format!("projects/{own}/regions/{}/{kind}", self.region()),
        }
    }

    pub(super) fn in_zone(&self, zone: &str, kind: &str) -> String {
        format!("projects/{}/zones/{zone}/{kind}", self.section.project)
    }

    pub(super) fn mark(&self, group: &str) -> Mark {
        Mark { cluster: self.spec.name.clone(), owner: self.owner.clone(), group: group.into(), ..Mark::default() }
    }
}
