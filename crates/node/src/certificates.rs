//! The certificates that kubeadm made: when they expire, and which ones are served.

use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use kubeplumb_protocol::Bundle;
use kubeplumb_protocol::paths::PKI;
use kubeplumb_protocol::rotation::BRIDGE;
use serde_json::Value;
use x509_parser::pem::Pem;

use crate::disk::{Disk, DiskFile};
use crate::live::{Live, served_certificate};

/// It holds the key too. The kubelet renews it by itself, as long as it has not expired.
pub const KUBELET_CLIENT: &str = "/var/lib/kubelet/pki/kubelet-client-current.pem";
const KUBEADM_VALIDITY: u64 = 365 * 24 * 3600;

const AUTHORITIES: [&str; 3] = ["ca", "front-proxy-ca", "etcd/ca"];
const KUBECONFIGS: [&str; 3] = ["admin", "controller-manager", "scheduler"];
const LEAVES: [&str; 7] = [
    "apiserver",
    "apiserver-etcd-client",
    "apiserver-kubelet-client",
    "front-proxy-client",
    "etcd/server",
    "etcd/peer",
    "etcd/healthcheck-client",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Age {
    Fresh,
    /// Two thirds of their time have gone.
    Due,
    /// Nine tenths have, and waiting for a turn is the greater risk.
    Overdue,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Expiry {
    /// The first of those that a renewal replaces.
    pub leaves: Option<Timestamp>,
    pub authorities: Option<Timestamp>,
}

impl Expiry {
    pub fn of_control_plane(disk: &dyn Disk) -> Self {
        let in_file = |name| of_file(&disk.locate(&certificate_path(name)));
        let in_kubeconfig = |name| {
            let text = fs_err::read(disk.locate(&kubeconfig_path(name))).ok()?;
            of_kubeconfig(&serde_saphyr::from_slice(&text).ok()?)
        };
        Self {
            leaves: KUBECONFIGS.map(in_kubeconfig).into_iter().chain(LEAVES.map(in_file)).flatten().min(),
            authorities: AUTHORITIES.into_iter().filter_map(in_file).min(),
        }
    }

    /// When each of its files was written. While these stay, so does the expiry.
    pub fn stamps(disk: &dyn Disk) -> Vec<Option<SystemTime>> {
        let paths = LEAVES.into_iter().chain(AUTHORITIES).map(certificate_path).chain(KUBECONFIGS.map(kubeconfig_path));
        paths.map(|path| disk.locate(&path).metadata().ok()?.modified().ok()).collect()
    }

    /// kubeadm dates a certificate from its CA's start, so its age follows from the bundle.
    pub fn age(&self, bundle: &Bundle) -> Age {
        let validity = bundle.certificate_validity().unwrap_or(KUBEADM_VALIDITY).cast_signed();
        match self.leaves.map(|expiry| expiry.as_second() - Timestamp::now().as_second()) {
            Some(remaining) if remaining < validity / 10 => Age::Overdue,
            Some(remaining) if remaining < validity / 3 => Age::Due,
            _ => Age::Fresh,
        }
    }
}

fn certificate_path(name: &str) -> String {
    format!("{PKI}/{name}.crt")
}

fn kubeconfig_path(name: &str) -> String {
    format!("/etc/kubernetes/{name}.conf")
}

pub fn of_file(path: &Path) -> Option<Timestamp> {
    expiry(&first_certificate(&fs_err::read(path).ok()?).ok()?).ok()
}

pub fn of_kubeconfig(kubeconfig: &Value) -> Option<Timestamp> {
    expiry(&first_certificate(&credential(kubeconfig, "client-certificate-data").ok()?).ok()?).ok()
}

/// What belongs in `KUBELET_CLIENT`.
pub fn kubelet_client(kubeconfig: &str) -> Result<DiskFile> {
    let kubeconfig = serde_saphyr::from_str(kubeconfig).ok().context("this is no kubeconfig")?;
    Ok(DiskFile::private(
        [credential(&kubeconfig, "client-certificate-data")?, credential(&kubeconfig, "client-key-data")?].concat(),
    ))
}

/// The kubelet rotates only a link, so that is what `KUBELET_CLIENT` stays.
pub(crate) fn kubelet_client_files(pair: DiskFile) -> [(String, DiskFile); 2] {
    let file = KUBELET_CLIENT.replace("current", "kubeplumb");
    [(file.clone(), pair), (KUBELET_CLIENT.into(), DiskFile::Link(file.into()))]
}

/// Puts the bridge from an earlier CA after the API server's certificate, which kubeadm has just written alone.
pub(crate) fn add_bridge(disk: &dyn Disk) -> Result<()> {
    let path = certificate_path("apiserver");
    if let (Some(DiskFile::File { bytes: bridge, .. }), Some(DiskFile::File { bytes, mode, owner })) =
        (disk.read(BRIDGE)?, disk.read(&path)?)
        && Pem::iter_from_buffer(&bytes).count() == 1
    {
        disk.replace(&path, &DiskFile::File { bytes: [bytes, bridge].concat(), mode, owner })?;
    }
    Ok(())
}

/// By name, which is enough to tell the authorities of a rotation apart. `certificate` is DER.
pub(crate) fn is_issued_by(certificate: &[u8], authority: &str) -> bool {
    let authority = first_certificate(authority.as_bytes()).unwrap_or_default();
    match [certificate, &authority].map(x509_parser::parse_x509_certificate) {
        [Ok((_, certificate)), Ok((_, authority))] => certificate.issuer().as_raw() == authority.subject().as_raw(),
        _ => false,
    }
}

/// Fails unless the API server and etcd serve the very certificates that are on disk.
pub fn served_expiry(live: &Live) -> Result<Timestamp> {
    let served = |port: u16, name: &str| {
        let path = format!("{PKI}/{name}");
        let certificate = served_certificate((live.identity.address, port).into())?;
        ensure!(certificate == first_certificate(&fs_err::read(&path)?)?, "port {port} does not serve {path}");
        expiry(&certificate)
    };
    Ok(served(6443, "apiserver.crt")?.min(served(2379, "etcd/server.crt")?))
}

fn credential(kubeconfig: &Value, key: &str) -> Result<Vec<u8>> {
    let data = kubeconfig["users"][0]["user"][key].as_str().with_context(|| format!("the kubeconfig has no {key}"))?;
    Ok(BASE64_STANDARD.decode(data)?)
}

pub(crate) fn first_certificate(pem: &[u8]) -> Result<Vec<u8>> {
    let found = Pem::iter_from_buffer(pem).map_while(Result::ok).find(|block| block.label == "CERTIFICATE");
    Ok(found.ok_or_else(|| anyhow!("there is no certificate in it"))?.contents)
}

fn expiry(der: &[u8]) -> Result<Timestamp> {
    Ok(Timestamp::from_second(x509_parser::parse_x509_certificate(der)?.1.validity().not_after.timestamp())?)
}
