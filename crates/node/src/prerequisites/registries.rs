//! Logs in to each registry whose CA or password is new, so that a wrong one is named before any pull needs it.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use kubeplumb_protocol::{Bundle, Probe, Secrets};
use serde_json::Value;
use ureq::Agent;
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};

pub fn check(old: &Bundle, new: &Bundle, secrets: &Secrets) -> Result<()> {
    let bytes = |path: &str| new.files.get(path).and_then(|file| secrets.bytes(&file.content));
    for (name, setting) in &new.settings {
        let (Some(host), Probe::Mirror { path }) = (name.strip_prefix("containerd.registries."), &setting.probe) else {
            continue;
        };
        if old.settings.get(name) == Some(setting) {
            continue;
        }
        // The parser's own message could quote the password.
        let hosts: Option<Value> = bytes(path).and_then(|text| toml::from_slice(text).ok());
        let hosts = hosts.with_context(|| format!("{path} is missing or damaged"))?;
        let origin = format!("https://{}", if host == "docker.io" { "registry-1.docker.io" } else { host });
        log_in(&origin, hosts["ca"].as_str().and_then(bytes), hosts["header"]["authorization"].as_str())
            .with_context(|| name.clone())?;
    }
    Ok(())
}

/// Only a refusal fails. A registry that does not answer may be behind containerd's proxy, or yet to be set up.
fn log_in(origin: &str, ca: Option<&[u8]>, login: Option<&str>) -> Result<()> {
    let certificates = parse_pem(ca.unwrap_or_default()).flatten().filter_map(|item| match item {
        PemItem::Certificate(certificate) => Some(certificate),
        _ => None,
    });
    let roots = if ca.is_some() { RootCerts::from(certificates) } else { RootCerts::PlatformVerifier };
    let config = Agent::config_builder().tls_config(TlsConfig::builder().root_certs(roots).build()).proxy(None);
    let agent: Agent = config.http_status_as_error(false).timeout_global(Some(Duration::from_secs(10))).build().into();
    let get = |url: &str| login.iter().fold(agent.get(url), |request, login| request.header("authorization", *login));

    let mut reply = match get(&format!("{origin}/v2/")).call() {
        Ok(reply) => reply,
        Err(error) if error.to_string().contains("UnknownIssuer") || error.to_string().contains("BadSignature") => {
            bail!("the certificate of {origin} is from an unknown authority: give that as `ca`")
        }
        Err(_) => return Ok(()),
    };
    let challenge =
        reply.headers().get("www-authenticate").and_then(|it| it.to_str().ok()).unwrap_or_default().to_owned();
    let part = |key: &str| challenge.split_once(&format!("{key}=\""))?.1.split('"').next();
    if challenge.to_lowercase().starts_with("bearer ") {
        let realm = part("realm").filter(|realm| realm.starts_with("https://"));
        let asked =
            realm.and_then(|realm| get(realm).query("service", part("service").unwrap_or_default()).call().ok());
        let Some(token) = asked else { return Ok(()) };
        reply = token;
    }
    ensure!(login.is_none() || reply.status() != 401, "{origin} refuses the username or the password");
    Ok(())
}
