//! `openshift_node_groups`, and the variables that set things on every node.

use kubeplumb_catalog::Component;

use super::edits;
use crate::ansible::Scope;
use crate::data::{Data, Kind, Origin};
use crate::draft::Draft;
use crate::{Refusal, Result, flags};

const VARIABLE: &str = "openshift_node_groups";
const DEFAULTS: [(&str, &[&str]); 5] = [
    ("master", &["master"]),
    ("infra", &["infra"]),
    ("compute", &["compute"]),
    ("master-infra", &["master", "infra"]),
    ("all-in-one", &["master", "infra", "compute"]),
];
const KUBELET_FLAGS: [(&str, &str); 2] =
    [("openshift_node_min_tls_version", "tls-min-version"), ("openshift_node_cipher_suites", "tls-cipher-suites")];

#[derive(Clone)]
pub struct Definition {
    pub name: String,
    pub origin: Origin,
    labels: Vec<Data>,
    edits: Vec<Data>,
    /// One of the installer's own, which is in the spec only if something uses it.
    pub is_crio_twin: bool,
}

pub fn read(draft: &mut Draft, cluster: &Scope) -> Result<Vec<Definition>> {
    let Some(list) = cluster.get(VARIABLE) else { return Ok(defaults()) };
    if !matches!(list.kind, Kind::List(_) | Kind::Unknown(_)) {
        let help = "write it as `[{'name': 'a', 'labels': ['k=v']}]`, and check its quotes, commas and brackets";
        return Err(Refusal::malformed(&list.origin.at(), format!("`{VARIABLE}` is not a list"), help));
    }
    let mut definitions: Vec<Definition> = Vec::new();
    for entry in list.items() {
        let Some(name) = entry.get("name") else {
            draft.misshapen(entry, "a map with a `name`");
            continue;
        };
        let Some(text) = draft.text(name) else { continue };
        let list = |key| entry.get(key).map_or(Vec::new(), |list| list.clone().structured().items().to_vec());
        draft.absorb(&name.origin);
        // The installer edits the same ConfigMap again, and replaces its labels.
        match definitions.iter_mut().find(|earlier| earlier.name == text) {
            Some(earlier) => (earlier.labels, _) = (list("labels"), earlier.edits.extend(list("edits"))),
            None => definitions.push(Definition {
                labels: list("labels"),
                edits: list("edits"),
                ..Definition::bare(&text, &name.origin)
            }),
        }
    }
    Ok(definitions)
}

fn defaults() -> Vec<Definition> {
    let origin = Origin::default_of(VARIABLE);
    let definition = |(name, roles): &(&str, &[&str]), twin: &str| Definition {
        labels: roles
            .iter()
            .map(|role| Data::of_text(format!("node-role.kubernetes.io/{role}=true"), &origin))
            .collect(),
        is_crio_twin: !twin.is_empty(),
        ..Definition::bare(&format!("node-config-{name}{twin}"), &origin)
    };
    DEFAULTS.iter().flat_map(|default| ["", "-crio"].map(|twin| definition(default, twin))).collect()
}

impl Definition {
    pub fn bare(name: &str, origin: &Origin) -> Self {
        Self { name: name.into(), origin: origin.clone(), labels: Vec::new(), edits: Vec::new(), is_crio_twin: false }
    }

    /// The one that `name` names. If there is none, it is reported and has no settings.
    pub fn named(draft: &mut Draft, definitions: &[Self], name: &str, from: &Origin) -> Self {
        draft.absorb(from);
        let found = definitions.iter().find(|definition| definition.name == name).cloned();
        if found.as_ref().is_some_and(|found| found.is_crio_twin) {
            let message = format!("`{name}` runs CRI-O, and kubeplumb's nodes run containerd");
            draft.warn("changed-meaning", from, message, "move CRI-O's own settings under the group's `containerd`");
        }
        found.unwrap_or_else(|| {
            let message = format!("`{name}` is not among the node groups that could be read, so it has no settings");
            draft.warn("unknown-group", from, message, "copy them from its ConfigMap in the namespace openshift-node");
            Self::bare(name, from)
        })
    }

    pub fn has_role(&self, role: &str) -> bool {
        self.labels.iter().filter_map(Data::text).any(|it| it.contains(&format!("node-role.kubernetes.io/{role}=true")))
    }

    pub fn translate(&self, draft: &mut Draft, group: &str) {
        for label in &self.labels {
            if label.is_map() {
                flags::label_map(draft, group, label);
            } else if let Some(text) = draft.text(label) {
                flags::labels(draft, group, &[(text, &label.origin)]);
            }
        }
        if self.is_crio_twin {
            draft.put(&format!("{group}.kubelet"), "runtimeRequestTimeout", "10m", &self.origin);
        }
        edits::translate(draft, group, &self.edits);
    }
}

/// What the installer gives to every group, as `scope` sees it. A group's own edits come after, and win.
pub fn common(draft: &mut Draft, group: &str, scope: &Scope) {
    let quota = scope.get("openshift_node_local_quota_per_fsgroup");
    draft.copy(&format!("{group}.emptyDirQuota"), "perFSGroup", quota.as_ref());
    for (name, flag) in KUBELET_FLAGS {
        scope.get(name).inspect(|data| flags::translate(draft, group, Component::Kubelet, flag, data.items()));
    }
}
