//! Founds the control plane again, on a snapshot. `apply` then does the rest.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use kubeplumb_bundle::paths::{ADMIN_KUBECONFIG, PKI, PROGRAM};
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_cluster::{Trust, enrol, join_token, members};
use kubeplumb_machines::Layout;
use kubeplumb_node::bootstrap::Role;
use kubeplumb_render::Rendered;
use kubeplumb_spec::Spec;
use tempfile::NamedTempFile;

use super::archive::{self, Contents};
use crate::apply::{self, join, stage};
use crate::desired::{Desired, Private, VERSION};
use crate::plan::{Action, MachineChange, machines};
use crate::site::{ADMIN, DETACHED, Record};
use crate::{Event, Progress, Site, cloud, version};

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
        ensure!(!record.detached, DETACHED);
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

        // An upgrade may have been cut short, so the spec says which version is meant.
        let recorded = [&record.fixed[VERSION], contents.bundle.version().unwrap_or_default()];
        let version = version::of_spec(spec, site, recorded)?;
        let desired = Desired::at_version(
            spec,
            &version,
            record.fixed,
            Private { salt: &record.salt, found: &cloud::known(site)? },
        )?;
        ensure!(
            desired.signers.as_ref().unwrap_or(&contents.trust.signers).contains(&key.signer()),
            "the signing key is not among the signers of the spec, or else of the backup: list it under `signers`"
        );
        let (then, now) = (contents.bundle.version().unwrap_or_default(), desired.version());
        ensure!(
            (0..=1).contains(&version::minor(now).wrapping_sub(version::minor(then))),
            "the backup is of Kubernetes {then}, which the spec's {now} cannot take up"
        );
        site.provider().preflight(spec)?;
        let mut control_plane = machines::plan(spec, site, &[])?;
        control_plane.retain(|machine| machine.group == CONTROL_PLANE);
        let staying = control_plane.iter().filter(|machine| machine.action == Action::Create);
        site.provider().check_new(spec, now, &staying.map(|machine| machine.name.as_str()).collect::<Vec<_>>())?;
        let api_answers = site.connect().and_then(|api| api.call(members)).is_ok();
        Ok(Self { contents, api_answers, snapshot, desired, control_plane, spec, site })
    }

    pub fn wipes(&self) -> Vec<&str> {
        Vec::from_iter(BTreeSet::from_iter(self.control_plane.iter().map(|machine| machine.name.as_str())))
    }

    /// Returns the nodes that need time to come back.
    pub fn run(self, progress: Progress) -> Result<BTreeSet<String>> {
        let Self { contents, desired, spec, site, .. } = self;
        let lock = site.lock()?;
        site.provider().prepare(spec, desired.version(), &|step| progress(Event::Step(step)))?;
        // Anew, because another host may have taken a lost one's name.
        let staying = self.control_plane.iter().filter(|it| it.action == Action::Create);
        let machines = staying.map(|it| site.provider().create(&it.name, &it.group)).collect::<Result<Vec<_>>>()?;
        for machine in &machines {
            join::start(machine, spec, site, progress)?;
            progress(Event::Node { name: &machine.name, doing: "wiping" });
            site.output(&machine.name, &[PROGRAM, "node", "wipe"])?;
            stage::install_on_bare(site, &machine.name, spec, desired.version(), progress)?;
        }
        if let Some(record) = site.record()? {
            site.save_record(&Record { fixed: desired.fixed.clone(), ..record })?;
        }
        // One that has left the spec is most likely lost. If not, it must not serve the old data.
        for leaving in self.control_plane.iter().filter(|it| machines.iter().all(|staying| staying.name != it.name)) {
            let _ = site.output(&leaving.name, &[PROGRAM, "node", "wipe"]);
        }

        let founder = machines.first().context("the spec has no control plane")?;
        let layout = Layout::of(spec, desired.version());
        let snapshot = stage::file(site, &founder.name, self.snapshot.path())?;
        let role = Role::Found {
            documents: layout.kubeadm_documents.clone(),
            files: contents.files,
            snapshot: Some(snapshot),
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
            // The snapshot may hold one that has been revoked since. `apply` makes new ones.
            if cloud::fleet(spec, site).is_some() {
                join_token::publish(client, &Default::default()).await?;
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
