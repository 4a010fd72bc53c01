//! Renders a spec for the planner, with the files, secrets and facts that it names.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use kubeplumb_clouds::Found;
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_cluster::{NodeInfo, store};
use kubeplumb_infra::{Layout, NO_ENDPOINT_YET};
use kubeplumb_plan::encryption::{Stage, next_stage};
use kubeplumb_plan::version::newest_running;
use kubeplumb_plan::{Desired, ENDPOINT, InvalidSpec, PROVIDER, Snapshot, VERSION, diagnosis};
use kubeplumb_protocol::Amendments;
use kubeplumb_protocol::encryption::{self, Encryption};
use kubeplumb_protocol::image_archive::archive_images;
use kubeplumb_protocol::rotation::{Rotation, SIGNING_CERTIFICATE, SIGNING_FLAG};
use kubeplumb_protocol::{Budget, Component, Gates, RolloutStrategy, file_digest};
use kubeplumb_render::{CloudFacts, Facts, Rendered};
use kubeplumb_spec::Network;
use kubeplumb_spec::{FileSource, KUBELET_CA_FLAG, MaxUnavailable, Plugin, Provider, SERVING_CERTIFICATES, Spec};
use kubeplumb_syntax::{Diagnostic, Location};

use crate::ClusterHandle;
use crate::api::Api;
use crate::cloud_config::Config;
use crate::{add_ons, network_policy, safeguards};

/// What bundles are made from, beside the spec and what is fixed.
#[derive(Clone, Copy)]
pub(crate) struct Private<'a> {
    pub salt: &'a str,
    pub found: &'a Found,
}

pub(crate) fn render(spec: &Spec, version: &str, endpoint: &str, Private { salt, found }: Private) -> Result<Desired> {
    let mut images = BTreeMap::new();
    for archive in &spec.image_archives {
        let names = archive_images(&archive.value).map_err(|error| {
            let help = "name an archive as `docker save` or `ctr images export` writes it";
            InvalidSpec(vec![Diagnostic::error("image-archive", archive.at.clone(), format!("{error:#}"), help)])
        })?;
        let digest = file_digest(&archive.value)?;
        images.extend(names.into_iter().map(|name| (name, digest.clone())));
    }
    let (config, of_cloud) = (Config::new(spec, found)?, |secret: &str| kubeplumb_clouds::add_ons(spec, found, secret));
    let awaits_cloud = config.as_ref().is_some_and(|config| config.is_open);
    let cloud = config.map(|config| cloud_facts(spec, found, config.text, config.keys, &of_cloud));
    let offline = offline_facts(spec, version, endpoint);
    let facts = Facts {
        images,
        cloud,
        salt,
        read_secret: if salt.is_empty() { offline.read_secret } else { &FileSource::read },
        ..offline
    };
    let max_unavailable = match spec.rollout.max_unavailable {
        MaxUnavailable::Count(count) => Budget::Count(count),
        MaxUnavailable::Percent(percent) => Budget::Percent(percent),
    };
    let groups = kubeplumb_render::render(spec, &facts).map_err(InvalidSpec)?;
    let mut add_ons = network_policy::add_on(spec, endpoint, salt)?;
    add_ons.extend(add_ons::cloud::of(&groups[CONTROL_PLANE], salt)?);
    Ok(Desired {
        groups,
        add_ons,
        fixed: fixed(spec, version, endpoint),
        strategy: RolloutStrategy { max_unavailable, timeout_seconds: spec.rollout.timeout.as_secs() },
        gates: Gates {
            soak_seconds: spec.rollout.soak.as_secs(),
            workloads: spec.rollout.workloads.clone(),
            urls: spec.rollout.urls.clone(),
        },
        signers: spec.signers.as_ref().map(|keys| keys.iter().map(|key| key.parse()).collect()).transpose()?,
        amendments: Amendments {
            kube_proxy: spec.network.kube_proxy_fields.clone(),
            dns_replicas: spec.network.dns_replicas,
            dns_upstreams: spec.network.dns_upstreams.clone(),
            dns_zones: spec.network.dns_zones.clone(),
        },
        awaits_cloud,
        lacks_secrets: salt.is_empty(),
        ..Desired::default()
    })
}

