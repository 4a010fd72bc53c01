//! Approves kubelets' serving certificates, which nothing in Kubernetes itself does.
//!
//! A kubelet reports its own addresses, and the CA also vouches for the API server. So a node keeps the internal
//! addresses of its first certificate, and gets no name that could be another's.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::net::IpAddr;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures::{FutureExt, StreamExt};
use ipnet::IpNet;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest as Request;
use k8s_openapi::api::core::v1::Node;
use kube::api::{ListParams, Patch, PatchParams};
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client, ResourceExt};
use kubeplumb_protocol::Bundle;
use serde_json::json;
use tokio::time::timeout;
use x509_parser::extensions::{GeneralName, ParsedExtension};
use x509_parser::pem::parse_x509_pem;
use x509_parser::prelude::{FromDer, X509CertificationRequest};

use super::Home;
use crate::ReleaseHistory;
use crate::names::{ADDRESSES_LABEL, CONTROL_PLANE, GROUP_LABEL};
use crate::node_addresses::{addresses, internal_addresses};
use crate::slim::SlimNode;

const SIGNER: &str = "spec.signerName=kubernetes.io/kubelet-serving";

/// A request that does not pass is left open, since the cluster may have an approver of its own.
pub async fn approve(client: &Client, home: Home) -> Result<Infallible> {
    let api = Api::<Request>::all(client.clone());
    let mut events = pin!(watcher(api, watcher::Config::default().fields(SIGNER)).default_backoff());
    let (mut open, mut pause) = (BTreeMap::new(), Duration::MAX);
    loop {
        let first = timeout(pause, events.next()).await.ok().flatten();
        // A Node may get its group, or its addresses, a moment after its kubelet has asked.
        pause = if first.is_some() { Duration::from_secs(1) } else { pause.saturating_mul(2) };
        for event in first.into_iter().chain(std::iter::from_fn(|| events.next().now_or_never()?)).flatten() {
            match event {
                Event::Init => open.clear(),
                Event::Apply(it) | Event::InitApply(it) if is_open(&it) => drop(open.insert(it.name_any(), it)),
                Event::Apply(it) | Event::InitApply(it) | Event::Delete(it) => drop(open.remove(&it.name_any())),
                Event::InitDone => {}
            }
        }
        if !open.is_empty()
            && let Err(error) = timeout(Duration::from_secs(120), answer(client, home, &mut open)).await?
        {
            tracing::warn!("kubelets' serving certificates: {error:#}");
        }
        pause = if open.is_empty() { Duration::MAX } else { pause.min(Duration::from_secs(60)) };
    }
}

fn is_open(request: &Request) -> bool {
    request.status.as_ref().is_none_or(|status| status.conditions.is_none())
}

async fn answer(client: &Client, home: Home, open: &mut BTreeMap<String, Request>) -> Result<()> {
    let history = ReleaseHistory::read(client, &(home.trust)()?).await?;
    let release = history.newest().context("the cluster has no genuine release")?;
    let control_plane = release.groups.get(CONTROL_PLANE).and_then(|it| history.bundle(it).ok());
    let settings = control_plane.context("the control plane's bundle is missing")?.settings;
    let served = Vec::from_iter(settings.keys().filter_map(|name| name.strip_prefix(Bundle::SERVED_NAMES)));
    let mut fixed = release.fixed.clone();
    fixed.insert("controlPlane.certSANs".into(), served.join(","));
    // From the API server's cache, which spares etcd.
    let nodes = Api::<SlimNode>::all(client.clone()).list(&ListParams::default().match_any()).await?;
    let nodes: Vec<Node> = nodes.into_iter().map(|it| it.0).collect();
    for (name, request) in open.clone() {
        let (node, digest) = match vet(&request, &nodes, &fixed, home.is_on_a_cloud) {
            Ok(passed) => passed,
            Err(refusal) => {
                tracing::warn!("the serving certificate {name} is not approved: {refusal}");
                continue;
            }
        };
        let pin = Patch::Merge(json!({"metadata": {"labels": {ADDRESSES_LABEL: digest}}}));
        Api::<SlimNode>::all(client.clone()).patch(&node, &PatchParams::default(), &pin).await?;
        let approval =
            json!({"status": {"conditions": [{"type": "Approved", "status": "True", "reason": "Kubeplumb"}]}});
        Api::<Request>::all(client.clone())
            .patch_approval(&name, &PatchParams::default(), &Patch::Merge(approval))
            .await?;
        open.remove(&name);
    }
    Ok(())
}

