//! Sets the control plane up again, on a snapshot. Nothing is wiped before each machine has rehearsed.
//! `apply` then does the rest.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_cluster::{NodeInfo, join_token, list_nodes, registration};
use kubeplumb_infra::{Artifact, Host, Layout, Machine, in_parallel};
use kubeplumb_plan::first_settings::first_settings;
use kubeplumb_plan::{Action, Desired, MachineChange, VERSION};
use kubeplumb_protocol::paths::ADMIN_KUBECONFIG;
use kubeplumb_protocol::request::{RehearseRestore, Role, Staged, Store, Wipe};
use kubeplumb_protocol::rotation::Rotation;
use kubeplumb_protocol::{Trust, bare_version, version};
use kubeplumb_render::Rendered;
use kubeplumb_spec::{Spec, read_named_file};
use tempfile::NamedTempFile;

use crate::backup::archive::{self, Contents};
use crate::backup::{download, origin};
use crate::bootstrap::{self, Bootstrap};
use crate::desired::{self, Private};
use crate::handle::DETACHED;
use crate::home::ADMIN;
use crate::{ClusterHandle, Event, Progress, observe, restart};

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
    cluster: &'a ClusterHandle,
}

impl<'a> Restoration<'a> {
    pub fn open(path: &Path, identity: Option<&Path>, spec: &'a Spec, cluster: &'a ClusterHandle) -> Result<Self> {
        cluster.follow_machines()?;
        ensure!(cluster.home.record()?.is_none_or(|record| !record.detached), DETACHED);
        let key = cluster.home.signing_key()?.context("a release follows the restore: pass --signing-key")?;
        let identity =
            identity.map_or_else(|| key.to_openssh(), |path| Ok(String::from_utf8(read_named_file(path, 1)?)?))?;
        let snapshot = cluster.home.scratch_file()?;
        let url = path.to_str().filter(|text| download::is_url(text));
        let copy = url.map(|url| download::fetch(url, spec, cluster)).transpose()?;
        let contents = archive::read(
            copy.as_ref().map_or(path, NamedTempFile::path),
            identity.trim_start_matches('\u{feff}'),
            &snapshot,
        )?;
        let warning =
            origin::accept(&contents, spec, cluster).with_context(|| format!("cannot restore {}", path.display()))?;
        let record = cluster.home.existing_record()?;

        // An upgrade may have been cut short, so the spec says which version is meant.
        let kubelets = kubelet_versions(cluster)?;
        let recorded = [&record.fixed[VERSION], contents.bundle.version().unwrap_or_default()];
        let version = cluster.version(spec, kubelets.iter().map(|(_, runs)| &**runs).chain(recorded))?;
        if let Some((worker, runs)) = kubelets.iter().find(|(_, runs)| version::is_newer(runs, &version)) {
            bail!("{worker} runs Kubernetes {runs}, and no API server may be older: set `kubernetes` to that");
        }
        let desired = desired::like_bundle(
            &contents.bundle,
            spec,
            &version,
            record.fixed,
            Private { salt: &record.salt, found: &cluster.cloud_facts()? },
        )?;
        ensure!(
            desired.signers.as_ref().unwrap_or(&contents.trust.signers).contains(&key.signer()),
            "the signing key is not among the signers of the spec, or else of the backup: list it under `signers`"
        );
        let then = Rendered { bundle: contents.bundle.clone(), secrets: contents.secrets.clone() };
        let first = first_settings(then, &desired.groups[CONTROL_PLANE])?;
        cluster.preflight(spec)?;
        let mut control_plane = observe::machine_changes(spec, cluster)?;
        control_plane.retain(|machine| machine.group == CONTROL_PLANE);
        let staying = control_plane.iter().filter(|machine| machine.action == Action::Create);
        let staying = Vec::from_iter(staying.map(|machine| machine.name.as_str()));
        if let Some(Rotation { keys, .. }) = Rotation::of(&first.bundle) {
            ensure!(
                staying.len() == 1,
                "the backup was taken during a rotation, in which no control-plane node can join: restore it onto one, \
                 finish `kubeplumb rotate {keys}`, and then add the others"
            );
        }
        cluster.infra.check_new(&version, &staying)?;
        let is_live = etcd_listens(cluster)? || cluster.connect().and_then(|api| api.call(list_nodes)).is_ok();
        Ok(Self { contents, is_live, warning, snapshot, desired, first, control_plane, spec, cluster })
    }

    pub fn wipes(&self) -> Vec<&str> {
        Vec::from_iter(BTreeSet::from_iter(self.control_plane.iter().map(|machine| machine.name.as_str())))
    }

