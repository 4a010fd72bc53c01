//! What a change will touch. It follows from the two bundles, and from whether etcd has its turn to come.

use std::collections::BTreeSet;

use kubeplumb_protocol::change::{self, differing};
use kubeplumb_protocol::{Bundle, Component, Disruption, Drift, DriftKind, Reader, Repair, paths};

use crate::state::Applied;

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
    /// Old files do not undo a newer etcd, so it follows by itself once all else has come through.
    pub defers_etcd: bool,
    pub renews: bool,
    /// The API server's certificate is to have other names.
    pub reissues: bool,
    /// The ID of the boot to leave.
    pub reboot: Option<String>,
    /// The settings that must hold for the change to stay.
    pub prove: BTreeSet<String>,
}

const ETCD: Reader = Reader::StaticPod(Component::Etcd);

impl Intent {
    pub fn between(applied: &Applied, new: &Bundle, repair: &Repair) -> Self {
        let old = &applied.bundle;
        let mut intent = Self { restarts: repair.restart.clone(), ..Self::default() };
        (intent.reboot, intent.drain) = (repair.reboot.clone(), repair.reboot.is_some());
        for change in change::between(old, new).into_iter().filter(|change| change.setting != Bundle::ETCD_TAG) {
            intent.restarts.extend(change.restarts);
            intent.reissues |= old.is_control_plane() && change.setting.starts_with(Bundle::SERVED_NAMES);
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
        intent.defers_etcd = old.is_control_plane()
            && (intent.upgrades || old.etcd_tag() != new.etcd_tag() || applied.owes_etcd && old != new);
        if intent.defers_etcd {
            intent.restarts.remove(&ETCD);
        } else if applied.owes_etcd {
            intent.restarts.insert(ETCD);
            intent.prove.insert(Bundle::ETCD_TAG.into());
        }
        Reader::add_dependants(&mut intent.restarts);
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
            .filter(|(name, setting)| {
                intent.reboot.is_some()
                    || intent.prove.contains(*name)
                    || !setting.readers.is_disjoint(&intent.restarts)
            })
            .filter(|(_, setting)| !intent.defers_etcd || !setting.readers.iter().eq([&ETCD]))
            .map(|(name, _)| name.clone())
            .collect();
        intent
    }

    /// Any file can be one that pods depend on.
    pub fn touches_pods(&self) -> bool {
        !(self.files.is_empty() && self.sysctls.is_empty() && self.restarts.is_empty() && self.reboot.is_none())
    }

    pub fn static_pods(&self) -> impl Iterator<Item = Component> {
        self.restarts.iter().filter_map(|reader| match reader {
            Reader::StaticPod(component) => Some(*component),
            _ => None,
        })
    }

    /// The hand edits that it would undo without consent. A reboot would undo some, and load the others.
    pub fn would_lose<'a>(&self, drift: &'a [Drift], repair: &Repair) -> Vec<&'a Drift> {
        let touches = |subject: &str| {
            self.reboot.is_some()
                || self.files.contains(subject)
                || subject.strip_prefix("sysctls.").is_some_and(|name| self.sysctls.contains(name))
        };
        let edits = drift.iter().filter(|item| item.kind == DriftKind::Edited);
        edits.filter(|edit| touches(&edit.subject) && !repair.overwrite.contains(&edit.subject)).collect()
    }
}

#[cfg(test)]
mod tests {
    use kubeplumb_protocol::{Content, File};

    use super::*;

    const API_SERVER: Reader = Reader::StaticPod(Component::ApiServer);

    /// The last two stand for all the settings of etcd and of the API server.
    fn bundle(tag: &str, etcd: &str, api_server: &str) -> Bundle {
        let file = File { content: Content::Text(format!("imageTag: {tag}\n")), mode: 0o644, readers: [].into() };
        let static_pods = [(Component::Etcd, etcd.into()), (Component::ApiServer, api_server.into())].into();
        Bundle { files: [(paths::CLUSTER_CONFIGURATION.into(), file)].into(), static_pods, ..Bundle::default() }
    }

    fn turn(bundle: &Bundle, owes_etcd: bool, new: &Bundle) -> (Vec<Reader>, bool) {
        let applied = Applied { bundle: bundle.clone(), owes_etcd, ..Applied::default() };
        let intent = Intent::between(&applied, new, &Repair::default());
        (intent.restarts.into_iter().collect(), intent.defers_etcd)
    }

    #[test]
    fn a_new_etcd_gets_a_turn_in_which_nothing_else_changes() {
        let (old, new) = (bundle("3.5.16-0", "a", "a"), bundle("3.6.8-0", "a", "b"));
        assert_eq!(turn(&old, false, &bundle("3.6.8-0", "a", "a")), (vec![], true));
        assert_eq!(turn(&old, false, &new), (vec![API_SERVER], true));
        assert_eq!(turn(&new, true, &bundle("3.6.8-0", "b", "c")), (vec![API_SERVER], true));
        let (restarts, defers) = turn(&new, true, &new);
        assert!(restarts.len() == 2 && restarts.contains(&ETCD) && !defers);
    }
}
