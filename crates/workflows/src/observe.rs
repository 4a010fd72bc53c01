//! Reads all that a plan depends on, and has the planner decide.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kubeplumb_cluster::health::{self, Parts};
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_cluster::registration::Token;
use kubeplumb_cluster::{NodeInfo, Overtaken, Proof, Report, access, join_token};
use kubeplumb_infra::{CloudAccount, Layout};
use kubeplumb_plan::cloud::joining_trust;
use kubeplumb_plan::{Action, Cloud, Desired, ENDPOINT, MachineChange, Machines, Observed, Plan, Snapshot};
use kubeplumb_protocol::Verdict;
use kubeplumb_protocol::random_hex;
use kubeplumb_protocol::rotation::Rotation;
use kubeplumb_spec::{Group, Spec, end_of_life_warning};

use crate::add_ons;
use crate::amendments;
use crate::api::Api;
use crate::cloud::{user_data, workers};
use crate::desired::{self, Private};
use crate::home::Record;
use crate::{ClusterHandle, preflight};

/// A plan, with the way to the cluster that it is for.
pub struct Proposal {
    pub plan: Plan,
    pub(crate) basis: Basis,
}

impl Proposal {
    /// For an operator who has not allowed machines to be deleted.
    pub fn keeping_outdated_machines(self, spec: &Spec) -> Result<Self> {
        if self.plan.replacements.is_empty() {
            return Ok(self);
        }
        let Plan { desired, mut observed, mut warnings, .. } = self.plan;
        observed.cloud.iter_mut().for_each(|cloud| cloud.keeps_outdated = true);
        let mut plan = decide(spec, desired, observed)?;
        warnings.retain(|warning| !plan.warnings.contains(warning));
        plan.warnings.extend(warnings);
        Ok(Self { plan, basis: self.basis })
    }
}

pub(crate) enum Basis {
    New(Record),
    Running(Arc<Api>),
}

/// How a plan learns of hand edits.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Evidence {
    /// What the agents last said, which takes no write.
    Reports,
    Challenge,
}

pub fn propose(spec: &Spec, cluster: &ClusterHandle) -> Result<Proposal> {
    propose_replacing(spec, cluster)?.keeping_outdated_machines(spec)
}

/// Only `apply` replaces a cloud's outdated machines.
pub fn propose_replacing(spec: &Spec, cluster: &ClusterHandle) -> Result<Proposal> {
    propose_with(spec, cluster, Evidence::Challenge, None)
}

/// The spec at that stage of a rotation, or at its end.
pub(crate) fn propose_stage(spec: &Spec, cluster: &ClusterHandle, stage: Option<Rotation>) -> Result<Proposal> {
    propose_with(spec, cluster, Evidence::Challenge, Some(stage))?.keeping_outdated_machines(spec)
}

/// Writes nothing to the cluster or its machines. It warns of hosts that `apply` would refuse.
pub fn preview(spec: &Spec, cluster: &ClusterHandle) -> Result<Plan> {
    let mut plan = propose_with(spec, cluster, Evidence::Reports, None)?.plan;
    if plan.to_join().next().is_some() && !plan.desired.lacks_secrets && plan.observed.machines.is_some() {
        let refusal = cluster.infra.check_new(plan.desired.version(), &plan.names_to_join()).err();
        plan.warnings.extend(refusal.map(|refusal| format!("{refusal:#}")));
    }
    Ok(plan)
}

/// What the spec does to the machines, as far as can be told without the API.
pub fn machine_changes(spec: &Spec, cluster: &ClusterHandle) -> Result<Vec<MachineChange>> {
    Ok(kubeplumb_plan::machines::plan(spec, machines(cluster, &[])?.as_ref(), &[]))
}