/// Returns the node's name, and the digest of its internal addresses.
fn vet(
    request: &Request,
    nodes: &[Node],
    fixed: &BTreeMap<String, String>,
    on_a_cloud: bool,
) -> Result<(String, String)> {
    let user = request.spec.username.as_deref().unwrap_or_default();
    let name = user.strip_prefix("system:node:").context("no node asked for it")?;
    let node = nodes.iter().find(|node| node.name_any() == name && node.labels().contains_key(GROUP_LABEL));
    let node = node.with_context(|| format!("{name} is in no group"))?;
    let (internal, digest) = internal_addresses(node);
    ensure!(!internal.is_empty(), "{name} has no internal address");
    ensure!(
        node.labels().get(ADDRESSES_LABEL).is_none_or(|pinned| *pinned == digest),
        "{name} has other addresses than at first; if that is meant, remove its label {ADDRESSES_LABEL}"
    );
    let setting = |key: &str| fixed.get(key).map_or("", String::as_str);
    let of_api =
        setting("controlPlane.certSANs").split(['[', ']', ',', ' ']).chain(setting("controlPlane.endpoint").split(':'));
    let of_api: Vec<&str> = of_api.chain(["kubernetes", "localhost"]).collect();
    let services = Vec::from_iter(setting("network.serviceCIDR").split(',').flat_map(str::parse::<IpNet>));
    let is_control_plane = node.labels()[GROUP_LABEL] == CONTROL_PLANE;
    let machine = node.spec.as_ref().and_then(|spec| spec.provider_id.as_deref()?.rsplit('/').next());
    for wanted in names_in(&request.spec.request.0, user)? {
        let address = wanted.parse::<IpAddr>().ok();
        // A cloud adds a public address, and names that it makes from the machine's name, ID or address.
        let label = wanted.split('.').next().unwrap_or_default();
        let spells = |own: &str| own.parse::<IpAddr>().is_ok() && label.ends_with(&own.replace('.', "-"));
        let is_named = label == name || Some(label) == machine.filter(|id| id.starts_with("i-"));
        let is_derived = address.is_some() || is_named || addresses(node).any(|(_, own)| spells(own));
        let is_own =
            wanted == name || internal.contains(&*wanted) || on_a_cloud && is_derived && !wanted.contains(".svc");
        ensure!(is_own && addresses(node).any(|(_, it)| it == wanted), "{wanted} is no address of {name}");
        let is_the_apis = of_api.contains(&&*wanted) && !is_control_plane
            || address.is_some_and(|it| it.is_loopback() || services.iter().any(|range| range.contains(&it)));
        ensure!(!is_the_apis, "{wanted} may stand for the API server or a Service");
        if let Some(other) = nodes.iter().find(|it| it.name_any() != name && addresses(it).any(|(_, it)| it == wanted))
        {
            bail!("{wanted} is also an address of {}", other.name_any());
        }
    }
    Ok((name.into(), digest))
}

/// The DNS names and IP addresses that a request asks for. The signer itself checks the rest.
fn names_in(pem: &[u8], user: &str) -> Result<Vec<String>> {
    let pem = parse_x509_pem(pem).ok().context("it is not PEM")?.1;
    let parsed = X509CertificationRequest::from_der(&pem.contents).ok().context("it cannot be read")?.1;
    let mut subjects = parsed.certification_request_info.subject.iter_common_name();
    ensure!(subjects.all(|subject| subject.as_str() == Ok(user)), "it is not in the name of {user}");
    let lists = parsed.requested_extensions().into_iter().flatten().filter_map(|extension| match extension {
        ParsedExtension::SubjectAlternativeName(list) => Some(&list.general_names),
        _ => None,
    });
    let text = |name: &GeneralName| match *name {
        GeneralName::DNSName(name) => Some(name.to_owned()),
        GeneralName::IPAddress(bytes) => {
            let address =
                <[u8; 4]>::try_from(bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(bytes).map(IpAddr::from));
            Some(address.ok()?.to_string())
        }
        _ => None,
    };
    let names: Option<Vec<String>> = lists.flatten().map(text).collect();
    names.filter(|names| !names.is_empty()).context("it must ask for DNS names and IP addresses, and nothing else")
}

#[cfg(test)]
mod tests;