/// For a cluster that runs: it keeps its salt, and all that was fixed when it was made.
pub(crate) fn for_cluster(spec: &Spec, cluster: &ClusterHandle, api: &Api, snapshot: &Snapshot) -> Result<Desired> {
    at_stage(kubeplumb_plan::rotation::present(snapshot).as_ref(), spec, cluster, api, snapshot)
}

/// The same, at another stage of a rotation than the signed one.
pub(crate) fn at_stage(
    rotation: Option<&Rotation>,
    spec: &Spec,
    cluster: &ClusterHandle,
    api: &Api,
    snapshot: &Snapshot,
) -> Result<Desired> {
    let (fixed, salt, found) = match cluster.home.record()? {
        Some(record) if cluster.has_kubeconfig() && matches!(api.call(store::salt), Ok(None)) => {
            (record.fixed, String::new(), Found::default())
        }
        Some(record) => (record.fixed, record.salt, cluster.cloud_facts()?),
        None => {
            let newest = snapshot.history.newest();
            let newest = newest.context("the cluster has no genuine release; apply with access to its machines")?;
            let salt = api.call(store::salt)?;
            let found = if salt.is_some() && spec.provider.cloud().is_some() {
                Found(api.call(store::cloud_facts)?)
            } else {
                Found::default()
            };
            (newest.fixed.clone(), salt.unwrap_or_default(), found)
        }
    };
    let found = if salt.is_empty() { crate::cloud_config::as_published(spec, &snapshot.history) } else { found };
    let spec = &safeguards::as_running(spec, snapshot);
    let published = snapshot.history.newest().map(|release| release.kubernetes());
    let known = newest_running(&snapshot.nodes).into_iter().chain(published);
    let (version, sooner) = (cluster.version(spec, known)?, until_kubelets_serve(spec, snapshot));
    let control_plane = snapshot.nodes.iter().filter(|node| node.is_control_plane()).flat_map(|node| &node.report);
    let stage = encryption_stage(spec, &Vec::from_iter(control_plane.map(|report| report.encryption.clone())));
    let staged = with_rotation(with_encryption(sooner.as_ref().unwrap_or(spec), &stage.encryption), rotation);
    let mut desired = at_version(&staged, &version, fixed, Private { salt: &salt, found: &found })?.at_stage(rotation);
    desired.later.extend(
        sooner.map(|_| "once every kubelet has its certificate, a second release has the API server verify them"),
    );
    desired.later.extend(
        (!stage.is_last).then_some("more releases follow for `encryptSecrets`, and every Secret is written again"),
    );
    let has_strays = snapshot.reports().flat_map(|report| &report.drift).any(|it| it.subject == encryption::SETTING);
    desired.rewrites_secrets = stage.rewrites || has_strays;
    desired.add_ons.extend(add_ons::render(spec, &version, &salt, Some((api, &snapshot.history)))?);
    if desired.lacks_secrets {
        desired.add_ons.extend(add_ons::cloud::as_published(&snapshot.history)?);
    }
    Ok(desired)
}

/// A spec that names a configuration of its own stages that itself.
pub(crate) fn encryption_stage(spec: &Spec, nodes: &[Encryption]) -> Stage {
    match spec.components[&Component::ApiServer].flags.contains_key(encryption::FLAG) {
        true => Stage { is_last: true, ..Stage::default() },
        false => next_stage(spec.encrypt_secrets, nodes),
    }
}

pub(crate) fn with_encryption(spec: &Spec, wanted: &Encryption) -> Spec {
    let mut spec = Spec { encrypt_secrets: wanted.is_complete, ..spec.clone() };
    if let Some(file) = wanted.file.clone().filter(|_| wanted.has_own_key()) {
        let api_server = spec.components.entry(Component::ApiServer).or_default();
        api_server.flags.entry(encryption::FLAG.into()).or_insert(vec![file]);
    }
    spec
}

fn with_rotation(mut spec: Spec, rotation: Option<&Rotation>) -> Spec {
    if rotation.is_some_and(Rotation::has_two_authorities) {
        let manager = spec.components.entry(Component::ControllerManager).or_default();
        manager.flags.insert(SIGNING_FLAG.into(), vec![SIGNING_CERTIFICATE.into()]);
    }
    spec
}

