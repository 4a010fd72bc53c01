//! A machine that the cloud started asks for a Node's certificate, and the controller decides.
//!
//! kubeadm's own tokens are good for any name. A group's token gets only a free name of that group, and only for a
//! machine that the cloud lists in it, and that shows the request's key at the address which the cloud gives.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures::future::join_all;
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::certificates::v1::{CertificateSigningRequest as Request, CertificateSigningRequestSpec};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{ListParams, ObjectMeta, Patch, PatchParams, PostParams};
use kube::{Api, Client, ResourceExt};
use kubeplumb_protocol::cloud::Member;
use kubeplumb_protocol::{Bundle, JoinConfig, Release, sha256};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use x509_parser::pem::parse_x509_pem;
use x509_parser::prelude::{FromDer, X509CertificationRequest};

use crate::names::{BEARERS, CLAIMANT, CONTROL_PLANE};
use crate::registration::{self, Reservation};
use crate::slim::SlimNode;
use crate::{NodeInfo, access, store};

pub(crate) const LABEL: &str = "kubeplumb.io/join";
const PROVIDER_ID: &str = "kubeplumb.io/provider-id";
const SIGNER: &str = "kubernetes.io/kube-apiserver-client-kubelet";
/// Kubernetes has evicted a silent node's pods by then.
const SILENT_SECONDS: i64 = 360;
/// Only a control-plane node serves artifacts, so a worker has this port free.
const CALLBACK_PORT: u16 = JoinConfig::ARTIFACT_PORT;
/// The others are left for the next pass, which each answer brings about.
const MOST_AT_ONCE: usize = 50;

/// Given the cluster's name and providerIDs, it tells which are the cluster's live machines. It blocks.
pub type AskTheCloud = fn(&str, &[String]) -> Result<BTreeMap<String, Member>>;

/// Returns the certificate. `request` and it are PEM.
pub async fn ask(client: &Client, request: String, provider_id: &str) -> Result<Vec<u8>> {
    let (_, key) = users_and_key(request.as_bytes())?;
    let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, CALLBACK_PORT)).await;
    let listener = listener.with_context(|| format!("cannot listen on port {CALLBACK_PORT}"))?;
    tokio::select! {
        Err(error) = show_key(listener, &key) => Err(error),
        answer = submit(client, request, provider_id) => answer,
    }
}

async fn show_key(listener: TcpListener, key: &str) -> Result<Infallible> {
    loop {
        let _ = listener.accept().await?.0.write_all(key.as_bytes()).await;
    }
}

