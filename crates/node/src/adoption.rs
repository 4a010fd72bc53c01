//! Takes over a node that kubeadm made, and lets go of one, without restarting anything.

use std::collections::BTreeSet;

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use kubeplumb_model::kubelet::Kubelet;
use kubeplumb_model::{Files, Overlay};
use kubeplumb_protocol::paths::{self, CONTAINERD_CONFIG, JOINED, KUBELET_UNIT, PROGRAM};
use kubeplumb_protocol::request::shared_paths;
use kubeplumb_protocol::{Bundle, Component, Probe, Reader, Repair, Secrets, Verdict, plain};
use serde_json::Value;

use crate::change::{self, Intent, Plan, Target};
use crate::disk::{Disk, DiskFile, Tree};
use crate::kubeadm::{self, Kubeadm};
use crate::live::{Live, systemd};
use crate::state::{self, Applied};
use crate::{bootstrap, proof, replacement};

/// What kubeplumb adds to a manifest when it first writes one.
const ADDED: [&str; 4] =
    ["--shutdown-delay-duration=2s", "--shutdown-watch-termination-grace-period=2s", "KUBEPLUMB_INPUTS", "kubeplumb-"];

/// The one that kubeplumb's drop-in runs, and where one is that came from no package.
const KUBELET: &str = "/usr/bin/kubelet";
const KUBELET_BY_HAND: &str = "/usr/local/bin/kubelet";

/// The node as it stands. containerd's files are written only when it next restarts.
fn as_found(bundle: &Bundle, secrets: &Secrets, disk: &dyn Disk) -> Result<Applied> {
    let mut applied = Applied { bundle: bundle.clone(), adopted: true, ..Applied::default() };
    let declared = bundle.settings.values().filter_map(|setting| match &setting.probe {
        Probe::File { path } | Probe::Mirror { path } => Some((path, &bundle.files[path])),
        _ => None,
    });
    for (path, file) in declared {
        let entry = DiskFile::file(secrets.bytes(&file.content).unwrap_or_default(), file.mode);
        applied.managed.insert(path.clone(), entry.fingerprint());
    }
    for path in bundle.static_pods.keys().map(|&pod| paths::manifest(pod)) {
        applied.managed.extend(disk.read(&path)?.map(|manifest| (path, manifest.fingerprint())));
    }
    Ok(applied)
}

/// Everything that stands in the way. It changes nothing.
pub fn obstacles(bundle: &Bundle, secrets: &Secrets, live: &mut Live) -> Result<Vec<String>> {
    let applied = as_found(bundle, secrets, &Tree::node())?;
    let mut found: Vec<String> = proof::shadow::find(bundle, bundle).into_iter().map(|it| it.message).collect();
    for (name, setting) in bundle.settings.iter().filter(|(_, setting)| !setting.probe.is_set_by_controller()) {
        let seen = proof::observe(live, &applied, setting);
        if seen.verdict != Verdict::Holds {
            let (observed, declared) = (plain(&seen.observed), plain(&seen.declared));
            found.push(format!(
                "{name} is {observed}, not {declared} ({}): adopt first, and change it afterwards",
                seen.evidence
            ));
        }
    }
    let shared = shared_paths(bundle).into_iter().filter(|_| bundle.is_control_plane());
    let missing = shared.filter(|path| !Tree::node().exists(path));
    found.extend(missing.map(|path| format!("{path} is missing; kubeplumb cannot manage an external CA")));
    found.extend(lost_kubelet_flags(bundle, live)?);
    for &component in bundle.static_pods.keys() {
        found.extend(lost_in_manifest(component, bundle, live)?);
    }
    Ok(found)
}

/// kubeplumb's drop-in replaces the unit's command, and takes it to be kubeadm's usual one.
fn lost_kubelet_flags(bundle: &Bundle, live: &mut Live) -> Result<Vec<String>> {
    let node = kubeplumb_model::Tree::new("/");
    let mut files = Overlay::new(&node);
    files.write(KUBELET_UNIT, bundle.text(KUBELET_UNIT).unwrap_or_default());
    let later = Kubelet::on_disk(&files).map(|kubelet| kubelet.launch.line.flags).unwrap_or_default();
    let arguments = live.process(&Reader::Kubelet)?.arguments()?;
    let is_kept = |word: &&String| !word.starts_with('-') || later.iter().any(|flag| flag.word.text == **word);
    let lost = arguments.iter().filter(|word| !is_kept(word)).map(|word| word.split('=').next().unwrap_or(word));
    let mut found: Vec<String> = lost
        .map(|flag| {
            format!("the kubelet would lose {flag}: move it to KUBELET_EXTRA_ARGS or the spec's `kubeletFlags`")
        })
        .collect();
    let next = if Tree::node().exists(KUBELET) { KUBELET } else { KUBELET_BY_HAND };
    if let Some(program) = arguments.first().filter(|program| !node.same_file(program, next)) {
        found.push(format!("the kubelet runs from {program}: make {KUBELET} a link to that"));
    }
    Ok(found)
}

