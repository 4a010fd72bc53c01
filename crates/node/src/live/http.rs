//! HTTP to the processes on this node, and to the API as this node.

use std::net::{IpAddr, SocketAddr, TcpStream};
use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::authorization::v1::SelfSubjectAccessReview;
use kube::api::PostParams;
use kube::client::ConfigExt;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config};
use kubeplumb_protocol::paths::KUBELET_KUBECONFIG;
use serde_json::json;
use tokio::time::timeout;

pub const KUBELET_PORT: u16 = 10250;
pub const TIMEOUT: Duration = Duration::from_secs(5);

pub async fn api_config(kubeconfig: &str) -> Result<Config> {
    let mut config =
        Config::from_custom_kubeconfig(Kubeconfig::read_from(kubeconfig)?, &KubeConfigOptions::default()).await?;
    config.connect_timeout = Some(TIMEOUT);
    config.default_retry = false;
    config.proxy_url = None;
    Ok(config)
}

/// Make a new one after an error, because the kubelet rotates its certificate.
pub async fn api_client(kubeconfig: &str) -> Result<Client> {
    Ok(api_config(kubeconfig).await?.try_into()?)
}

pub async fn kubelet_configz() -> Result<String> {
    let mut config = api_config(KUBELET_KUBECONFIG).await?;
    config.cluster_url = format!("https://127.0.0.1:{KUBELET_PORT}").parse()?;
    get(config, "/configz").await
}

pub async fn may_read_configz(node: &str) -> Result<bool> {
    let resource = json!({"verb": "get", "resource": "nodes", "subresource": "configz", "name": node});
    let question = serde_json::from_value(json!({"metadata": {}, "spec": {"resourceAttributes": resource}}))?;
    let reviews = Api::<SelfSubjectAccessReview>::all(api_client(KUBELET_KUBECONFIG).await?);
    let answer = timeout(TIMEOUT, reviews.create(&PostParams::default(), &question)).await??;
    Ok(answer.status.is_some_and(|status| status.allowed))
}

pub async fn get_anonymously(origin: &str, path: &str) -> Result<String> {
    let mut config = Config::new(origin.parse()?);
    config.root_cert = Some(Vec::new());
    config.default_retry = false;
    get(config, path).await.map_err(|error| match error.downcast_ref() {
        Some(kube::Error::Api(status)) => anyhow::anyhow!("{}", failed_checks(&status.message)),
        _ => error,
    })
}

/// A health page lists every check, and the few that fail are what matters.
fn failed_checks(page: &str) -> String {
    let failed = page.split("[-]").skip(1).filter_map(|rest| rest.split([' ', '\n']).next());
    match Vec::from_iter(failed).join(", ") {
        none if none.is_empty() => page.trim().into(),
        informers if informers == "informer-sync" => {
            "its check informer-sync failed, as when etcd holds objects that it has no key to decrypt".into()
        }
        names => format!("its checks {names} failed"),
    }
}

/// Asks that address. Like a kubelet's probe, it does not check the certificate.
pub fn status_of(url: &http::Uri, address: IpAddr) -> Result<http::StatusCode> {
    let (scheme, authority) = url.scheme_str().zip(url.authority()).context("it is no URL")?;
    let port = url.port_u16().unwrap_or(if scheme == "https" { 443 } else { 80 });
    let mut config = Config::new(format!("{scheme}://{}", SocketAddr::new(address, port)).parse()?);
    (config.root_cert, config.accept_invalid_certs, config.default_retry) = (Some(Vec::new()), true, false);
    config.tls_server_name = Some(authority.host().into());
    let path = url.path_and_query().map_or("/", |path| path.as_str());
    let request = http::Request::get(path).header("host", authority.as_str()).body(Vec::new().into())?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let answer = timeout(TIMEOUT, Client::try_from(config)?.send(request)).await.context("it did not answer")?;
        Ok(answer.map_err(|error| anyhow::anyhow!("{}", anyhow::Error::from(error).root_cause()))?.status())
    })
}

/// In DER. It is only looked at, and nothing is sent.
pub fn served_certificate(address: SocketAddr) -> Result<Vec<u8>> {
    let mut config = Config::new(format!("https://{address}").parse()?);
    (config.root_cert, config.accept_invalid_certs) = (Some(Vec::new()), true);
    let mut connection = rustls::ClientConnection::new(config.rustls_client_config()?.into(), address.ip().into())?;
    let mut socket = TcpStream::connect_timeout(&address, TIMEOUT)?;
    socket.set_read_timeout(Some(TIMEOUT))?;
    // etcd hangs up on a client without a certificate, but only after showing its own.
    let handshake = connection.complete_io(&mut socket);
    match connection.peer_certificates() {
        Some([leaf, ..]) => Ok(leaf.to_vec()),
        _ => Err(anyhow::anyhow!(
            "{address} showed no certificate: {}",
            handshake.map_or_else(|error| error.to_string(), |_| "it has none".into())
        )),
    }
}

async fn get(mut config: Config, path: &str) -> Result<String> {
    config.accept_invalid_certs = true;
    let client = Client::try_from(config)?;
    Ok(timeout(TIMEOUT, client.request_text(http::Request::get(path).body(Vec::new())?)).await??)
}

#[test]
fn only_the_checks_that_fail_are_quoted() {
    assert_eq!(
        failed_checks("[+]ping ok\n[-]etcd failed: reason withheld\n[+]log ok\n[-]shutdown failed\n"),
        "its checks etcd, shutdown failed"
    );
    assert!(failed_checks("[+]ping ok\n[-]informer-sync failed: reason withheld\n").contains("no key to decrypt"));
    assert_eq!(failed_checks("Unauthorized\n"), "Unauthorized");
}