/// Without a `stage`, it keeps the signed one.
fn propose_with(
    spec: &Spec,
    cluster: &ClusterHandle,
    evidence: Evidence,
    stage: Option<Option<Rotation>>,
) -> Result<Proposal> {
    let is_remote = cluster.is_remote()?;
    // Another operator may have finished what this home saw begun.
    if cluster.home.record()?.is_some_and(|record| !record.initialized) {
        cluster.follow_machines()?;
    }
    let record = cluster.home.record()?;
    let refresh = || cluster.infra.account().filter(|_| !is_remote).map_or(Ok(()), CloudAccount::refresh);
    if !is_remote && !record.as_ref().is_some_and(|record| record.initialized) {
        ensure!(
            record.as_ref().is_none_or(|it| !it.adopted),
            "an adoption was cut short; run `kubeplumb apply --adopt` again"
        );
        if record.is_none() {
            kubeplumb_plan::cloud::check_new(spec)?;
        }
        return refresh().and_then(|()| new_cluster(spec, cluster, record, false));
    }
    let (api, snapshot) = cluster.open()?;
    if cluster.home.record()?.is_some_and(|record| !record.salt.is_empty()) {
        refresh()?;
    }
    let signed = kubeplumb_plan::rotation::present(&snapshot);
    let desired = desired::at_stage(stage.as_ref().unwrap_or(&signed).as_ref(), spec, cluster, &api, &snapshot)?;
    let mut machines = machines(cluster, &snapshot.nodes)?;
    let may_ask = !is_remote && !desired.lacks_secrets;
    if let Some((machines, account)) = machines.as_mut().zip(cluster.cloud().filter(|_| may_ask)) {
        account.driver()?.check()?;
        machines.outdated = account.driver()?.inspect()?;
        machines.outdated.retain(|machine| machine.differences().next().is_some());
        machines.once_joined = workers::once_joined(&machines.outdated, &snapshot.nodes, cluster);
    }
    let mut leaving = kubeplumb_plan::machines::plan(spec, machines.as_ref(), &snapshot.nodes);
    leaving.retain(|machine| machine.action == Action::Delete);
    if let Some(machines) = machines.as_mut().filter(|_| !desired.lacks_secrets) {
        let is_silent = |name: &String| cluster.infra.connect(name).and_then(|host| host.output(&["true"])).is_err();
        let control_plane = leaving.iter().filter(|it| it.group == CONTROL_PLANE).map(|it| it.name.clone());
        machines.unreachable = control_plane.filter(is_silent).collect();
    }
    let mut observed = Observed { machines, ..running(cluster, &api, &desired, &snapshot, &leaving, evidence)? };
    observed.owes_state = cluster.owes_state(&snapshot)?;
    observed.add_on_edits = add_ons::survey::edits(&api, Some(spec), &desired, &observed.snapshot)?;
    if observed.owes_state && snapshot.history.state().is_none() && cluster.home.has_signing_key() {
        observed.missing_objects.push("ConfigMap kubeplumb/state".into());
    }
    if let Some(account) = cluster.cloud().filter(|_| may_ask) {
        let join_token::Held { tokens: mut present, aged, previous } = api.call(join_token::read)?;
        let mut cautions = account.driver()?.cautions()?;
        cautions.extend(aged.iter().map(|group| format!("the join token of {group} is old, and is replaced")));
        let has_aged = !aged.is_empty() || !previous.is_empty();
        present.retain(|group, _| !aged.contains(group));
        let token = |it: &Group| Ok((it.name.clone(), present.remove(&it.name).map_or_else(Token::random, Ok)?));
        let tokens = spec.groups[1..].iter().map(token).collect::<Result<_>>()?;
        let trust = joining_trust(&desired, &observed.snapshot);
        account.let_in(&trust.signers)?;
        let wanted = user_data::infra_spec(spec, &cluster.home, account, &desired.fixed[ENDPOINT], trust, &tokens)?;
        let (has_spare_token, differences) = (has_aged || !present.is_empty(), account.differences(&wanted)?);
        observed.cloud = Some(Cloud { tokens, has_spare_token, differences, cautions, keeps_outdated: false });
    }

    let mut plan = decide(spec, desired, observed)?;
    if may_ask {
        plan.warnings.extend(preflight::check_upgrades(&plan, spec, &*cluster.infra)?);
    } else if cluster.cloud().is_some() {
        let cause = cluster.doubt().unwrap_or("that takes an `apply` from the home that made the cluster");
        plan.warnings.push(format!("the cloud's machines and groups are neither compared nor changed: {cause}"));
    }
    Ok(Proposal { plan, basis: Basis::Running(api.into()) })
}

fn decide(spec: &Spec, desired: Desired, observed: Observed) -> Result<Plan> {
    let mut plan = kubeplumb_plan::plan(Some(spec), desired, observed)?;
    plan.warnings.extend(end_of_life_warning(spec.kubernetes.minor, Timestamp::now().to_zoned(TimeZone::UTC).date()));
    Ok(plan)
}

