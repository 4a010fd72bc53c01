//! Compares the whole node with what was applied to it.

use std::collections::{BTreeMap, BTreeSet};

use kubeplumb_protocol::{Drift, DriftKind, Observation, Probe, Reader, Verdict, paths, plain};

use super::{containerd_drift, observe, shadow};
use crate::disk::{Disk, Tree};
use crate::live::{Live, leader_elected, systemd};
use crate::state::Applied;

pub fn survey(live: &mut Live, applied: &Applied) -> (BTreeMap<String, Observation>, Vec<Drift>) {
    let mut drift = edited_files(applied, &Tree::node());
    drift.extend(shadow::find(&applied.bundle, &applied.bundle));
    // An adopted node keeps its own config.toml until containerd restarts. A containerd that is down shows below.
    let is_about_config = |item: &Drift| item.subject == paths::CONTAINERD_CONFIG;
    if applied.managed.contains_key(paths::CONTAINERD_CONFIG) && !drift.iter().any(is_about_config) {
        drift.extend(containerd_drift::find(live).unwrap_or_default());
    }
    let mut observations = BTreeMap::new();
    let mut unheard = BTreeSet::<&Reader>::new();
    for (name, setting) in &applied.bundle.settings {
        let mut seen = observe(live, applied, setting);
        if let (Probe::Version, Verdict::Holds) = (&setting.probe, seen.verdict)
            && let Some(Err(away)) = applied.bundle.is_control_plane().then(|| leader_elected::none_is_overdue(live))
        {
            seen = Observation::unknown(&setting.declared, format!("{away:#}"));
        }
        if seen.verdict == Verdict::Differs && !setting.probe.is_set_by_controller() {
            let found = format!("{name} is {}, not {}", plain(&seen.observed), plain(&seen.declared));
            let is_mirror = matches!(setting.probe, Probe::Mirror { .. });
            let is_its_file =
                |item: &Drift| Some(&item.subject) == setting.file.as_ref() || is_mirror && is_about_config(item);
            if !drift.iter().any(is_its_file) {
                drift.extend(containerd_drift::shadow(live, name, &setting.probe));
            }
            match (drift.iter().find(|item| item.subject == *name || is_its_file(item)), &setting.probe) {
                (_, Probe::Sysctl { .. } | Probe::EmptyDirQuota { .. } | Probe::KernelModule { .. }) => {
                    drift.push(Drift {
                        kind: DriftKind::Edited,
                        subject: name.clone(),
                        message: found,
                        readers: BTreeSet::new(),
                    })
                }
                (Some(cause), _) => seen.evidence = format!("{}; {}", seen.evidence, cause.message),
                (None, _) => drift.push(Drift {
                    kind: DriftKind::Stale,
                    subject: name.clone(),
                    message: format!("{found} ({})", seen.evidence),
                    // A mirror's own file needs no restart, but the folder that containerd looks in does.
                    readers: if is_mirror { [Reader::Containerd].into() } else { setting.readers.clone() },
                }),
            }
        }
        if seen.verdict == Verdict::Unknown {
            unheard.extend(&setting.readers);
        }
        observations.insert(name.clone(), seen);
    }
    for reader in unheard.into_iter().filter(|reader| reader.unit().is_some_and(systemd::has_stopped)) {
        if live.process(reader).is_err() {
            let (subject, message) = (reader.to_string(), format!("{reader} is not running"));
            drift.push(Drift { kind: DriftKind::Stale, subject, message, readers: [reader.clone()].into() });
        }
    }
    (observations, drift)
}

pub fn edited_files(applied: &Applied, disk: &dyn Disk) -> Vec<Drift> {
    let readers = |path: &String| match applied.bundle.files.get(path) {
        Some(file) => file.readers.clone(),
        None => {
            let pods = applied.bundle.static_pods.keys().filter(|&&pod| paths::manifest(pod) == *path);
            pods.map(|&pod| Reader::StaticPod(pod)).collect()
        }
    };
    let edit = |(path, written): (&String, &String)| {
        let fate = match disk.read(path) {
            Ok(Some(entry)) if entry.fingerprint() == *written => return None,
            Ok(None) => "deleted",
            _ => "edited",
        };
        let message = format!("{path} was {fate} by hand");
        Some(Drift { kind: DriftKind::Edited, subject: path.clone(), message, readers: readers(path) })
    };
    applied.managed.iter().filter_map(edit).collect()
}
