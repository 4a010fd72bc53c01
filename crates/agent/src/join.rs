//! Runs on a machine that the cloud has started, and makes a node of it with no operator present.
//!
//! It believes only its user data, and the release that the signers named there have signed. systemd runs it until it is done.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use kube::Client;
use kube::config::KubeConfigOptions;
use kubeplumb_cluster::failure::readable;
use kubeplumb_cluster::{admission, store};
use kubeplumb_node::disk::{Disk, DiskFile, Tree};
use kubeplumb_node::live::systemd::systemctl;
use kubeplumb_node::{artifact_server, bootstrap, host, image_archives, instance, programs};
use kubeplumb_protocol::cloud::Platform;
use kubeplumb_protocol::image_archive::imported_names;
use kubeplumb_protocol::request::{BootstrapData, LoadImages, Role, Staged};
use kubeplumb_protocol::runtime::Runtime;
use kubeplumb_protocol::{Bundle, Identity, JoinConfig, Program, Release, Secrets, Trust, file_digest};
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};
use serde_json::{Value, json};

use crate::runtime::runtime;

/// A second attempt shows by this key that the reserved name is its own.
const KEY: &str = "/var/lib/kubeplumb/join.key";

pub fn run(config: JoinConfig, progress: &dyn Fn(&str)) -> Result<()> {
    if crate::bootstrap::has_joined()? {
        bootstrap::start_units(false)?;
    } else {
        crate::bootstrap::run(gather(config, progress)?, progress)?;
    }
    systemctl(&["disable", JoinConfig::UNIT])?;
    let own_files = [&format!("/etc/systemd/system/{}", JoinConfig::UNIT), JoinConfig::SCRIPT, KEY];
    Ok(own_files.into_iter().try_for_each(|path| Tree::node().remove(path))?)
}

/// Does for itself what the command line does for any other machine.
fn gather(config: JoinConfig, progress: &dyn Fn(&str)) -> Result<BootstrapData> {
    let instance = instance::identify(&config.platform)?;
    let name =
        if config.platform == Platform::Aws { config.name_prefix.clone() + &instance.name } else { instance.name };
    // Before it asks, so that its Node is not there for long with nothing behind it.
    host::prepare(&config.prepare, progress)?;

    progress(&format!("asking to join as {name}"));
    let admitted = async {
        let user = admitted(&config, &name, &instance.provider_id).await?;
        anyhow::Ok((settings(&config, &client(&config, &user).await?).await?, user))
    };
    let limited = async { tokio::time::timeout(Duration::from_secs(180), admitted).await };
    let ((release, trust, bundle, secrets), user) =
        runtime()?.block_on(limited).context("the API did not answer")??;

    progress("fetching programs and images");
    let servers = Vec::from_iter(config.artifact_servers.iter().map(|&it| (it, JoinConfig::ARTIFACT_PORT).into()));
    let programs = stage_programs(&servers, &release, &bundle)?;
    for digest in bundle.image_archives().into_iter().cloned() {
        artifact_server::fetch(&servers, &digest)?;
        let archive = tempfile::TempPath::try_from_path(programs::staged_path(&digest))?;
        image_archives::load(LoadImages { digest, names: imported_names(&archive)? }, fs_err::File::open(&*archive)?)?;
    }
    let JoinConfig { group, endpoint, ca_base64, ignored_preflight_errors, .. } = config;
    Ok(BootstrapData {
        identity: Identity { name, group, address: own_address(&servers)?, provider_id: None },
        trust,
        release: release.sequence,
        bundle,
        secrets,
        programs,
        timeout_seconds: release.strategy.timeout_seconds,
        ignored_preflight_errors,
        api_servers: Default::default(),
        role: Some(Role::Join { endpoint, ca_base64, user, files: Default::default() }),
    })
}

/// `user` is as in a kubeconfig.
async fn client(JoinConfig { endpoint, ca_base64, .. }: &JoinConfig, user: &Value) -> Result<Client> {
    let kubeconfig = serde_json::from_value(bootstrap::kubeconfig(endpoint, ca_base64, user))?;
    let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
    (config.proxy_url, config.connect_timeout) = (None, Some(Duration::from_secs(5)));
    Ok(config.try_into()?)
}

/// Returns the node's own credentials.
async fn admitted(config: &JoinConfig, name: &str, provider_id: &str) -> Result<Value> {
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
    let client = client(config, &json!({"token": config.token})).await?;
    let certificate = admission::ask(&client, request, provider_id).await.map_err(readable)?;
    Ok(json!({
        "client-certificate-data": BASE64_STANDARD.encode(certificate),
        "client-key-data": BASE64_STANDARD.encode(key),
    }))
}

async fn settings(config: &JoinConfig, client: &Client) -> Result<(Release, Trust, Bundle, Secrets)> {
    let (release, trust) =
        kubeplumb_cluster::last_good(client, &config.trust).await?.context("no release has been published")?;
    let reference = release.groups.get(&config.group).context("the group has left the spec")?;
    let bundle = store::bundle(client, reference).await??;
    let secrets = store::secrets(client, &bundle).await?;
    let is_whole = bundle.files.values().all(|file| secrets.bytes(&file.content).is_some());
    ensure!(is_whole, "a secret file is missing, or was altered after it was signed");
    Ok((release, trust, bundle, secrets))
}

fn stage_programs(servers: &[SocketAddr], release: &Release, bundle: &Bundle) -> Result<Staged> {
    let mut staged = Staged::new();
    let kubernetes = Program::KUBERNETES.map(|name| (name.to_owned(), bundle.version()));
    let runtime = Runtime::of(bundle).into_iter().flat_map(|it| it.programs().map(|name| (name, Some(it.containerd))));
    for (name, version) in kubernetes.into_iter().chain(runtime) {
        let signed = release.programs.get(&name).filter(|program| Some(&*program.version) == version);
        let digest = signed.and_then(|program| program.digests.first());
        let digest = digest.with_context(|| format!("release {} names no {name}; apply again", release.sequence))?;
        if file_digest(format!("/usr/bin/{name}").as_ref()).ok().as_ref() != Some(digest) {
            artifact_server::fetch(servers, digest)?;
            staged.insert(name, digest.clone());
        }
    }
    Ok(staged)
}

/// The one from which this machine reaches the control plane. Nothing is sent.
fn own_address(servers: &[SocketAddr]) -> Result<IpAddr> {
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
    socket.connect(servers.first().context("no control-plane node is known")?)?;
    Ok(socket.local_addr()?.ip())
}
