//! Keeps on the control-plane nodes all that a new worker fetches.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use kubeplumb_cluster::ReleaseHistory;
use kubeplumb_infra::{Architecture, Artifact, Cache, Host, Unreachable, each_in_parallel, node_binary};
use kubeplumb_protocol::request::{PruneArtifacts, Store};
use kubeplumb_protocol::runtime::Runtime;
use kubeplumb_protocol::{BundleRef, Program};
use kubeplumb_spec::Spec;

use crate::{ClusterHandle, Event, Progress};

pub struct Artifacts {
    /// For the release, which is what a new worker believes.
    pub programs: BTreeMap<String, Program>,
    files: Vec<Artifact>,
}

impl Artifacts {
    pub fn new(spec: &Spec, cache: &Cache, version: &str, progress: Progress) -> Result<Self> {
        let (folder, _) = cache.programs(spec, version, Architecture::OWN, &|step| progress(Event::Step(step)))?;
        let (mut programs, mut files) = (BTreeMap::new(), vec![node_binary(Architecture::OWN)?]);
        for name in Program::KUBERNETES {
            let file = Artifact::at(folder.join(name))?;
            programs.insert(name.into(), Program { version: version.into(), digests: [file.digest.clone()].into() });
            files.push(file);
        }
        for containerd in spec.groups[1..].iter().map(|group| &group.containerd) {
            let Some(version) = containerd.version.as_deref() else { continue };
            let runtime = Runtime { containerd: version, runc: containerd.runc_version.as_deref() };
            for (name, file) in crate::runtime::files((runtime, Architecture::OWN), spec, cache, progress)? {
                let program = Program { version: version.into(), digests: [file.digest.clone()].into() };
                if programs.insert(name, program).is_none() {
                    files.push(file);
                }
            }
        }
        for archive in &spec.image_archives {
            files.push(Artifact::at(&archive.value)?);
        }
        Ok(Self { programs, files })
    }

    pub fn upload(&self, cluster: &ClusterHandle, except: &[String], progress: Progress) -> Result<()> {
        on_control_plane(cluster, except, progress, |host| {
            let say = || progress(Event::Node { name: &host.name, doing: "receiving programs for new workers" });
            host.upload(Store::Artifacts, &self.files, &say)
        })
    }

    /// Keeps what a new worker or a rollback may need.
    pub fn prune(&self, history: &ReleaseHistory, cluster: &ClusterHandle, progress: Progress) -> Result<()> {
        let mut keep: BTreeSet<String> = self.files.iter().map(|file| file.digest.clone()).collect();
        for release in history.newest().into_iter().chain(history.release(history.rollout.last_good)) {
            keep.extend(release.programs.values().flat_map(|program| program.digests.clone()));
        }
        let references = history.releases.iter().flat_map(|entry| entry.release.groups.values());
        for name in BTreeSet::from_iter(references.map(BundleRef::name)) {
            keep.extend(history.bundle_named(&name).unwrap_or_default().image_archives().into_iter().cloned());
        }
        on_control_plane(cluster, &[], progress, |host| host.call(&PruneArtifacts { keep: keep.clone() }))
    }
}

fn on_control_plane(
    cluster: &ClusterHandle,
    except: &[String],
    progress: Progress,
    work: impl Fn(&Host) -> Result<()> + Sync,
) -> Result<()> {
    let mut hosts = cluster.control_plane()?;
    hosts.retain(|host| !except.contains(&host.name));
    let reached = AtomicUsize::new(hosts.len());
    each_in_parallel(&hosts, |host| match work(host) {
        // Workers try every control-plane node, so fail only if all are unreachable.
        Err(error) if error.is::<Unreachable>() && reached.fetch_sub(1, Ordering::Relaxed) > 1 => {
            progress(Event::Step(&format!("warning: {error:#}")));
            Ok(())
        }
        done => done,
    })
}