/// Where there is no API to ask: a control-plane node's bundle says which keys and safeguards are in use.
pub(crate) fn like_bundle(
    bundle: &kubeplumb_protocol::Bundle,
    spec: &Spec,
    version: &str,
    present: BTreeMap<String, String>,
    private: Private,
) -> Result<Desired> {
    let staged =
        with_rotation(with_encryption(&safeguards::as_in(spec, bundle), &Encryption::of(bundle)), Rotation::of(bundle));
    Ok(at_version(&staged, version, present, private)?.at_stage(Rotation::of(bundle)))
}

pub(crate) fn at_version(
    spec: &Spec,
    version: &str,
    mut present: BTreeMap<String, String>,
    private: Private,
) -> Result<Desired> {
    present.insert(VERSION.into(), version.into());
    keeping(spec, &present, private)
}

pub(crate) fn keeping(spec: &Spec, present: &BTreeMap<String, String>, private: Private) -> Result<Desired> {
    let runs = present.get(VERSION).context("the cluster's version is not on record")?;
    let asked = spec.kubernetes.to_string();
    let version = if runs.starts_with(&format!("{asked}.")) { runs } else { &asked };
    let endpoint = endpoint(spec, present);
    let usual = usual_values();
    let refusal = |(name, wanted): (&String, &String)| {
        let was = present.get(name).or(usual.get(name)).filter(|was| *was != wanted)?;
        let in_group = name.strip_prefix("controlPlane.").and_then(|name| spec.groups[0].origins.get(name));
        let at = spec.declared.get(name).or(in_group.map(|origin| &origin.at)).or(spec.declared.get(VERSION));
        Some(Diagnostic::error(
            "fixed-at-creation",
            at.cloned().unwrap_or_else(|| Location::line("", 1)),
            format!("{name} cannot change from `{was}` to `{wanted}` once the cluster exists"),
            "put the old value back, or destroy the cluster and apply again",
        ))
    };
    let wanted = BTreeMap::from_iter(usual.clone().into_iter().chain(fixed(spec, version, &endpoint)));
    let refusals: Vec<_> = wanted.iter().filter_map(refusal).collect();
    if refusals.is_empty() { render(spec, version, &endpoint, private) } else { Err(InvalidSpec(refusals).into()) }
}

/// The spec without the flag that would cut the API server off from a kubelet which still signs its own certificate.
fn until_kubelets_serve(spec: &Spec, Snapshot { nodes, history }: &Snapshot) -> Option<Spec> {
    spec.components[&Component::ApiServer].flags.get(KUBELET_CA_FLAG)?;
    let stays = |node: &&NodeInfo| !node.is_down() && spec.groups.iter().any(|group| group.name == node.group);
    let names: BTreeSet<_> = nodes.iter().filter(stays).flat_map(|it| &it.report).map(|it| &it.bundle).collect();
    let bundles: Vec<_> = names.into_iter().filter_map(|name| history.bundle_named(name).ok()).collect();
    let verifies = bundles.iter().any(|it| it.settings.contains_key(&format!("apiServer.flags.{KUBELET_CA_FLAG}")));
    let serve = bundles.iter().all(|it| it.settings.get(SERVING_CERTIFICATES).is_some_and(|it| it.declared == true));
    let mut sooner = (!verifies && !serve).then(|| spec.clone())?;
    sooner.components.get_mut(&Component::ApiServer)?.flags.remove(KUBELET_CA_FLAG);
    Some(sooner)
}

/// Reads no secret and asks no provider.
pub fn render_offline(spec: &Spec, cluster: Option<&ClusterHandle>) -> Result<BTreeMap<String, Rendered>, InvalidSpec> {
    let spec = &with_encryption(spec, &encryption_stage(spec, &[]).encryption);
    let spec = &safeguards::for_new_cluster(spec);
    let asked = spec.kubernetes.to_string();
    let present =
        cluster.and_then(|cluster| cluster.home.record().ok()?).map(|record| record.fixed).unwrap_or_default();
    let version = present.get(VERSION).filter(|runs| runs.starts_with(&format!("{asked}."))).unwrap_or(&asked);
    let found = cluster.and_then(|cluster| cluster.cloud_facts().ok()).unwrap_or_default();
    let add_ons = |secret: &str| kubeplumb_clouds::add_ons(spec, &found, secret);
    let cloud =
        Config::new(spec, &found)?.map(|config| cloud_facts(spec, &found, config.masked, config.keys, &add_ons));
    let facts = Facts { cloud, ..offline_facts(spec, version, &endpoint(spec, &present)) };
    crate::add_ons::check_manifests(spec)?;
    let rendered = kubeplumb_render::render(spec, &facts).map_err(InvalidSpec)?;
    InvalidSpec::unless_empty(diagnosis::of_spec(spec, &rendered)).map(|()| rendered)
}