fn lost_in_manifest(component: Component, bundle: &Bundle, live: &Live) -> Result<Vec<String>> {
    let path = paths::manifest(component);
    let present = facts(&kubeadm::parse_manifest(&fs_err::read_to_string(&path)?)?);
    let later = facts(&kubeadm::parse_manifest(&Kubeadm::new(&live.identity).manifest(component, bundle)?)?);
    // etcd reads these only when it first starts, and kubeadm mounts whichever CA folders exist.
    let matters =
        |fact: &&String| !["--initial-cluster", "ca-certificates", "etc-pki"].iter().any(|it| fact.contains(it));
    let lost = present.difference(&later).filter(matters);
    let lost =
        lost.map(|fact| format!("{path} has {fact}, which a later change would lose: put it in the spec, or undo it"));
    let gained = later.difference(&present).filter(matters).filter(|fact| !ADDED.iter().any(|it| fact.contains(it)));
    let gained =
        gained.map(|fact| format!("{path} lacks {fact}, which a later change would bring: put it there first"));
    Ok(lost.chain(gained).collect())
}

/// One line for each flag, each item of a list and each other value, in no order.
fn facts(pod: &Pod) -> BTreeSet<String> {
    fn collect(place: &str, value: &Value, facts: &mut BTreeSet<String>) {
        match (place, value) {
            (_, Value::Object(entries)) => {
                entries.iter().for_each(|(key, inner)| collect(&format!("{place}.{key}"), inner, facts))
            }
            (".spec.containers", Value::Array(containers)) => {
                containers.iter().for_each(|it| collect(".container", it, facts))
            }
            (".container.command" | ".container.args", Value::Array(words)) => facts.extend(words.iter().map(plain)),
            // A value may be a secret, so only its digest shows.
            (".container.env", Value::Array(variables)) => facts.extend(variables.iter().map(|it| {
                format!(
                    "the variable {} (sha256 {:.8})",
                    plain(&it["name"]),
                    kubeplumb_protocol::sha256(it.to_string())
                )
            })),
            (_, Value::Array(items)) => facts.extend(items.iter().map(|item| format!("{} {item}", &place[1..]))),
            _ => drop(facts.insert(format!("{} {value}", &place[1..]))),
        }
    }
    let mut facts = BTreeSet::new();
    collect("", &serde_json::to_value(pod).unwrap_or_default(), &mut facts);
    facts
}

pub fn adopt(bundle: &Bundle, secrets: &Secrets, live: &mut Live) -> Result<()> {
    let disk = Tree::node();
    live.finish_interrupted_change()?;
    state::save(&disk, &live.identity)?;
    let found = as_found(bundle, secrets, &disk)?;
    // The kubelet's files say what it already runs with, and keep that through a `kubeadm upgrade`.
    let files = [KUBELET_UNIT, paths::KUBELET_DROP_IN].map(String::from).into();
    let intent = Intent { files, ..Intent::default() }.with_unwritten(&found);
    let (repair, programs) = (&Repair::default(), &Default::default());
    let target = Target { release: 0, bundle, secrets, repair, programs, timeout_seconds: 60 };
    let mut plan = Plan::new(&found, &target, &intent, &disk, &live.identity)?;
    if !disk.exists(KUBELET) {
        plan.writes.insert(KUBELET.into(), Some(DiskFile::Link(KUBELET_BY_HAND.into())));
    }
    live.carry_out(plan)?;
    Ok(disk.write(JOINED, &DiskFile::private([]))?)
}

/// Every file that carries a setting stays.
pub fn detach() -> Result<()> {
    let (_lock, disk) = (bootstrap::lock()?, Tree::node());
    anyhow::ensure!(!change::is_open(&disk) && !replacement::is_open(&disk), "a change is under way; let it finish");
    replacement::UNITS.into_iter().try_for_each(systemd::remove_unit)?;
    systemd::systemctl(&["daemon-reload"])?;
    state::remove_all(true)?;
    // The node goes on needing its balancer.
    Ok(if disk.exists(paths::API_SERVERS) { Ok(()) } else { disk.remove(PROGRAM) }?)
}

impl Intent {
    /// Adds the generated files that an adopted node does not have yet, and that would now be read.
    pub fn with_unwritten(mut self, applied: &Applied) -> Self {
        let is_unwritten = |path: &str| !applied.managed.contains_key(path);
        // containerd must first be told where to look for mirrors.
        if is_unwritten(CONTAINERD_CONFIG) && self.files.iter().any(|path| path.starts_with(paths::CONTAINERD_HOSTS)) {
            self.restarts.insert(Reader::Containerd);
        }
        let files = applied.bundle.files.iter().filter(|(path, _)| is_unwritten(path));
        let due = files.filter(|(_, file)| file.readers.is_empty() || !file.readers.is_disjoint(&self.restarts));
        let due: Vec<String> = due.map(|(path, _)| path.clone()).collect();
        self.files.extend(due);
        self
    }
}
