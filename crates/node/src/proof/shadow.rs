//! Files that kubeplumb does not own, and that override a setting. They are found on disk, before any restart.

use kubeplumb_model::kubelet::Kubelet;
use kubeplumb_model::{Files, Overlay, Source, SourceKind, Tree, static_pods};
use kubeplumb_protocol::compare::equivalent;
use kubeplumb_protocol::paths::{self, KUBELET_DROP_IN, KUBELET_UNIT, MANIFESTS};
use kubeplumb_protocol::{Bundle, Component, Drift, DriftKind, Probe, Reader, Setting, plain};

use crate::live::mask_secrets;

/// What would shadow `new` on this node, once its files have replaced those of `old`.
pub fn find(old: &Bundle, new: &Bundle) -> Vec<Drift> {
    let node = Tree::new("/");
    let files = overlay(&node, old, new);
    let kubelet = Kubelet::on_disk(&files);
    let twins = twin_manifests(&files, new);

    let shadow = |(name, setting): (&String, &Setting)| {
        let twin = twins.iter().find(|(pod, _)| setting.readers.contains(&Reader::StaticPod(*pod)));
        let cause = match twin {
            Some((pod, file)) => format!("{file}, a second manifest for {}: move it out of the folder", pod.program()),
            None => describe(&overriding(kubelet.as_ref()?, setting)?),
        };
        let message = mask_secrets(format!("{name} is shadowed by {cause}"), old);
        Some(Drift { kind: DriftKind::Shadowed, subject: name.clone(), message, readers: setting.readers.clone() })
    };
    new.settings.iter().filter_map(shadow).collect()
}

/// On an adopted node, the files that a setting was imported from still give it once it has left the spec.
pub fn lingering(old: &Bundle, new: &Bundle) -> Vec<String> {
    let node = Tree::new("/");
    let Some(kubelet) = Kubelet::on_disk(&overlay(&node, old, new)) else { return Vec::new() };
    let lingers = |(name, setting): (&String, &Setting)| {
        let Probe::KubeletField { path, .. } = &setting.probe else { return None };
        let source = kubelet.field_sources(path).into_iter().next()?;
        let is_default = kubelet.default(path).is_some_and(|default| equivalent(&default, &source.value));
        let stays = equivalent(&setting.declared, &source.value) && !is_default;
        stays.then(|| format!("{name} has left the spec, but would stay through {}", describe(&source)))
    };
    old.settings.iter().filter(|(name, _)| !new.settings.contains_key(*name)).filter_map(lingers).collect()
}

fn overlay<'a>(node: &'a dyn Files, old: &Bundle, new: &Bundle) -> Overlay<'a> {
    let mut files = Overlay::new(node);
    old.files.keys().filter(|path| !new.files.contains_key(*path)).for_each(|path| files.remove(path));
    for (path, text) in new.files.keys().filter_map(|path| Some((path, new.text(path)?))) {
        files.write(path, text);
    }
    files
}

fn overriding(kubelet: &Kubelet, setting: &Setting) -> Option<Source> {
    let foreign_flag = |name| {
        let mut sources = kubelet.flag_sources(name).into_iter();
        sources.find(|source| source.at.file != KUBELET_UNIT && source.kind != SourceKind::DiscardedFlag)
    };
    match &setting.probe {
        Probe::Flag { reader: Reader::Kubelet, name } => foreign_flag(name),
        Probe::KubeletField { path, .. } => {
            let sources = kubelet.field_sources(path);
            if sources.iter().all(|source| source.at.file != KUBELET_DROP_IN) {
                return foreign_flag("config-dir");
            }
            let winner = sources.into_iter().next()?;
            (winner.at.file != KUBELET_DROP_IN && !equivalent(&setting.declared, &winner.value)).then_some(winner)
        }
        _ => None,
    }
}

fn describe(source: &Source) -> String {
    let value = if source.value.is_null() { String::new() } else { format!(" that gives {}", plain(&source.value)) };
    format!("{}, {}{value}: remove it there", source.at, source.kind.describe())
}

/// The kubelet loads every file in the folder, a backup too, and runs only one pod of a name.
fn twin_manifests(files: &dyn Files, bundle: &Bundle) -> Vec<(Component, String)> {
    let ours = || bundle.static_pods.keys().copied();
    let listed = files.list(MANIFESTS).unwrap_or_default();
    let others =
        listed.iter().filter(|path| !files.is_folder(path) && ours().all(|pod| paths::manifest(pod) != **path));
    let twin = |manifest: static_pods::Manifest| {
        let pod = manifest.pod.filter(|pod| pod.namespace == "kube-system")?;
        Some((ours().find(|ours| ours.program() == pod.name)?, manifest.file))
    };
    others.flat_map(|path| static_pods::load(files, path)).filter_map(twin).collect()
}