    /// Returns the nodes that need time to come back.
    pub fn run(self, progress: Progress) -> Result<BTreeSet<String>> {
        let Self { contents, desired, first, spec, cluster, .. } = self;
        let lock = cluster.home.lock()?;
        cluster.prepare(spec, desired.version(), progress)?;
        let signers = desired.signers.as_ref().unwrap_or(&contents.trust.signers);
        cluster.cloud().map_or(Ok(()), |account| account.let_in(signers))?;
        // Anew, because another host may have taken a lost one's name.
        let staying = self.control_plane.iter().filter(|it| it.action == Action::Create);
        let machines = staying.map(|it| cluster.infra.create(&it.name, &it.group)).collect::<Result<Vec<_>>>()?;
        let first_node = machines.first().context("the spec has no control plane")?;
        let trust = Trust { signers: signers.clone(), ..contents.trust };
        let (bootstrap, rendered) = (Bootstrap { cluster, spec, trust: &trust, progress }, (trust.sequence, &first));

        let rehearse = |machine: &Machine| {
            let host = bootstrap::start(&machine.name, spec, &*cluster.infra, progress)?;
            let (has_joined, mut programs) = bootstrap.stage(&host, desired.version(), true)?;
            if has_joined {
                crate::runtime::bring(&host, &first.bundle, spec, &cluster.cache, progress)?;
            } else {
                // A bare machine's containerd has yet to be told of the mirrors and the proxy.
                bootstrap.run(machine, rendered, std::mem::take(&mut programs), None)?;
            }
            progress(Event::Node { name: &host.name, doing: "pulling images and rehearsing the restore" });
            let snapshot = (machine == first_node).then(|| Artifact::at(self.snapshot.path())).transpose()?;
            host.upload(Store::Staged, snapshot.as_slice(), &|| ())?;
            host.call(&RehearseRestore {
                identity: machine.identity(),
                bundle: first.bundle.clone(),
                secrets: first.secrets.clone(),
                files: contents.files.keys().cloned().collect(),
                programs: programs.clone(),
                snapshot: snapshot.map(|file| file.digest),
            })?;
            Ok((host, programs))
        };
        // The first goes last, so that another's failure leaves no restored data behind.
        for (host, programs) in
            machines.iter().rev().map(rehearse).collect::<Result<Vec<_>>>().context("nothing was wiped")?
        {
            progress(Event::Node { name: &host.name, doing: "wiping" });
            host.call(&Wipe(programs))?;
        }
        cluster.home.update_record(|record| record.fixed = desired.fixed.clone())?;
        // One that has left the spec is most likely lost. If not, it must not serve the old data.
        for leaving in self.control_plane.iter().filter(|it| machines.iter().all(|staying| staying.name != it.name)) {
            let _ = cluster.infra.connect(&leaving.name).and_then(|host| host.call(&Wipe(Staged::new())));
        }

        let documents = Layout::of(spec, desired.version()).kubeadm_documents;
        bootstrap.run(
            first_node,
            rendered,
            Staged::new(),
            Some(Role::Init { documents, files: contents.files, restores: true }),
        )?;
        cluster.home.save(ADMIN, &cluster.infra.connect(&first_node.name)?.read_file(ADMIN_KUBECONFIG)?)?;

        let (api, existing) = (cluster.connect()?, cluster.machines()?);
        let is_worker = |name: &str| existing.iter().any(|it| it.name == name && it.group != CONTROL_PLANE);
        api.retry(async |client| {
            for NodeInfo { name, .. } in list_nodes(client).await?.iter().filter(|node| node.name != first_node.name) {
                if machines.iter().any(|wiped| wiped.name == *name) {
                    registration::await_rejoin(client, name).await?;
                } else if !is_worker(name) {
                    registration::forget(client, name).await?;
                }
            }
            // The snapshot may hold one that has been revoked since. `apply` makes new ones.
            if cluster.cloud().is_some() {
                join_token::publish(client, &Default::default()).await?;
            }
            registration::place(client, &first_node.name, CONTROL_PLANE).await?;
            registration::forget_other_addresses(client, &first_node.name, first_node.identity().address).await
        })?;
        let mut servers = cluster.api_servers()?;
        servers.retain(|address| machines.iter().any(|staying| staying.identity().address == *address));
        let workers = Vec::from_iter(existing.iter().map(|it| it.name.clone()).filter(|name| is_worker(name)));
        bootstrap::send_api_servers(&workers, servers, cluster, progress)?;
        cluster.share_state(Some(&api), Some(&trust.signers))?;
        drop(lock);
        let all = existing.into_iter().map(|machine| machine.name).collect();
        restart::start_machines(&all, spec, cluster, progress)?;
        restart::await_agents(&all, cluster, progress)?;
        Ok(all)
    }
}

/// Of the workers that can be reached, by name.
fn kubelet_versions(cluster: &ClusterHandle) -> Result<Vec<(String, String)>> {
    let workers = cluster.machines()?.into_iter().filter(|machine| machine.group != CONTROL_PLANE).collect();
    let asked = in_parallel(workers, |Machine { name, .. }| {
        let printed =
            String::from_utf8(cluster.infra.connect(&name).ok()?.output(&["kubelet", "--version"]).ok()?).ok()?;
        Some((name, bare_version(&printed).to_owned()))
    });
    Ok(asked.into_iter().flatten().collect())
}

/// The API can be out of reach while etcd is well, as when a load balancer is down.
fn etcd_listens(cluster: &ClusterHandle) -> Result<bool> {
    const PORT_2379: &str = r"^ *[0-9]*: [0-9A-F]*:094B [0-9A-F:]* 0A ";
    let ask = |host: Host| host.output(&["grep", "-qs", PORT_2379, "/proc/net/tcp", "/proc/net/tcp6"]);
    Ok(in_parallel(cluster.control_plane()?, ask).iter().any(Result::is_ok))
}
