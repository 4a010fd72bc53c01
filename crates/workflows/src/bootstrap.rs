//! Takes one machine from nothing to a node. A new cluster, a join and a restore all go this way.

use std::collections::BTreeMap;
use std::collections::BTreeSet;
use std::net::IpAddr;

use anyhow::{Result, ensure};
use kubeplumb_cluster::registration::{self, Reservation};
use kubeplumb_infra::{Architecture, Artifact, Cache, Host, Infra, Layout, Machine, Streams};
use kubeplumb_plan::MachineChange;
use kubeplumb_protocol::cloud::Platform;
use kubeplumb_protocol::request::SetApiServers;
use kubeplumb_protocol::request::{BootstrapData, Identify, Role, Settle, Settled, Staged, Store, shared_paths};
use kubeplumb_protocol::rotation::BRIDGE;
use kubeplumb_protocol::{Bundle, SecretValue, Trust, bare_version};
use kubeplumb_render::Rendered;
use kubeplumb_spec::{Provider, Spec};

use crate::api::Api;
use crate::preflight::containerd_warning;
use crate::progress::on_reachable;
use crate::{ClusterHandle, Event, Progress};

/// What every machine of one run joins under.
pub struct Bootstrap<'a> {
    pub cluster: &'a ClusterHandle,
    pub spec: &'a Spec,
    pub trust: &'a Trust,
    pub progress: Progress<'a>,
}

impl Bootstrap<'_> {
    /// Returns whether the machine is a node, and the programs that it lacked for that version, now staged.
    pub fn stage(&self, host: &Host, version: &str, even_on_a_node: bool) -> Result<(bool, Staged)> {
        let Settled { has_joined, lacks } = host.call(&Settle { kubernetes: version.into() })?;
        if lacks.is_empty() || has_joined && !even_on_a_node {
            return Ok((has_joined, Staged::new()));
        }
        Ok((has_joined, stage_programs(&self.cluster.cache, host, (self.spec, version), &lacks, self.progress)?))
    }

    /// Without a role, it does only the part that needs no control plane.
    pub fn run(
        &self,
        machine: &Machine,
        (release, rendered): (u64, &Rendered),
        programs: Staged,
        role: Option<Role>,
    ) -> Result<()> {
        let (name, Rendered { bundle, secrets }) = (&machine.name, rendered.clone());
        let host = self.cluster.infra.connect(name)?;
        crate::runtime::bring(&host, &bundle, self.spec, &self.cluster.cache, self.progress)?;
        let mut api_servers = self.cluster.api_servers()?;
        if matches!(role, Some(Role::Init { .. })) {
            // A host that is being replaced may still serve the data from before a restore.
            api_servers.retain(|address| *address == machine.identity().address);
        }
        let data = BootstrapData {
            identity: machine.identity(),
            trust: self.trust.clone(),
            release,
            ignored_preflight_errors: Layout::of(self.spec, bundle.version().unwrap_or_default())
                .ignored_preflight_errors,
            bundle,
            secrets,
            programs,
            timeout_seconds: self.spec.rollout.timeout.as_secs(),
            api_servers,
            role,
        };
        let say = |doing: &str| (self.progress)(Event::Node { name, doing });
        host.call_with(&data, Streams { progress: Some(&say), ..Streams::default() })?;
        data.role.iter().for_each(|_| say("joined"));
        Ok(())
    }
}

/// On a node, nothing runs them until a signed release names their digests.
pub fn stage_programs(
    cache: &Cache,
    host: &Host,
    (spec, version): (&Spec, &str),
    names: &[impl AsRef<str>],
    progress: Progress,
) -> Result<Staged> {
    let architecture = host.architecture()?;
    let (folder, images) = cache.programs(spec, version, architecture, &|step| progress(Event::Step(step)))?;
    images.iter().try_for_each(|archive| host.load_images(archive))?;
    let files = names.iter().map(|name| Artifact::at(folder.join(name.as_ref()))).collect::<Result<Vec<_>>>()?;
    host.upload(Store::Staged, &files, &|| progress(Event::Node { name: &host.name, doing: "receiving programs" }))?;
    let digests = files.into_iter().map(|file| file.digest);
    let staged: Staged = names.iter().map(|name| name.as_ref().into()).zip(digests).collect();
    // The cache has asked those that run on this machine.
    if let Some(kubelet) = staged.get("kubelet").filter(|_| architecture != Architecture::OWN) {
        let printed = String::from_utf8(host.output(&[&Store::Staged.path(kubelet), "--version"])?)?;
        let found = bare_version(&printed);
        ensure!(found == version, "the kubelet in {} is version {found}, not {version}", folder.display());
    }
    Ok(staged)
}

/// A machine that an earlier run began is taken up.
pub fn create<'a>(planned: impl Iterator<Item = &'a MachineChange>, cluster: &ClusterHandle) -> Result<Vec<Machine>> {
    let begun = cluster.machines()?;
    let machine = |planned: &MachineChange| match begun.iter().find(|machine| machine.name == planned.name) {
        Some(machine) => Ok(machine.clone()),
        None => cluster.infra.create(&planned.name, &planned.group),
    };
    planned.map(machine).collect()
}

pub fn start(name: &str, spec: &Spec, infra: &dyn Infra, progress: Progress) -> Result<Host> {
    infra.start(name, &|doing| progress(Event::Node { name, doing }))?;
    let host = infra.connect(name)?;
    if !matches!(spec.provider, Provider::Local { .. })
        && let Some(machine) = infra.machines()?.iter().find(|machine| machine.name == name)
        && let Some(warning) = containerd_warning(spec, &host, &machine.group)?
    {
        progress(Event::Step(&format!("warning: {warning}")));
    }
    load_images(&host, spec).map(|()| host)
}

pub fn load_images(host: &Host, spec: &Spec) -> Result<()> {
    spec.image_archives.iter().try_for_each(|archive| host.load_images(&archive.value))
}

pub fn shared_files(host: &Host, bundle: &Bundle) -> Result<BTreeMap<String, SecretValue>> {
    let bridge = host.output(&["test", "-e", BRIDGE]).is_ok().then(|| BRIDGE.to_owned());
    shared_paths(bundle)
        .into_iter()
        .chain(bridge)
        .map(|path| Ok((path.clone(), SecretValue(host.read_file(&path)?))))
        .collect()
}

/// Makes the machine's Node, in its group and with its range of pod addresses.
pub fn reserve(machine: &Machine, host: &Host, bundle: &Bundle, has_joined: bool, api: &Api) -> Result<()> {
    let identify =
        |platform: &Platform| host.call(&Identify { platform: platform.clone(), name: machine.name.clone() });
    let provider_id = bundle.platform().map(identify).transpose()?;
    api.retry(async |client| {
        let pod_cidr = machine.pod_cidr.clone();
        let reservation = Reservation { pod_cidr, provider_id: provider_id.clone(), claimant: None };
        // kubeadm does not join under the name of a Node that an unfinished run left Ready.
        if !has_joined {
            registration::clear_name(client, &machine.name, &reservation).await?;
        }
        registration::reserve(client, &machine.name, reservation, bundle).await?;
        registration::place(client, &machine.name, &machine.group).await
    })
}

pub fn send_api_servers(
    names: &[String],
    servers: BTreeSet<IpAddr>,
    cluster: &ClusterHandle,
    progress: Progress,
) -> Result<()> {
    let request = SetApiServers(servers);
    on_reachable(names.iter().filter(|_| !request.0.is_empty()), progress, |name| {
        cluster.infra.connect(name)?.call(&request)
    })
}
