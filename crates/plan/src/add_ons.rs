//! Which add-ons are applied or removed, and how their objects change from the versions that last became ready.

use std::collections::{BTreeMap, BTreeSet};

use kubeplumb_protocol::add_on::{AddOn, WITHHELD, title};
use kubeplumb_protocol::change::differing;
use kubeplumb_protocol::{Bundle, Secrets};
use serde_json::Value;

use crate::changes::unified_diff;
use crate::{Change, Plan};

/// Deleting one of these would delete data.
pub const NEVER_DELETED: [&str; 4] =
    ["CustomResourceDefinition", "Namespace", "PersistentVolume", "PersistentVolumeClaim"];

impl Plan {
    pub(crate) fn add_add_ons(&mut self) {
        let (history, desired) = (&self.observed.snapshot.history, &self.desired);
        for name in BTreeSet::from_iter(history.add_ons.0.keys().chain(desired.add_ons.keys())) {
            let (ready, wanted) = (history.ready_add_on(name), desired.add_ons.get(name).map(|it| &it.bundle));
            let edits = self.observed.add_on_edits.get(name).map_or(&[][..], Vec::as_slice);
            let is_current = wanted.is_some() && ready == wanted.map(Bundle::reference).as_ref();
            let old = ready.filter(|_| !is_current).and_then(|ready| history.bundle(ready).ok());
            let changes =
                if is_current { Vec::new() } else { changes(name, old.as_ref(), wanted, desired.lacks_secrets) };
            // A viewer's bundle has other digests, so only its objects tell.
            let is_same = is_current || desired.lacks_secrets && changes.is_empty();
            if !is_same || !edits.is_empty() || history.add_ons.0.get(name).is_some_and(|it| it.is_changing) {
                self.add_ons.insert(name.clone());
            }
            let kept = changes.iter().filter(|it| {
                it.to.is_null() && NEVER_DELETED.iter().any(|kind| it.setting.contains(&format!(".{kind} ")))
            });
            self.warnings.extend(kept.map(|it| format!("{} stays in the cluster, since it may hold data", it.setting)));
            self.warnings.extend(edits.iter().map(|edit| format!("addons.{name}: {edit}")));
            self.overwrites.extend_from_slice(edits);
            self.changes.extend(changes);
        }
    }
}

fn changes(name: &str, old: Option<&Bundle>, new: Option<&Bundle>, lacks_secrets: bool) -> Vec<Change> {
    let [old, new] = [old, new].map(|bundle| {
        let add_on = bundle.and_then(|it| AddOn::unpack(it, &Secrets::default()).ok());
        let (namespace, objects) = add_on.map(|it| (it.namespace, it.objects)).unzip();
        (namespace, BTreeMap::from_iter(objects.into_iter().flatten().map(|object| (title(&object), object))))
    });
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