async fn submit(client: &Client, request: String, provider_id: &str) -> Result<Vec<u8>> {
    let metadata = ObjectMeta {
        generate_name: Some("kubeplumb-join-".into()),
        labels: Some([(LABEL.into(), String::new())].into()),
        annotations: Some([(PROVIDER_ID.into(), provider_id.into())].into()),
        ..ObjectMeta::default()
    };
    let spec = CertificateSigningRequestSpec {
        request: ByteString(request.into()),
        signer_name: SIGNER.into(),
        usages: Some(vec!["digital signature".into(), "client auth".into()]),
        ..Default::default()
    };
    let api = Api::<Request>::all(client.clone());
    let name = api.create(&PostParams::default(), &Request { metadata, spec, status: None }).await?.name_any();
    for _ in 0..240 {
        let status = api.get(&name).await?.status.unwrap_or_default();
        if let Some(refusal) = status.conditions.into_iter().flatten().find(|it| it.type_ != "Approved") {
            bail!("the cluster refused this machine: {}", refusal.message.unwrap_or_default());
        }
        if let Some(ByteString(certificate)) = status.certificate {
            return Ok(certificate);
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    bail!("nothing has answered the request {name}")
}

pub(crate) async fn answer_all(client: &Client, release: &Release, ask: AskTheCloud) -> Result<()> {
    let api = Api::<Request>::all(client.clone());
    let is_open = |request: &Request| request.status.as_ref().is_none_or(|status| status.conditions.is_none());
    let open = api.list(&ListParams::default().labels(LABEL)).await?.into_iter().filter(is_open);
    let open: Vec<_> = open.take(MOST_AT_ONCE).collect();
    let mut holders = if open.is_empty() { BTreeMap::new() } else { nodes_by_provider_id(client).await? };
    let claims = Vec::from_iter(open.iter().map(|request| Claim::of(request, &release.name)));
    let members = members(&release.name, claims.iter().flatten(), ask).await;
    let proved = claims.into_iter().map(async |claim| {
        let claim = claim?;
        claim.prove(&members).await.map(|()| claim)
    });
    for (request, claim) in open.iter().zip(join_all(proved).await) {
        let (verdict, message) = match claim {
            Err(refusal) => ("Denied", refusal.to_string()),
            // The cloud's controller would take one machine for the other.
            Ok(claim) if holders.get(&claim.provider_id).is_some_and(|holder| *holder != claim.name) => {
                ("Denied", "its providerID is another node's".into())
            }
            Ok(claim) => match claim.admit(client, release).await? {
                Some(refusal) => ("Denied", refusal),
                None => {
                    holders.insert(claim.provider_id, claim.name.clone());
                    ("Approved", format!("{} joins the group {}", claim.name, claim.group))
                }
            },
        };
        tracing::info!("{verdict}: {message}");
        let condition = json!({"type": verdict, "status": "True", "reason": "Kubeplumb", "message": message});
        let patch = Patch::Merge(json!({"status": {"conditions": [condition]}}));
        api.patch_approval(&request.name_any(), &PatchParams::default(), &patch).await?;
    }
    Ok(())
}

async fn members(
    cluster: &str,
    claims: impl Iterator<Item = &Claim>,
    ask: AskTheCloud,
) -> Result<BTreeMap<String, Member>> {
    let (cluster, ids) = (cluster.to_owned(), Vec::from_iter(claims.map(|claim| claim.provider_id.clone())));
    if ids.is_empty() {
        return Ok(BTreeMap::new());
    }
    let asking = tokio::task::spawn_blocking(move || ask(&cluster, &ids));
    timeout(Duration::from_secs(45), asking).await.context("it did not answer")??
}

/// The common names of a request in PEM, and the digest of its key.
fn users_and_key(request: &[u8]) -> Result<(Vec<String>, String)> {
    let pem = parse_x509_pem(request).ok().context("it is not PEM")?.1;
    let parsed = X509CertificationRequest::from_der(&pem.contents).ok().context("it cannot be read")?.1;
    let info = parsed.certification_request_info;
    let users = info.subject.iter_common_name().map(|user| user.as_str().unwrap_or_default().to_owned());
    Ok((users.collect(), sha256(info.subject_pki.raw)))
}

async fn nodes_by_provider_id(client: &Client) -> Result<BTreeMap<String, String>> {
    let nodes = Api::<SlimNode>::all(client.clone()).list(&ListParams::default()).await?;
    Ok(nodes.into_iter().filter_map(|SlimNode(node)| node.spec?.provider_id.zip(node.metadata.name)).collect())
}

#[derive(Debug)]
struct Claim {
    name: String,
    group: String,
    provider_id: String,
    key: String,
}

impl Claim {
    fn of(request: &Request, cluster: &str) -> Result<Self> {
        let mut groups = request.spec.groups.iter().flatten();
        let group = groups.find_map(|group| group.strip_prefix(BEARERS)?.strip_prefix(':'));
        let group = group.filter(|group| *group != CONTROL_PLANE && request.spec.signer_name == SIGNER);
        let group = group.context("it was not made with a group's join token, for a kubelet's certificate")?;
        let (users, key) = users_and_key(&request.spec.request.0)?;
        let name = match &users[..] {
            [user] => user.strip_prefix("system:node:").filter(|name| is_of_group(name, cluster, group)),
            _ => None,
        };
        let provider_id = request.annotations().get(PROVIDER_ID).filter(|id| (1..=256).contains(&id.len()));
        Ok(Self {
            name: name.with_context(|| format!("this token is only for nodes named {cluster}-{group}-SUFFIX"))?.into(),
            group: group.into(),
            provider_id: provider_id.context("it has no providerID")?.clone(),
            key,
        })
    }

    async fn prove(&self, members: &Result<BTreeMap<String, Member>>) -> Result<()> {
        let Self { name, group, provider_id, key } = self;
        let members = members.as_ref().map_err(|error| anyhow::anyhow!("the cloud could not be asked: {error:#}"))?;
        let member = members.get(provider_id).filter(|it| it.name == *name && it.group == *group);
        let address =
            member.with_context(|| format!("the cloud has no live machine {name} with that providerID"))?.address;
        let mut shown = vec![0; key.len()];
        let call = async { TcpStream::connect((address, CALLBACK_PORT)).await?.read_exact(&mut shown).await };
        let _ = timeout(Duration::from_secs(5), call).await;
        ensure!(shown == key.as_bytes(), "the machine at {address}:{CALLBACK_PORT} did not show this request's key");
        Ok(())
    }

    /// Reserves its Node, or says why not.
    async fn admit(&self, client: &Client, release: &Release) -> Result<Option<String>> {
        let Self { name, group, .. } = self;
        let Some(reference) = release.groups.get(group) else { return Ok(Some(format!("{group} is no group yet"))) };
        let bundle = match store::bundle(client, reference).await? {
            Ok(bundle) => bundle,
            Err(bad) => return Ok(Some(bad.to_string())),
        };
        match Api::<Node>::all(client.clone()).get_opt(name).await? {
            Some(node) if self.has_reserved(&node) => {}
            Some(node) => {
                // A cloud may make a broken machine anew, under its old name.
                if NodeInfo::of(&node).is_some_and(|member| member.group == *group) && is_long_silent(&node) {
                    registration::forget(client, name).await?;
                }
                return Ok(Some(format!("the name {name} is another node's")));
            }
            None if has_pods(client, name).await? => return Ok(Some(format!("an earlier {name} still has pods"))),
            None => self.reserve(client, &bundle).await?,
        }
        if bundle.has_secrets() {
            // The group's own share is of the newest release, which may have failed.
            let node = Api::<Node>::all(client.clone()).get(name).await?;
            access::share_with_newcomer(client, &node, &reference.name()).await?;
        }
        Ok(None)
    }

    async fn reserve(&self, client: &Client, bundle: &Bundle) -> Result<()> {
        let (provider_id, claimant) = (Some(self.provider_id.clone()), Some(self.key.clone()));
        registration::reserve(client, &self.name, Reservation { pod_cidr: None, provider_id, claimant }, bundle).await
    }

    /// Its join was cut short.
    fn has_reserved(&self, node: &Node) -> bool {
        node.annotations().get(CLAIMANT) == Some(&self.key)
    }
}

/// The suffix has no dash, so no name is of two groups.
fn is_of_group(name: &str, cluster: &str, group: &str) -> bool {
    let is_suffix =
        |text: &str| !text.is_empty() && text.bytes().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit());
    name.len() <= 63 && name.strip_prefix(&format!("{cluster}-{group}-")).is_some_and(is_suffix)
}

fn is_long_silent(node: &Node) -> bool {
    let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let silence = conditions.find(|condition| condition.type_ == "Ready" && condition.status == "Unknown");
    let since = silence.and_then(|condition| condition.last_transition_time.as_ref());
    since.is_some_and(|since| Timestamp::now().duration_since(since.0).as_secs() > SILENT_SECONDS)
}

/// A node may read the secrets of the pods that are bound to its name.
async fn has_pods(client: &Client, name: &str) -> Result<bool> {
    let bound = ListParams::default().fields(&format!("spec.nodeName={name}")).limit(1);
    Ok(!Api::<Pod>::all(client.clone()).list_metadata(&bound).await?.items.is_empty())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_is_of_one_group() {
        assert!(super::is_of_group("c-web-0a1", "c", "web"));
        for foreign in ["c-web-", "c-web-a-1", "c-web-A", "c-web-a.b", "c-db-1", "d-web-1", "c-control-plane-1"] {
            assert!(!super::is_of_group(foreign, "c", "web") && !super::is_of_group(foreign, "c", "control"));
        }
    }
}
