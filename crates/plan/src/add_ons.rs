//! Which add-ons are applied or removed, and how their objects change from the versions that last became ready.

use std::collections::{BTreeMap, BTreeSet};

use kubeplumb_protocol::add_on::{AddOn, WITHHELD, is_secret, title};
use kubeplumb_protocol::change::differing;
use kubeplumb_protocol::cloud::is_cloud_add_on;
use kubeplumb_protocol::{Bundle, Secrets};
use serde_json::Value;

use crate::changes::unified_diff;
use crate::{Change, Plan};

/// Deleting one of these would delete data.
const NEVER_DELETED: [&str; 4] = ["CustomResourceDefinition", "Namespace", "PersistentVolume", "PersistentVolumeClaim"];

/// Kubernetes' own API groups, without `.k8s.io`. Others with that ending are custom.
const BUILT_IN: [&str; 12] = [
    "admissionregistration",
    "apiregistration",
    "certificates",
    "coordination",
    "discovery",
    "flowcontrol.apiserver",
    "networking",
    "node",
    "rbac.authorization",
    "resource",
    "scheduling",
    "storage",
];

impl Plan {
    /// A rollback takes no `--allow-delete`, and so deletes nothing that would need it.
    pub(crate) fn add_add_ons(&mut self, is_rollback: bool) {
        let (history, desired) = (&self.observed.snapshot.history, &self.desired);
        for (name, is_edited) in &self.observed.unamended {
            self.warnings.push(format!("{name} is configured anew, and its pods restart"));
            self.overwrites.extend(is_edited.then(|| format!("{name}'s configuration")));
        }
        for name in BTreeSet::from_iter(history.add_ons.applied.keys().chain(desired.add_ons.keys())) {
            let (ready, wanted) = (history.ready_add_on(name), desired.add_ons.get(name).map(|it| &it.bundle));
            let edits = self.observed.add_on_edits.get(name).map_or(&[][..], Vec::as_slice);
            let mut changes = Vec::new();
            let mut is_same = wanted.is_some() && ready == wanted.map(Bundle::reference).as_ref();
            if !is_same {
                let [old, new] = [ready.and_then(|ready| history.bundle(ready).ok()).as_ref(), wanted].map(contents);
                for (title, object) in old.1.iter().filter(|(title, _)| !new.1.contains_key(*title)) {
                    if is_never_deleted(object) || may_hold_data(name, object) && is_rollback {
                        self.warnings
                            .push(format!("addons.{name}: {title} stays in the cluster, since it may hold data"));
                    } else if may_hold_data(name, object) {
                        self.deletions.insert(format!("addons.{name}.{title}"));
                    }
                }
                changes = self::changes(name, old, new, desired.lacks_secrets);
                // A viewer's bundle has other digests, so only its objects tell.
                is_same = desired.lacks_secrets && changes.is_empty();
            }
            if !is_same || !edits.is_empty() || history.add_ons.applied.get(name).is_some_and(|it| it.is_changing) {
                self.add_ons.insert(name.clone());
            }
            self.warnings.extend(edits.iter().map(|edit| format!("addons.{name}: {edit}")));
            self.overwrites.extend_from_slice(edits);
            self.changes.extend(changes);
        }
    }

    /// For an object that the add-on no longer has.
    pub fn may_delete(&self, add_on: &str, object: &Value) -> bool {
        let is_agreed = self.deletions.contains(&format!("addons.{add_on}.{}", title(object)));
        !is_never_deleted(object) && (is_agreed || !may_hold_data(add_on, object))
    }
}

fn is_never_deleted(object: &Value) -> bool {
    NEVER_DELETED.iter().any(|kind| object["kind"] == *kind)
        || object["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep"
}

/// An operator's custom resource may own volumes, and so may a StatefulSet.
fn may_hold_data(add_on: &str, object: &Value) -> bool {
    let group = object["apiVersion"].as_str().and_then(|it| it.split_once('/')).unwrap_or_default().0;
    is_secret(object) && !is_cloud_add_on(add_on)
        || object["kind"] == "StatefulSet"
        || group.contains('.') && !BUILT_IN.iter().any(|name| group.strip_suffix(".k8s.io") == Some(name))
}

/// An add-on's namespace, and its objects by title.
type Contents = (Option<String>, BTreeMap<String, Value>);

fn contents(bundle: Option<&Bundle>) -> Contents {
    let add_on = bundle.and_then(|it| AddOn::unpack(it, &Secrets::default()).ok());
    let (namespace, objects) = add_on.map(|it| (it.namespace, it.objects)).unzip();
    (namespace, objects.into_iter().flatten().map(|object| (title(&object), object)).collect())
}

fn changes(name: &str, old: Contents, new: Contents, lacks_secrets: bool) -> Vec<Change> {
    let of_object = |(title, from, to): (&String, Option<&Value>, Option<&Value>)| {
        let (setting, is_secret) = (format!("addons.{name}.{title}"), to.or(from)?.get(WITHHELD).is_some());
        let change = match (from, to) {
            (Some(_), Some(_)) if is_secret && lacks_secrets => None,
            (Some(_), Some(_)) => Change::of_cluster(&setting, "as before", "changed"),
            _ => Change::of_cluster(&setting, from.map(|_| "applied"), to.map(|_| "applied")),
        };
        let [before, after] = [from, to].map(|object| object.map(kubeplumb_render::yaml).unwrap_or_default());
        // A new definition is thousands of lines that nobody reads.
        let is_shown = !is_secret && to.is_some_and(|it| from.is_some() || it["kind"] != "CustomResourceDefinition");
        Some(Change { diff: is_shown.then(|| unified_diff(&before, &after)), ..change? })
    };
    let moved =
        old.0.zip(new.0).and_then(|(from, to)| Change::of_cluster(&format!("addons.{name}.namespace"), from, to));
    moved.into_iter().chain(differing(&old.1, &new.1).filter_map(of_object)).collect()
}