fn cloud_facts<'a>(
    spec: &Spec,
    found: &Found,
    config: String,
    keys: Vec<((String, String), Vec<String>)>,
    add_ons: &'a dyn Fn(&str) -> Vec<serde_json::Value>,
) -> CloudFacts<'a> {
    let volume_driver = kubeplumb_clouds::volume_driver(spec, found);
    CloudFacts { config, keys, controller_flags: kubeplumb_clouds::controller_flags(spec), volume_driver, add_ons }
}

/// A cluster keeps the endpoint that it was given for want of one in the spec.
fn endpoint(spec: &Spec, present: &BTreeMap<String, String>) -> String {
    let endpoint = Layout::of(spec, &spec.kubernetes.to_string()).endpoint.or_else(|| present.get(ENDPOINT).cloned());
    endpoint.unwrap_or_else(|| match spec.provider {
        Provider::Cloud(_) => NO_ENDPOINT_YET.into(),
        _ => kubeplumb_protocol::endpoint::BALANCER.into(),
    })
}

fn offline_facts<'a>(spec: &Spec, version: &str, endpoint: &str) -> Facts<'a> {
    let Layout { node_network, image_repository, etcd_tag, containerd_base, controller_manager_flags, .. } =
        Layout::of(spec, version);
    Facts {
        version: version.into(),
        endpoint: endpoint.into(),
        node_network,
        image_repository,
        etcd_tag,
        containerd_base,
        controller_manager_flags,
        images: BTreeMap::new(),
        cloud: None,
        salt: "",
        read_secret: &|_| Ok(b"(secret)\n".into()),
    }
}

/// The fixed settings that are on record only where they have another value.
fn usual_values() -> BTreeMap<String, String> {
    [
        ("network.nodeMask".into(), Network::NODE_MASK.to_string()),
        ("network.dns.domain".into(), Network::DNS_DOMAIN.into()),
    ]
    .into()
}

fn fixed(spec: &Spec, version: &str, endpoint: &str) -> BTreeMap<String, String> {
    let or_default = |value: &Option<String>| value.clone().unwrap_or_else(|| "the default".into());
    let own = match spec.provider {
        Provider::Local { egress } => vec![("provider.local.egress", egress.to_string())],
        Provider::Ssh(_) | Provider::Cloud(_) => vec![("images.repository", or_default(&spec.image_repository))],
    };
    let plugin = match spec.network.plugin {
        Plugin::BuiltIn => "built-in",
        Plugin::Flannel => "flannel",
        Plugin::None => "none",
    };
    let provider = match (&spec.provider, spec.provider.cloud()) {
        (Provider::Ssh(_), Some(cloud)) => format!("ssh on {}", cloud.name()),
        (provider, _) => provider.name().into(),
    };
    let place = spec.provider.cloud().into_iter().flat_map(|cloud| cloud.place());

    [
        (VERSION, version.to_owned()),
        (PROVIDER, provider),
        (ENDPOINT, endpoint.into()),
        ("network.podCIDR", spec.network.pod_ranges()),
        ("network.serviceCIDR", spec.network.service_ranges()),
        ("network.plugin", plugin.into()),
        ("network.kubeProxy", spec.network.kube_proxy.to_string()),
        ("network.nodeMask", spec.network.node_mask.to_string()),
        ("network.dns.domain", spec.network.dns_domain.clone()),
    ]
    .into_iter()
    .chain(own)
    .map(|(name, value)| (name.to_owned(), value))
    .chain(place.map(|(name, value)| (name, or_default(&value))))
    .filter(|(name, value)| usual_values().get(name) != Some(value))
    .collect()
}
