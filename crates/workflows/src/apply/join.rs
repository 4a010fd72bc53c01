//! Takes new machines from nothing to nodes.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::ServiceAccount;
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_cluster::registration::{self, Reservation, Token};
use kubeplumb_cluster::{NodeInfo, Release, RolloutStrategy, Trust, store};
use kubeplumb_infra::{Layout, Machine};
use kubeplumb_node::bootstrap::{BootstrapData, Role, shared_paths};
use kubeplumb_node::state::Identity;
use kubeplumb_protocol::paths::{ADMIN_KUBECONFIG, PKI, PROGRAM};
use kubeplumb_protocol::{Bundle, SecretValue};
use kubeplumb_render::Rendered;
use kubeplumb_spec::{Provider, Spec};

use super::{in_parallel, stage};
use crate::api::{Api, Snapshot, retry};
use crate::desired::ENDPOINT;
use crate::on_node::{Enrolment, JOINED};
use crate::plan::{MachineChange, Plan};
use crate::{Event, Progress, Site, cloud, site::remote, version};

/// What every machine of one run joins under.
pub struct Terms<'a> {
    pub trust: &'a Trust,
    pub strategy: RolloutStrategy,
    pub layout: &'a Layout,
}

/// Returns whether every machine could be added now.
pub fn all(plan: &Plan, spec: &Spec, site: &Site, api: &Api, progress: Progress) -> Result<bool> {
    let Snapshot { members, history } = retry(super::wait::STARTUP, || api.snapshot())?;
    let release = plan.last_release();
    ensure!(history.trust.sequence == release, "release {} has superseded this one", history.trust.sequence);
    if plan.to_join().next().is_none() {
        return Ok(true);
    }
    let healthy_control_plane = healthy_control_plane(site, members.iter())?;
    let ca_base64 = BASE64_STANDARD.encode(site.read_file(healthy_control_plane, &format!("{PKI}/ca.crt"))?);

    // No kubelet may be newer than an API server.
    let api_servers =
        || members.iter().filter(|it| it.is_control_plane() && plan.keeps(&it.name)).flat_map(|it| &it.report);
    let last_good = history.release(history.rollout.last_good).filter(|good| good.sequence != release);
    let starting_point = |group: &str| {
        let newest = &plan.desired.groups[group];
        // etcd may have moved on with the control plane, and would refuse an older member.
        let is_shared = api_servers().all(|it| it.bundle == newest.bundle.reference().name());
        let is_outgrown = |good: &Release| {
            let mut workers = members.iter().filter(|it| !it.is_control_plane()).flat_map(|it| &it.report);
            is_shared || workers.any(|it| version::is_newer(&it.kubernetes, good.kubernetes()))
        };
        let good = last_good.filter(|good| group != CONTROL_PLANE || !is_outgrown(good));
        match good.and_then(|good| Some((good, good.groups.get(group)?))) {
            Some((good, reference)) => {
                let bundle = history.bundle(reference)?;
                let secrets = api.retry(async |client| store::secrets(client, &bundle).await)?;
                anyhow::Ok((good.sequence, Rendered { bundle, secrets }))
            }
            None => Ok((release, newest.clone())),
        }
    };
    let (mut starting_points, mut machines) = (BTreeMap::new(), Vec::new());
    for planned @ MachineChange { name, group, .. } in plan.to_join() {
        if !starting_points.contains_key(group) {
            starting_points.insert(group, starting_point(group)?);
        }
        let version = starting_points[group].1.bundle.version().unwrap_or_default();
        if api_servers().any(|server| version::is_newer(version, &server.kubernetes)) {
            progress(Event::Step(&format!("warning: {name} is not added until the control plane runs {version}")));
        } else {
            machines.push(planned);
        }
    }
    let Some(first) = machines.first() else { return Ok(false) };
    let is_whole = machines.len() == plan.to_join().count();
    let version = starting_points[&first.group].1.bundle.version().unwrap_or(plan.desired.version());
    site.provider().prepare(spec, version, &|step| progress(Event::Step(step)))?;
    let machines = create(machines.into_iter(), site)?;
    site.share_state(Some(api), None)?;
    let layout = Layout::of(spec, version);
    api.retry(async |client| store::amend_kubelet_configuration(client, &Layout::kubelet_fields(spec)).await)?;
    let terms = Terms { trust: &history.trust, strategy: plan.desired.strategy, layout: &layout };
    let join = |machine: &Machine| {
        start(machine, spec, site, progress)?;
        let (release, rendered) = starting_points[&machine.group].clone();
        if !reserve(machine, &rendered, site, api)? {
            stage::install_on_bare(site, &machine.name, spec, rendered.bundle.version().unwrap_or(version), progress)?;
        }
        let mut files = BTreeMap::new();
        if machine.group == CONTROL_PLANE {
            api.retry(async |client| store::put_kubeadm_configuration(client, &rendered.bundle).await)?;
            files = shared_files(site, healthy_control_plane, &rendered.bundle)?;
        }
        // A kubelet that must wait for its certificate backs off, and is Ready later than one that starts later.
        let _ = retry(Duration::from_secs(15), || api.call(controllers_run));
        let (endpoint, ca_base64) = (plan.desired.fixed[ENDPOINT].clone(), ca_base64.clone());
        // One each, since preparing many hosts can outlast a token.
        let token = api.retry(Token::issue)?;
        let role = Role::Join { endpoint, ca_base64, user: serde_json::json!({"token": token.reveal()}), files };
        let joined = bootstrap(machine, site, (release, &rendered), &terms, role, progress);
        joined.and(api.retry(async |client| token.revoke(client).await))
    };
    // etcd takes one new member at a time.
    let (control_plane, workers): (Vec<_>, Vec<_>) = machines.iter().partition(|m| m.group == CONTROL_PLANE);
    control_plane.into_iter().try_for_each(join).and_then(|()| in_parallel(workers, join)).map(|()| is_whole)
}

