//! Founds the control plane again, on a snapshot. Nothing is wiped before each machine has rehearsed.
//! `apply` then does the rest.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_cluster::{NodeInfo, Release, Trust, join_token, members, registration};
use kubeplumb_infra::{Layout, Machine, in_parallel};
use kubeplumb_node::bootstrap::Role;
use kubeplumb_node::rehearsal;
use kubeplumb_node::state::Identity;
use kubeplumb_protocol::bare_version;
use kubeplumb_protocol::paths::{ADMIN_KUBECONFIG, PROGRAM};
use kubeplumb_render::Rendered;
use kubeplumb_spec::{Spec, read_named_file};
use tempfile::NamedTempFile;

use super::archive::{self, Contents};
use super::first_settings::first_settings;
use super::origin;
use crate::apply::{self, join, stage};
use crate::desired::{Desired, Private, VERSION};
use crate::plan::{Action, MachineChange, machines};
use crate::site::{ADMIN, DETACHED, Record};
use crate::{Event, Progress, Site, cloud, version};

/// A backup that has passed every check.
pub struct Restoration<'a> {
    pub contents: Contents,
    /// Whether the API or any machine's etcd still runs, with newer data that would be lost.
    pub is_live: bool,
    pub warning: Option<String>,
    snapshot: NamedTempFile,
    desired: Desired,
    first: Rendered,
    control_plane: Vec<MachineChange>,
    spec: &'a Spec,
    site: &'a Site,
}

impl<'a> Restoration<'a> {
    pub fn open(path: &Path, identity: Option<&Path>, spec: &'a Spec, site: &'a Site) -> Result<Self> {
        site.follow_machines()?;
        ensure!(site.record()?.is_none_or(|record| !record.detached), DETACHED);
        let key = site.signing_key()?.context("a release follows the restore: pass --signing-key")?;
        let identity =
            identity.map_or_else(|| key.to_openssh(), |path| Ok(String::from_utf8(read_named_file(path, 1)?)?))?;
        let snapshot = site.scratch_file()?;
        let contents = archive::read(path, identity.trim_start_matches('\u{feff}'), &snapshot)?;
        let warning =
            origin::accept(&contents, spec, site).with_context(|| format!("cannot restore {}", path.display()))?;
        let record = site.record()?.context("the cluster's record is gone")?;

        // An upgrade may have been cut short, so the spec says which version is meant.
        let kubelets = kubelet_versions(site)?;
        let recorded = [&record.fixed[VERSION], contents.bundle.version().unwrap_or_default()];
        let version = version::of_spec(spec, site, kubelets.iter().map(|(_, runs)| &**runs).chain(recorded))?;
        if let Some((worker, runs)) = kubelets.iter().find(|(_, runs)| version::is_newer(runs, &version)) {
            bail!("{worker} runs Kubernetes {runs}, and no API server may be older: set `kubernetes` to that");
        }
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
        let then = Rendered { bundle: contents.bundle.clone(), secrets: contents.secrets.clone() };
        let first = first_settings(then, &desired.groups[CONTROL_PLANE])?;
        site.provider().preflight(spec)?;
        let mut control_plane = machines::plan(spec, site, &[])?;
        control_plane.retain(|machine| machine.group == CONTROL_PLANE);
        let staying = control_plane.iter().filter(|machine| machine.action == Action::Create);
        site.provider().check_new(spec, &version, &staying.map(|machine| machine.name.as_str()).collect::<Vec<_>>())?;
        let is_live = etcd_listens(site)? || site.connect().and_then(|api| api.call(members)).is_ok();
        Ok(Self { contents, is_live, warning, snapshot, desired, first, control_plane, spec, site })
    }

    pub fn wipes(&self) -> Vec<&str> {
        Vec::from_iter(BTreeSet::from_iter(self.control_plane.iter().map(|machine| machine.name.as_str())))
    }

