//! What a spec asks of the cluster, as bundles and the terms of a release.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStringExt;

use anyhow::{Context, Result};
use kubeplumb_cluster::{Budget, Pace, Signer, store};
use kubeplumb_machines::archive_images;
use kubeplumb_machines::local::layout;
use kubeplumb_render::{Facts, Rendered};
use kubeplumb_spec::{FileSource, MaxUnavailable, Plugin, Provider, Spec};
use kubeplumb_syntax::{Diagnostic, Location};

use crate::Site;
use crate::api::{Api, Snapshot};

pub(crate) const VERSION: &str = "kubernetes";

#[derive(Debug, thiserror::Error)]
#[error("the spec has {} error(s), so nothing was changed", .0.len())]
pub struct InvalidSpec(pub Vec<Diagnostic>);

pub(crate) struct Desired {
    pub groups: BTreeMap<String, Rendered>,
    pub fixed: BTreeMap<String, String>,
    pub pace: Pace,
    /// `None` keeps the present ones.
    pub signers: Option<BTreeSet<Signer>>,
}

impl Desired {
    pub fn new(spec: &Spec, version: &str, salt: &str) -> Result<Self> {
        let mut images = Vec::new();
        for archive in &spec.image_archives {
            images.extend(archive_images(&archive.value).map_err(|error| {
                let help = "name an archive as `docker save` or `ctr images export` writes it";
                InvalidSpec(vec![Diagnostic::error("image-archive", archive.at.clone(), format!("{error:#}"), help)])
            })?);
        }
        let facts = Facts { images, salt, read_secret: &read_secret, ..offline_facts(version) };
        let max_unavailable = match spec.rollout.max_unavailable {
            MaxUnavailable::Count(count) => Budget::Count(count),
            MaxUnavailable::Percent(percent) => Budget::Percent(percent),
        };
        Ok(Self {
            groups: kubeplumb_render::render(spec, &facts).map_err(InvalidSpec)?,
            fixed: fixed(spec, version),
            pace: Pace { max_unavailable, timeout_seconds: spec.rollout.timeout.as_secs() },
            signers: spec.signers.as_ref().map(|keys| keys.iter().map(|key| key.parse()).collect()).transpose()?,
        })
    }

    /// For a cluster that runs: it keeps its version and its salt.
    pub fn for_cluster(spec: &Spec, site: &Site, api: &Api, snapshot: &Snapshot) -> Result<Self> {
        let (fixed, salt) = match site.record()? {
            Some(record) => (record.fixed, record.salt),
            None => {
                let newest = snapshot.ledger.newest();
                let newest =
                    newest.context("the cluster has no genuine release; apply from the machine that made it")?;
                (newest.fixed.clone(), api.call(store::salt)?)
            }
        };
        Self::keeping(spec, &fixed, &salt)
    }

    pub fn keeping(spec: &Spec, present: &BTreeMap<String, String>, salt: &str) -> Result<Self> {
        let runs = present.get(VERSION).context("the cluster's version is not on record")?;
        let asked = spec.kubernetes.to_string();
        let version = if runs.starts_with(&format!("{asked}.")) { runs } else { &asked };
        let refusal = |(name, wanted): (&String, &String)| {
            let was = present.get(name).filter(|was| *was != wanted)?;
            let at = spec.declared.get(name).or(spec.declared.get(VERSION));
            Some(Diagnostic::error(
                "fixed-at-creation",
                at.cloned().unwrap_or_else(|| Location::line("", 1)),
                format!("{name} cannot change from `{was}` to `{wanted}` once the cluster exists"),
                "put the old value back, or destroy the cluster and apply again",
            ))
        };
        let refusals: Vec<_> = fixed(spec, version).iter().filter_map(refusal).collect();
        if refusals.is_empty() { Self::new(spec, version, salt) } else { Err(InvalidSpec(refusals).into()) }
    }

    pub fn version(&self) -> &str {
        &self.fixed[VERSION]
    }
}

/// Reads no secret and asks no provider.
pub fn render_offline(spec: &Spec, site: Option<&Site>) -> Result<BTreeMap<String, Rendered>, InvalidSpec> {
    let asked = spec.kubernetes.to_string();
    let runs = site.and_then(|site| site.record().ok()??.fixed.remove(VERSION));
    let version = runs.filter(|runs| runs.starts_with(&format!("{asked}."))).unwrap_or(asked);
    kubeplumb_render::render(spec, &offline_facts(&version)).map_err(InvalidSpec)
}

fn offline_facts<'a>(version: &str) -> Facts<'a> {
    Facts {
        version: version.into(),
        endpoint: layout::ENDPOINT,
        node_network: layout::NODE_NETWORK.into(),
        image_repository: layout::IMAGE_REPOSITORY.into(),
        etcd_tag: layout::ETCD_TAG.into(),
        containerd_base: layout::containerd_config(version),
        images: Vec::new(),
        salt: "",
        read_secret: &|_| Ok(b"(secret)\n".into()),
    }
}

fn read_secret(source: &FileSource) -> Result<Vec<u8>, String> {
    match source {
        FileSource::Bytes(bytes) => Ok(bytes.clone()),
        FileSource::SecretFile(path) => fs_err::read(path).map_err(|error| error.to_string()),
        FileSource::SecretEnv(name) => {
            std::env::var_os(name).map(OsStringExt::into_vec).ok_or_else(|| format!("the variable {name} is not set"))
        }
    }
}

fn fixed(spec: &Spec, version: &str) -> BTreeMap<String, String> {
    let Provider::Local { egress } = spec.provider;
    let plugin = if spec.network.plugin == Plugin::None { "none" } else { "built-in" };
    let names: BTreeSet<&str> = spec.cert_sans.iter().map(String::as_str).collect();
    [
        (VERSION, version.to_owned()),
        ("provider.local.egress", egress.to_string()),
        ("network.podCIDR", spec.network.pod_cidr.to_string()),
        ("network.serviceCIDR", spec.network.service_cidr.to_string()),
        ("network.plugin", plugin.into()),
        ("network.kubeProxy", spec.network.kube_proxy.to_string()),
        ("controlPlane.certSANs", format!("[{}]", Vec::from_iter(names).join(", "))),
    ]
    .map(|(name, value)| (name.to_owned(), value))
    .into()
}
