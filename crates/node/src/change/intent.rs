//! What a change will touch. It follows from the two bundles alone.

use std::collections::BTreeSet;

use kubeplumb_bundle::change::{self, differing};
use kubeplumb_bundle::{Bundle, Component, Disruption, Drift, DriftKind, Reader, Repair, paths};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Intent {
    /// To write or remove, manifests included.
    pub files: BTreeSet<String>,
    pub sysctls: BTreeSet<String>,
    pub restarts: BTreeSet<Reader>,
    pub drain: bool,
    pub state_files: BTreeSet<String>,
    pub watch_pressure: bool,
    /// The node moves to another Kubernetes version.
    pub upgrades: bool,
    pub renews: bool,
    /// The settings that must hold for the change to stay.
    pub prove: BTreeSet<String>,
}

impl Intent {
    pub fn between(old: &Bundle, new: &Bundle, repair: &Repair) -> Self {
        let mut intent = Self { restarts: repair.restart.clone(), ..Self::default() };
        for change in change::between(old, new) {
            intent.restarts.extend(change.restarts);
            intent.prove.insert(change.setting);
            match change.disruption {
                Disruption::None => {}
                Disruption::Pressure => intent.watch_pressure = true,
                Disruption::Drain { state_files } => {
                    intent.drain = true;
                    intent.state_files.extend(state_files);
                }
            }
        }

        intent.upgrades = old.version().is_some() && old.version() != new.version();
        // Old files do not undo a newer etcd, so it follows by itself once all else has come through.
        const ETCD: Reader = Reader::StaticPod(Component::Etcd);
        intent.restarts.retain(|reader| !intent.upgrades || *reader != ETCD);
        intent.renews = Reader::OF_CERTIFICATES.iter().all(|reader| intent.restarts.contains(reader))
            && (intent.upgrades || old.certificate_validity().or(new.certificate_validity()).is_some());

        let body = |bundle: &Bundle, path| bundle.files.get(path).map(|file| (file.content.clone(), file.mode));
        for path in old.files.keys().chain(new.files.keys()) {
            if body(old, path) != body(new, path) || repair.overwrite.contains(path) {
                intent.files.insert(path.clone());
            }
        }
        intent.sysctls.extend(differing(&old.sysctls, &new.sysctls).map(|(name, ..)| name.clone()));
        for name in old.sysctls.keys() {
            if repair.overwrite.contains(&format!("sysctls.{name}")) {
                intent.sysctls.insert(name.clone());
            }
        }
        // A setting that only the kernel holds is put back as it is proved.
        intent.prove.extend(repair.overwrite.iter().cloned());
        let manifests: Vec<_> = intent.static_pods().map(paths::manifest).collect();
        intent.files.extend(manifests);

        intent.prove = new
            .settings
            .iter()
            .filter(|(_, setting)| !setting.probe.is_set_by_controller())
            .filter(|(name, setting)| intent.prove.contains(*name) || !setting.readers.is_disjoint(&intent.restarts))
            .filter(|(_, setting)| !intent.upgrades || !setting.readers.iter().eq([&ETCD]))
            .map(|(name, _)| name.clone())
            .collect();
        intent
    }

    pub fn static_pods(&self) -> impl Iterator<Item = Component> {
        self.restarts.iter().filter_map(|reader| match reader {
            Reader::StaticPod(component) => Some(*component),
            _ => None,
        })
    }

    /// The hand edits that it would undo without consent.
    pub fn would_lose<'a>(&self, drift: &'a [Drift], repair: &Repair) -> Vec<&'a Drift> {
        let touches = |subject: &str| {
            self.files.contains(subject)
                || subject.strip_prefix("sysctls.").is_some_and(|name| self.sysctls.contains(name))
        };
        let edits = drift.iter().filter(|item| item.kind == DriftKind::Edited);
        edits.filter(|edit| touches(&edit.subject) && !repair.overwrite.contains(&edit.subject)).collect()
    }
}