pub(crate) fn new_cluster(
    spec: &Spec,
    cluster: &ClusterHandle,
    begun: Option<Record>,
    is_adopted: bool,
) -> Result<Proposal> {
    // An adopted cluster gets no default that it does not have already.
    let has_key = !is_adopted || spec.encrypt_secrets.is_some();
    let encryption = if has_key { desired::encryption_stage(spec, &[]).encryption } else { Default::default() };
    let spec = &desired::with_encryption(spec, &encryption);
    let spec = &if is_adopted {
        Spec { backups: Some(spec.backups.clone().flatten()), ..spec.clone() }
    } else {
        crate::safeguards::for_new_cluster(spec)
    };
    let found = &cluster.cloud_facts()?;
    let (mut desired, record) = match begun {
        Some(record) => (desired::keeping(spec, &record.fixed, Private { salt: &record.salt, found })?, record),
        None => {
            let (salt, version) = (random_hex(32)?, cluster.cache.resolve_version(spec)?);
            let endpoint = Layout::of(spec, &version)
                .endpoint
                .map_or_else(|| cluster.infra.default_endpoint(&version, is_adopted), Ok)?;
            let desired = desired::render(spec, &version, &endpoint, Private { salt: &salt, found })?;
            let record = Record { id: random_hex(16)?, salt, fixed: desired.fixed.clone(), ..Record::default() };
            (desired, record)
        }
    };
    desired.add_ons.extend(add_ons::render(spec, desired.version(), &record.salt, None)?);
    let mut observed = Observed { is_new: true, machines: machines(cluster, &[])?, ..Observed::default() };
    if let Some(account) = cluster.cloud() {
        account.driver()?.check()?;
        let tokens = spec.groups[1..].iter().map(|it| (it.name.clone(), join_token::first(&record.salt, &it.name)));
        observed.cloud =
            Some(Cloud { tokens: tokens.collect(), cautions: account.driver()?.cautions()?, ..Cloud::default() });
    }
    Ok(Proposal { plan: decide(spec, desired, observed)?, basis: Basis::New(record) })
}

fn machines(cluster: &ClusterHandle, nodes: &[NodeInfo]) -> Result<Option<Machines>> {
    if cluster.is_remote()? {
        return Ok(None);
    }
    let mut machines = Machines::default();
    if let Some(account) = cluster.cloud() {
        (machines.in_cloud, machines.in_etcd) =
            (Some(account.status()?), account.control_plane()?.into_keys().collect());
    } else {
        let down: Vec<&str> = nodes.iter().filter(|node| node.is_down()).map(|node| &*node.name).collect();
        machines.listed = cluster.infra.listed(&down)?;
    }
    Ok(Some(Machines { present: cluster.machines()?, ..machines }))
}

/// All that the API and the agents can tell.
pub(crate) fn running(
    cluster: &ClusterHandle,
    api: &Api,
    desired: &Desired,
    earlier: &Snapshot,
    leaving: &[MachineChange],
    evidence: Evidence,
) -> Result<Observed> {
    let look = async |client: &kube::Client| {
        let faults = health::faults(client, Parts::of(&desired.fixed), &earlier.nodes);
        tokio::try_join!(access::missing(client), faults, etcd_images(client, &earlier.nodes))
    };
    let (proofs, looked) = std::thread::scope(|scope| {
        let looking = scope.spawn(|| api.call(look));
        let staying = earlier.nodes.iter().filter(|node| leaving.iter().all(|it| it.name != node.name));
        let proofs = match evidence {
            Evidence::Challenge => api.challenge(staying),
            Evidence::Reports => Ok(staying.filter_map(as_reported).collect()),
        };
        (proofs, looking.join().expect("reading does not panic"))
    });
    let (proofs, (missing_objects, faults, etcd_images)) = (proofs?, looked?);
    // An agent brings its report up to date before it answers.
    let snapshot = api.snapshot()?;
    ensure!(snapshot.history.state() == earlier.history.state(), Overtaken);
    let compared =
        api.call(async |client| amendments::compare(client, &desired.amendments, &snapshot.history).await)?;
    // Its ConfigMap may be right, and newer than its pods.
    let mut seen = proofs.values().flat_map(|proof| &proof.observations);
    let is_stale = seen.any(|(name, it)| name.starts_with("network.kubeProxy.") && it.verdict == Verdict::Differs);
    let unamended = compared
        .iter()
        .filter(|it| it.is_due() || is_stale && it.part == amendments::Part::KubeProxy)
        .map(|it| (it.part.name(), it.is_edited))
        .collect();
    let recorded = cluster.home.record()?.map(|record| record.fixed);
    Ok(Observed { snapshot, proofs, faults, missing_objects, unamended, etcd_images, recorded, ..Observed::default() })
}

fn as_reported(node: &NodeInfo) -> Option<(String, Proof)> {
    let Report { bundle, held, drift, .. } = node.report.clone().filter(|_| !node.is_down())?;
    Some((node.name.clone(), Proof { bundle, held, drift, ..Proof::default() }))
}

/// By node. A deleted Node's pod stays in the API for a while.
pub(crate) async fn etcd_images(client: &kube::Client, nodes: &[NodeInfo]) -> Result<BTreeMap<String, String>> {
    let members = ListParams::default().labels("component=etcd,tier=control-plane");
    let pods = kube::Api::<Pod>::namespaced(client.clone(), "kube-system").list(&members).await?;
    let specs = pods.into_iter().filter_map(|pod| pod.spec);
    let images = specs.filter_map(|spec| spec.node_name.zip(spec.containers.into_iter().next()?.image));
    Ok(images.filter(|(name, _)| nodes.iter().any(|node| node.name == *name)).collect())
}