/// The controller manager makes this as soon as its controllers have started. No pod can be made before.
async fn controllers_run(client: &kube::Client) -> Result<()> {
    kube::Api::<ServiceAccount>::namespaced(client.clone(), "default").get("default").await?;
    Ok(())
}

pub fn shared_files(site: &Site, node: &str, bundle: &Bundle) -> Result<BTreeMap<String, SecretValue>> {
    shared_paths(bundle).into_iter().map(|path| Ok((path.clone(), SecretValue(site.read_file(node, &path)?)))).collect()
}

/// A control-plane node that has joined, and on which commands can be run.
pub fn healthy_control_plane<'a>(site: &Site, members: impl Iterator<Item = &'a NodeInfo>) -> Result<&'a str> {
    let mut candidates: Vec<_> =
        members.filter(|member| member.is_control_plane() && member.report.is_some()).collect();
    candidates.sort_by_key(|member| member.is_down());
    let mut failure = anyhow!("no control-plane node has joined");
    for member in candidates {
        match site.output(&member.name, &["test", "-e", ADMIN_KUBECONFIG]) {
            Ok(_) => return Ok(&member.name),
            Err(error) => failure = error.context("no control-plane node can be reached"),
        }
    }
    Err(failure)
}

pub fn create<'a>(planned: impl Iterator<Item = &'a MachineChange>, site: &Site) -> Result<Vec<Machine>> {
    let begun = site.machines()?;
    let machine = |planned: &MachineChange| match begun.iter().find(|machine| machine.name == planned.name) {
        Some(machine) => Ok(machine.clone()),
        None => site.provider().create(&planned.name, &planned.group),
    };
    planned.map(machine).collect()
}

pub fn start(machine: &Machine, spec: &Spec, site: &Site, progress: Progress) -> Result<()> {
    let name = &machine.name;
    site.provider().start(name, &|doing| progress(Event::Node { name, doing })).context(name.clone())?;
    if !matches!(spec.provider, Provider::Local { .. })
        && let Some(warning) = version::containerd_warning(spec, site, name)?
    {
        progress(Event::Step(&format!("warning: {warning}")));
    }
    load_images(site, spec, name)
}

pub fn load_images(site: &Site, spec: &Spec, name: &str) -> Result<()> {
    spec.image_archives.iter().try_for_each(|archive| site.provider().load_images(name, &archive.value))
}

/// Returns whether the machine is a node. If not, it is bare afterwards.
pub fn settle(site: &Site, name: &str) -> Result<bool> {
    Ok(site.output(name, &[PROGRAM, "node", "settle"])?.trim_ascii() == JOINED.as_bytes())
}

/// Returns whether the machine is a node already.
pub fn reserve(machine: &Machine, rendered: &Rendered, site: &Site, api: &Api) -> Result<bool> {
    let has_joined = settle(site, &machine.name)?;
    let provider_id = cloud::provider_id(site, &machine.name, &rendered.bundle)?;
    api.retry(async |client| {
        let pod_cidr = machine.pod_cidr.map(|range| range.to_string());
        let reservation = Reservation { pod_cidr, provider_id: provider_id.clone(), claimant: None };
        // kubeadm does not join under the name of a Node that an unfinished run left Ready.
        if !has_joined {
            registration::clear_name(client, &machine.name, &reservation).await?;
        }
        registration::reserve(client, &machine.name, reservation, &rendered.bundle).await?;
        registration::place(client, &machine.name, &machine.group).await.map(|()| has_joined)
    })
}

pub fn bootstrap(
    machine: &Machine,
    site: &Site,
    bundle: (u64, &Rendered),
    terms: &Terms,
    role: Role,
    progress: Progress,
) -> Result<()> {
    send_bootstrap_data(machine, site, bundle, terms, Some(role), progress)?;
    progress(Event::Node { name: &machine.name, doing: "joined" });
    Ok(())
}

/// The part of `bootstrap` that needs no control plane.
pub fn write_ahead(
    machine: &Machine,
    site: &Site,
    bundle: (u64, &Rendered),
    terms: &Terms,
    progress: Progress,
) -> Result<()> {
    send_bootstrap_data(machine, site, bundle, terms, None, progress)
}

fn send_bootstrap_data(
    machine: &Machine,
    site: &Site,
    (release, rendered): (u64, &Rendered),
    &Terms { trust, strategy, layout }: &Terms,
    role: Option<Role>,
    progress: Progress,
) -> Result<()> {
    let name = &machine.name;
    let data = BootstrapData {
        identity: Identity {
            name: name.clone(),
            group: machine.group.clone(),
            address: machine.address.into(),
            provider_id: cloud::provider_id(site, name, &rendered.bundle)?,
        },
        release,
        bundle: rendered.bundle.clone(),
        secrets: rendered.secrets.clone(),
        timeout_seconds: strategy.timeout_seconds,
        ignored_preflight_errors: layout.ignored_preflight_errors.clone(),
        role,
    };
    let mut child = site.piped(name, &[PROGRAM, "node", "bootstrap"])?.stdin(Stdio::piped()).spawn()?;
    let enrolment = serde_json::to_vec(&Enrolment { data, trust: trust.clone() })?;
    let sent = child.stdin.take().context("no pipe")?.write_all(&enrolment);
    for line in BufReader::new(child.stdout.take().context("no pipe")?).lines() {
        progress(Event::Node { name, doing: &line? });
    }
    remote::succeeded(name, child.wait_with_output()?)?;
    Ok(sent?)
}
