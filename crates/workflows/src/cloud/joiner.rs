//! Runs on a machine that the cloud has started, and makes a node of it with no operator present.
//!
//! It believes only its ticket, and the release that the ticket's signers have signed. systemd runs it until it is done.

use std::net::{IpAddr, Ipv4Addr, UdpSocket};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use kube::config::KubeConfigOptions;
use kube::{Client, Config};
use kubeplumb_cluster::{Release, Trust, admission, store};
use kubeplumb_node::bootstrap::{BootstrapData, Role};
use kubeplumb_node::disk::{Disk, DiskFile, Tree};
use kubeplumb_node::live::systemd::systemctl;
use kubeplumb_node::state::Identity;
use kubeplumb_node::{artifact_server, bootstrap, host, instance, programs};
use kubeplumb_protocol::cloud::Platform;
use kubeplumb_protocol::{Bundle, Secrets};
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::on_node::{self, Enrolment, JOINED};

pub(super) const UNIT: &str = "kubeplumb-join.service";
pub(super) const SCRIPT: &str = "/var/lib/kubeplumb/join";
/// A second attempt shows by it that the reserved name is its own.
const KEY: &str = "/var/lib/kubeplumb/join.key";

/// It is read by the very program that wrote it, whose digest stands beside it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ticket {
    pub(super) name_prefix: String,
    pub(super) group: String,
    pub(super) platform: Platform,
    pub(super) endpoint: String,
    pub(super) ca_base64: String,
    pub(super) token: String,
    pub(super) trust: Trust,
    pub(super) artifact_servers: Vec<Ipv4Addr>,
    pub(super) needs: Value,
    pub(super) ignored_preflight_errors: Vec<String>,
}

/// Of this machine, which is to be the Node `name`.
pub fn provider_id(platform: &Platform, name: &str) -> Result<String> {
    let instance = instance::identify(platform)?;
    let is_misnamed = matches!(platform, Platform::Gce { .. }) && name.split('.').next() != Some(&instance.name);
    ensure!(!is_misnamed, "GCE's controller needs the Node to be named {}, as its instance is", instance.name);
    Ok(instance.provider_id)
}

pub fn run(ticket: Ticket, progress: &dyn Fn(&str)) -> Result<()> {
    if on_node::settle()? == JOINED {
        bootstrap::start_units(false)?;
    } else {
        ticket.join(progress)?;
    }
    systemctl(&["disable", UNIT])?;
    [&format!("/etc/systemd/system/{UNIT}"), SCRIPT, KEY].into_iter().try_for_each(|path| Tree::node().remove(path))?;
    Ok(())
}

impl Ticket {
    fn join(self, progress: &dyn Fn(&str)) -> Result<()> {
        let instance = instance::identify(&self.platform)?;
        let name =
            if self.platform == Platform::Aws { self.name_prefix.clone() + &instance.name } else { instance.name };
        // Before it asks, so that its Node is not there for long with nothing behind it.
        host::prepare(&serde_json::from_value(self.needs.clone())?, progress)?;

        progress(&format!("asking to join as {name}"));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let admitted = async {
            let user = self.admitted(&name, &instance.provider_id).await?;
            anyhow::Ok((self.settings(&self.client(&user).await?).await?, user))
        };
        let limited = async { tokio::time::timeout(Duration::from_secs(180), admitted).await };
        let ((release, trust, bundle, secrets), user) =
            runtime.block_on(limited).context("the API did not answer")??;

        progress("fetching programs and images");
        self.install_programs(&release, &bundle)?;
        self.load_images(&bundle)?;
        let identity = Identity {
            name,
            group: self.group.clone(),
            address: self.address()?,
            provider_id: Some(instance.provider_id),
        };
        let data = BootstrapData {
            identity,
            release: release.sequence,
            bundle,
            secrets,
            timeout_seconds: release.strategy.timeout_seconds,
            ignored_preflight_errors: self.ignored_preflight_errors,
            role: Some(Role::Join {
                endpoint: self.endpoint,
                ca_base64: self.ca_base64,
                user,
                files: Default::default(),
            }),
        };
        on_node::bootstrap(&Enrolment { data, trust }, progress)
    }

    /// `user` is as in a kubeconfig.
    async fn client(&self, user: &Value) -> Result<Client> {
        let kubeconfig = serde_json::from_value(bootstrap::kubeconfig(&self.endpoint, &self.ca_base64, user))?;
        let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
        (config.proxy_url, config.connect_timeout) = (None, Some(Duration::from_secs(5)));
        Ok(config.try_into()?)
    }

    /// Returns the node's own credentials.
    async fn admitted(&self, name: &str, provider_id: &str) -> Result<Value> {
        let disk = Tree::node();
        if !disk.exists(KEY) {
            disk.replace(KEY, &DiskFile::private(KeyPair::generate()?.serialize_pem()))?;
        }
        let key = fs_err::read_to_string(KEY)?;
        let mut request = CertificateParams::default();
        request.distinguished_name = DistinguishedName::new();
        request.distinguished_name.push(DnType::OrganizationName, "system:nodes");
        request.distinguished_name.push(DnType::CommonName, format!("system:node:{name}"));
        let request = request.serialize_request(&KeyPair::from_pem(&key)?)?.pem()?;
        let certificate =
            admission::ask(&self.client(&json!({"token": self.token})).await?, request, provider_id).await;
        let certificate = certificate.map_err(crate::api::readable)?;
        Ok(json!({
            "client-certificate-data": BASE64_STANDARD.encode(certificate),
            "client-key-data": BASE64_STANDARD.encode(key),
        }))
    }

    async fn settings(&self, client: &Client) -> Result<(Release, Trust, Bundle, Secrets)> {
        let (release, trust) = store::last_good(client, &self.trust).await?.context("no release has been published")?;
        let reference = release.groups.get(&self.group).context("the group has left the spec")?;
        let bundle = store::bundle(client, reference).await??;
        let secrets = store::secrets(client, &bundle).await?;
        let is_whole = bundle.files.values().all(|file| secrets.bytes(&file.content).is_some());
        ensure!(is_whole, "a secret file is missing, or was altered after it was signed");
        Ok((release, trust, bundle, secrets))
    }

    fn install_programs(&self, release: &Release, bundle: &Bundle) -> Result<()> {
        for name in programs::KUBERNETES {
            let signed = release.programs.get(name).filter(|program| Some(&*program.version) == bundle.version());
            let digest = signed.and_then(|program| program.digests.first());
            let digest =
                digest.with_context(|| format!("release {} names no {name}; apply again", release.sequence))?;
            let path = format!("/usr/bin/{name}");
            if programs::file_digest(path.as_ref()).ok().as_ref() != Some(digest) {
                programs::install(name, &artifact_server::fetch(&self.artifact_servers, digest)?)?;
            }
        }
        Ok(())
    }

    fn load_images(&self, bundle: &Bundle) -> Result<()> {
        for digest in bundle.image_archives() {
            let archive = artifact_server::fetch(&self.artifact_servers, digest)?;
            let here = |argv: &[&str]| {
                let mut command = Command::new(argv[0]);
                command.args(&argv[1..]);
                Ok(command)
            };
            kubeplumb_infra::load_archive(&here, &archive)?;
            fs_err::remove_file(archive)?;
        }
        Ok(())
    }

    /// The one from which it reaches the control plane. Nothing is sent.
    fn address(&self) -> Result<IpAddr> {
        let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
        socket.connect((
            *self.artifact_servers.first().context("no control-plane node is known")?,
            artifact_server::PORT,
        ))?;
        Ok(socket.local_addr()?.ip())
    }
}
