//! Gives the kubelet certificates of the new CA. By itself it would ask only when the old ones near their end.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use k8s_openapi::ByteString;
use k8s_openapi::api::certificates::v1::{CertificateSigningRequest as Request, CertificateSigningRequestSpec};
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, ResourceExt};
use kubeplumb_protocol::paths::KUBELET_KUBECONFIG;
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::{Writes, is_from};
use crate::certificates::{KUBELET_CLIENT, first_certificate, is_issued_by, kubelet_client_files};
use crate::disk::{Disk, DiskFile};
use crate::kubeadm::block_on;
use crate::live::api_client;

const KUBELET_SERVER: &str = "/var/lib/kubelet/pki/kubelet-server-current.pem";

pub fn certificates(authority: &str, node: &str, disk: &dyn Disk) -> Result<Writes> {
    let mut writes = Writes::new();
    if !is_from(authority, KUBELET_CLIENT, disk) {
        let key = KeyPair::generate()?;
        let issued = block_on(async {
            let issued = timeout(Duration::from_secs(60), ask(&key, node)).await;
            issued.context("the controller manager has not signed the kubelet's request")?
        })?;
        ensure!(is_issued_by(&first_certificate(&issued)?, authority), "the cluster still signs with the old CA");
        let files = kubelet_client_files(DiskFile::private([issued, key.serialize_pem().into()].concat()));
        writes.extend(files.map(|(path, file)| (path, Some(file))));
    }
    // A kubelet that finds none asks for one.
    if disk.exists(KUBELET_SERVER) && !is_from(authority, KUBELET_SERVER, disk) {
        writes.insert(KUBELET_SERVER.into(), None);
    }
    Ok(writes)
}

/// An older kubeadm left the first node's certificate inside its kubeconfig, where the agent would go on reading it.
pub fn name_its_certificate(path: &str, kubeconfig: &mut Value) {
    if let Some(user) = kubeconfig.pointer_mut("/users/0/user").filter(|_| path == KUBELET_KUBECONFIG) {
        *user = json!({"client-certificate": KUBELET_CLIENT, "client-key": KUBELET_CLIENT});
    }
}

/// As the kubelet itself would, so Kubernetes approves it.
async fn ask(key: &KeyPair, node: &str) -> Result<Vec<u8>> {
    let mut subject = CertificateParams::default();
    subject.distinguished_name = DistinguishedName::new();
    subject.distinguished_name.push(DnType::OrganizationName, "system:nodes");
    subject.distinguished_name.push(DnType::CommonName, format!("system:node:{node}"));
    let spec = CertificateSigningRequestSpec {
        request: ByteString(subject.serialize_request(key)?.pem()?.into()),
        signer_name: "kubernetes.io/kube-apiserver-client-kubelet".into(),
        usages: Some(vec!["digital signature".into(), "client auth".into()]),
        ..Default::default()
    };
    let metadata = ObjectMeta { generate_name: Some("kubeplumb-rotation-".into()), ..ObjectMeta::default() };
    let api = Api::<Request>::all(api_client(KUBELET_KUBECONFIG).await?);
    let name = api.create(&PostParams::default(), &Request { metadata, spec, status: None }).await?.name_any();
    loop {
        if let Some(ByteString(certificate)) = api.get(&name).await.ok().and_then(|it| it.status?.certificate) {
            return Ok(certificate);
        }
        sleep(Duration::from_millis(200)).await;
    }
}
