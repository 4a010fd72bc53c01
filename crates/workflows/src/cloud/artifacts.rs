//! Keeps on the control-plane nodes all that a new worker fetches.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_cluster::{Program, ReleaseHistory};
use kubeplumb_infra::Unreachable;
use kubeplumb_node::programs::KUBERNETES;
use kubeplumb_protocol::paths::{ARTIFACTS, PROGRAM};
use kubeplumb_protocol::{BundleRef, file_digest};
use kubeplumb_spec::Spec;

use super::user_data::{OWN_PROGRAM, own_digest};
use crate::apply::in_parallel;
use crate::{Event, Progress, Site};

pub struct Artifacts {
    /// For the release, which is what a new worker believes.
    pub programs: BTreeMap<String, Program>,
    /// By digest.
    files: BTreeMap<String, PathBuf>,
}

impl Artifacts {
    pub fn new(spec: &Spec, site: &Site, version: &str, progress: Progress) -> Result<Self> {
        let folder = site.provider().offer("", spec, version, &|step| progress(Event::Step(step)))?;
        let mut artifacts =
            Self { programs: BTreeMap::new(), files: [(own_digest()?.into(), OWN_PROGRAM.into())].into() };
        for name in KUBERNETES {
            let digest = file_digest(&folder.join(name))?;
            artifacts
                .programs
                .insert(name.into(), Program { version: version.into(), digests: [digest.clone()].into() });
            artifacts.files.insert(digest, folder.join(name));
        }
        for archive in &spec.image_archives {
            artifacts.files.insert(file_digest(&archive.value)?, archive.value.clone());
        }
        Ok(artifacts)
    }

    /// On each control-plane machine but those that are `bare`.
    pub fn deliver(&self, site: &Site, bare: &[&str], progress: Progress) -> Result<()> {
        self.on_each(site, bare, progress, |node| {
            let script = r#"for digest; do [ -e "$0/$digest" ] || echo "$digest"; done"#;
            let argv: Vec<&str> =
                ["sh", "-c", script, ARTIFACTS].into_iter().chain(self.files.keys().map(|it| &**it)).collect();
            let lacking = String::from_utf8(site.output(node, &argv)?)?;
            for (digest, path) in self.files.iter().filter(|(digest, _)| lacking.contains(*digest)) {
                progress(Event::Node { name: node, doing: "receiving programs for new workers" });
                site.feed(node, &[PROGRAM, "node", "shelve", digest], fs_err::File::open(path)?)?;
            }
            Ok(())
        })
    }

    /// Keeps what a new worker or a rollback may need. A machine that is starting gets an hour to fetch the rest.
    pub fn drop_others(&self, history: &ReleaseHistory, site: &Site, progress: Progress) -> Result<()> {
        const SCRIPT: &str = r#"cd "$0" || exit 0; for file in *; do case " $* " in *" $file "*) rm -f ".$file" ;; *)
            [ -e ".$file" ] || : >".$file"; [ -z "$(find ".$file" -mmin +60)" ] || rm -f "$file" ".$file" ;; esac; done"#;
        let mut kept: BTreeSet<String> = self.files.keys().cloned().collect();
        for release in history.newest().into_iter().chain(history.release(history.rollout.last_good)) {
            kept.extend(release.programs.values().flat_map(|program| program.digests.clone()));
        }
        let references = history.releases.iter().flat_map(|entry| entry.release.groups.values());
        for name in BTreeSet::from_iter(references.map(BundleRef::name)) {
            kept.extend(history.bundle_named(&name).unwrap_or_default().image_archives().into_iter().cloned());
        }
        let argv: Vec<&str> = ["sh", "-c", SCRIPT, ARTIFACTS].into_iter().chain(kept.iter().map(|it| &**it)).collect();
        self.on_each(site, &[], progress, |node| site.output(node, &argv).map(drop))
    }

    fn on_each(
        &self,
        site: &Site,
        bare: &[&str],
        progress: Progress,
        work: impl Fn(&str) -> Result<()> + Sync,
    ) -> Result<()> {
        let mut machines = site.machines()?;
        machines.retain(|machine| machine.group == CONTROL_PLANE && !bare.contains(&&*machine.name));
        let reached = AtomicUsize::new(machines.len());
        in_parallel(&machines, |machine| match work(&machine.name) {
            // One shelf is enough.
            Err(error) if error.is::<Unreachable>() && reached.fetch_sub(1, Ordering::Relaxed) > 1 => {
                progress(Event::Step(&format!("warning: {error:#}")));
                Ok(())
            }
            done => done,
        })
    }
}
