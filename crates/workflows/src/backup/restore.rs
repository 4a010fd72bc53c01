//! Founds the control plane again, on a snapshot. `apply` then does the rest.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use kubeplumb_bundle::paths::{ADMIN_KUBECONFIG, PKI, PROGRAM};
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_cluster::{Trust, enrol, members};
use kubeplumb_machines::Layout;
use kubeplumb_node::bootstrap::{Backup, Role};
use kubeplumb_render::Rendered;
use kubeplumb_spec::Spec;
use tempfile::NamedTempFile;

use super::archive::{self, Contents};
use crate::apply::{self, join, stage};
use crate::desired::Desired;
use crate::plan::{Action, MachineChange, machines};
use crate::site::ADMIN;
use crate::{Event, Progress, Site, version};

/// A backup that has passed every check.
pub struct Restoration<'a> {
    pub contents: Contents,
    /// Whether there is a live control plane, whose newer data would be lost.
    pub api_answers: bool,
    snapshot: NamedTempFile,
    desired: Desired,
    control_plane: Vec<MachineChange>,
    spec: &'a Spec,
    site: &'a Site,
}

impl<'a> Restoration<'a> {
    pub fn open(path: &Path, identity: Option<&Path>, spec: &'a Spec, site: &'a Site) -> Result<Self> {
        site.must_be_here()?;
        let record = site.record()?.context("the cluster's record is gone")?;
        let key = site.signing_key()?.context("a release follows the restore: pass --signing-key")?;
        let identity = identity.map_or_else(|| key.to_openssh(), |path| Ok(fs_err::read_to_string(path)?))?;
        let snapshot = site.scratch_file()?;
        let contents = archive::read(path, identity.trim_start_matches('\u{feff}'), &snapshot)?;
        // Anyone can encrypt to a public key, but only this cluster's backup has its authority.
        let authority = contents.files.get(&format!("{PKI}/ca.crt")).map(|file| BASE64_STANDARD.encode(&file.0));
        ensure!(
            contents.record.id == record.id
                && site.stored_kubeconfig()?["clusters"][0]["cluster"]["certificate-authority-data"].as_str()
                    == authority.as_deref(),
            "{} is a backup of another cluster, named `{}`",
            path.display(),
            contents.name
        );

        let desired = Desired::keeping(spec, &record.fixed, &record.salt)?;
        let (then, now) = (contents.bundle.version().unwrap_or_default(), desired.version());
        ensure!(
            (0..=1).contains(&version::minor(now).wrapping_sub(version::minor(then))),
            "the backup is of Kubernetes {then}, which the cluster's {now} cannot take up"
        );
        site.provider().preflight(spec)?;
        let mut control_plane = machines::plan(spec, site, &[])?;
        control_plane.retain(|machine| machine.group == CONTROL_PLANE);
        Ok(Self { contents, api_answers: site.open().is_ok(), snapshot, desired, control_plane, spec, site })
    }

    pub fn wipes(&self) -> Vec<&str> {
        self.control_plane.iter().map(|machine| machine.name.as_str()).collect()
    }

    /// Returns the nodes that need time to come back.
    pub fn run(self, progress: Progress) -> Result<BTreeSet<String>> {
        let Self { contents, desired, spec, site, .. } = self;
        let lock = site.lock()?;
        site.provider().prepare(spec, desired.version(), &|step| progress(Event::Step(step)))?;
        let machines = join::create(self.control_plane.iter().filter(|it| it.action == Action::Create), site)?;
        for machine in &machines {
            join::start(machine, spec, site, progress)?;
            progress(Event::Node { name: &machine.name, doing: "wiping" });
            site.output(&machine.name, &[PROGRAM, "node", "wipe"])?;
        }
        // One that has left the spec is most likely lost. If not, it must not serve the old data.
        for leaving in self.control_plane.iter().filter(|it| it.action == Action::Delete) {
            let _ = site.output(&leaving.name, &[PROGRAM, "node", "wipe"]);
        }

        let founder = machines.first().context("the spec has no control plane")?;
        let layout = Layout::of(spec, desired.version());
        let snapshot = stage::file(site, &founder.name, self.snapshot.path())?;
        let role = Role::Found {
            documents: layout.kubeadm_documents.clone(),
            backup: Some(Backup { files: contents.files, snapshot }),
        };
        let bundle = kubeplumb_render::at_version_of(&desired.groups[CONTROL_PLANE].bundle, contents.bundle);
        let trust = Trust { signers: desired.signers.clone().unwrap_or(contents.trust.signers), ..contents.trust };
        let terms = join::Terms { trust: &trust, pace: desired.pace, layout: &layout };
        join::bootstrap(
            founder,
            site,
            (trust.sequence, &Rendered { bundle, secrets: contents.secrets }),
            &terms,
            role,
            progress,
        )?;
        site.save(ADMIN, &site.read_file(&founder.name, ADMIN_KUBECONFIG)?)?;

        let (api, existing) = (site.connect()?, site.machines()?);
        let survives =
            |name: &str| existing.iter().any(|it| it.name == name && (it.group != CONTROL_PLANE || it == founder));
        api.persist(async |client| {
            for gone in members(client).await?.iter().filter(|member| !survives(&member.name)) {
                enrol::forget(client, &gone.name).await?;
            }
            enrol::place(client, &founder.name, CONTROL_PLANE).await
        })?;
        drop(lock);
        let all = existing.into_iter().map(|machine| machine.name).collect();
        apply::start_machines(&all, spec, site, progress)?;
        apply::await_agents(&all, site, progress)?;
        Ok(all)
    }
}