    /// Returns the nodes that need time to come back.
    pub fn run(self, progress: Progress) -> Result<BTreeSet<String>> {
        let Self { contents, desired, first, spec, site, .. } = self;
        let lock = site.lock()?;
        site.provider().prepare(spec, desired.version(), &|step| progress(Event::Step(step)))?;
        let signers = desired.signers.as_ref().unwrap_or(&contents.trust.signers);
        cloud::fleet(spec, site).map_or(Ok(()), |account| account.let_in(signers))?;
        // Anew, because another host may have taken a lost one's name.
        let staying = self.control_plane.iter().filter(|it| it.action == Action::Create);
        let machines = staying.map(|it| site.provider().create(&it.name, &it.group)).collect::<Result<Vec<_>>>()?;
        let first_node = machines.first().context("the spec has no control plane")?;
        let layout = Layout::of(spec, desired.version());
        let trust = Trust { signers: desired.signers.clone().unwrap_or(contents.trust.signers), ..contents.trust };
        let terms = join::Terms { trust: &trust, strategy: desired.strategy, layout: &layout };
        let rendered = (trust.sequence, &first);

        let rehearse = |machine: &Machine| {
            let name = &machine.name;
            join::start(machine, spec, site, progress)?;
            let own = stage::kubeplumb_if_older(site, name)?;
            let program = own.as_deref().map_or(PROGRAM.into(), stage::on_node);
            let mut programs = stage::kubernetes_if_other(site, name, spec, desired.version(), progress)?;
            // A bare machine's containerd has yet to be told of the mirrors and the proxy.
            if own.is_none() && !join::settle(site, name)? {
                stage::install(site, name, &std::mem::take(&mut programs))?;
                join::write_ahead(machine, site, rendered, &terms, progress)?;
            }
            progress(Event::Node { name, doing: "pulling images and rehearsing the restore" });
            let restore = rehearsal::Restore {
                identity: Identity {
                    name: name.clone(),
                    group: CONTROL_PLANE.into(),
                    address: machine.address.into(),
                    provider_id: None,
                },
                bundle: rendered.1.bundle.clone(),
                files: contents.files.keys().cloned().collect(),
                programs: programs.clone(),
                snapshot: (machine == first_node).then(|| stage::file(site, name, self.snapshot.path())).transpose()?,
            };
            site.feed(name, &[&program, "node", "rehearse-restore"], &serde_json::to_vec(&restore)?[..])?;
            anyhow::Ok((own, programs))
        };
        // The first goes last, so that another's failure leaves no restored data behind.
        let rehearsed = machines.iter().rev().map(|machine| Ok((&machine.name, rehearse(machine)?)));
        for (name, (own, programs)) in rehearsed.collect::<Result<Vec<_>>>().context("nothing was wiped")? {
            progress(Event::Node { name, doing: "wiping" });
            if let Some(digest) = own {
                site.output(name, &[&stage::on_node(&digest), "node", "install", Release::AGENT, &digest])?;
            }
            site.output(name, &[PROGRAM, "node", "wipe"])?;
            stage::install(site, name, &programs)?;
        }
        if let Some(record) = site.record()? {
            site.save_record(&Record { fixed: desired.fixed.clone(), ..record })?;
        }
        // One that has left the spec is most likely lost. If not, it must not serve the old data.
        for leaving in self.control_plane.iter().filter(|it| machines.iter().all(|staying| staying.name != it.name)) {
            let _ = site.output(&leaving.name, &[PROGRAM, "node", "wipe"]);
        }

        let role = Role::Init { documents: layout.kubeadm_documents.clone(), files: contents.files, restores: true };
        join::bootstrap(first_node, site, rendered, &terms, role, progress)?;
        site.save(ADMIN, &site.read_file(&first_node.name, ADMIN_KUBECONFIG)?)?;

        let (api, existing) = (site.connect()?, site.machines()?);
        let is_worker = |name: &str| existing.iter().any(|it| it.name == name && it.group != CONTROL_PLANE);
        api.retry(async |client| {
            for NodeInfo { name, .. } in members(client).await?.iter().filter(|member| member.name != first_node.name) {
                if machines.iter().any(|wiped| wiped.name == *name) {
                    registration::await_rejoin(client, name).await?;
                } else if !is_worker(name) {
                    registration::forget(client, name).await?;
                }
            }
            // The snapshot may hold one that has been revoked since. `apply` makes new ones.
            if cloud::fleet(spec, site).is_some() {
                join_token::publish(client, &Default::default()).await?;
            }
            registration::place(client, &first_node.name, CONTROL_PLANE).await?;
            registration::forget_addresses(client, &first_node.name).await
        })?;
        site.share_state(Some(&api), Some(&trust.signers))?;
        drop(lock);
        let all = existing.into_iter().map(|machine| machine.name).collect();
        apply::start_machines(&all, spec, site, progress)?;
        apply::await_agents(&all, site, progress)?;
        Ok(all)
    }
}

/// Of the workers that can be reached, by name.
fn kubelet_versions(site: &Site) -> Result<Vec<(String, String)>> {
    let workers = site.machines()?.into_iter().filter(|machine| machine.group != CONTROL_PLANE).collect();
    let asked = in_parallel(workers, |Machine { name, .. }| {
        let printed = String::from_utf8(site.output(&name, &["kubelet", "--version"]).ok()?).ok()?;
        Some((name, bare_version(&printed).to_owned()))
    });
    Ok(asked.into_iter().flatten().collect())
}

/// The API can be out of reach while etcd is well, as when a load balancer is down.
fn etcd_listens(site: &Site) -> Result<bool> {
    const PORT_2379: &str = r"^ *[0-9]*: [0-9A-F]*:094B [0-9A-F:]* 0A ";
    let control_plane = site.machines()?.into_iter().filter(|machine| machine.group == CONTROL_PLANE).collect();
    let ask =
        |machine: Machine| site.output(&machine.name, &["grep", "-qs", PORT_2379, "/proc/net/tcp", "/proc/net/tcp6"]);
    Ok(in_parallel(control_plane, ask).iter().any(Result::is_ok))
}
