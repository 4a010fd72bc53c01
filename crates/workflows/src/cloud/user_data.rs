//! The script with which a cloud starts a machine. Its only secret is the group's join token.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::OnceLock;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use kubeplumb_cluster::Trust;
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_infra::{CloudAccount, Layout, host_needs};
use kubeplumb_node::artifact_server;
use kubeplumb_protocol::file_digest;
use kubeplumb_spec::Spec;

use super::joiner::{SCRIPT, Ticket, UNIT};

pub const OWN_PROGRAM: &str = "/proc/self/exe";

/// What the groups' scripts have in common.
pub struct Terms {
    pub endpoint: String,
    /// The cluster's CA certificate.
    pub authority: String,
    pub trust: Trust,
    pub artifact_servers: Vec<Ipv4Addr>,
}

impl Terms {
    /// By group.
    pub fn scripts(
        &self,
        spec: &Spec,
        account: &CloudAccount,
        token: impl Fn(&str) -> String,
    ) -> Result<BTreeMap<String, String>> {
        let login = account.login_script()?;
        let cloud = spec.provider.cloud().context("the spec names no cloud")?;
        let ignored_preflight_errors = Layout::of(spec, &spec.kubernetes.to_string()).ignored_preflight_errors;
        let urls = self.artifact_servers.iter().map(|address| format!("http://{address}:{}", artifact_server::PORT));
        let joining = include_str!("join.sh")
            .replace("@SCRIPT@", SCRIPT)
            .replace("@UNIT@", UNIT)
            .replace("@CURL@", artifact_server::CURL)
            .replace("@SHELVES@", &urls.collect::<Vec<_>>().join(" "))
            .replace("@DIGEST@", own_digest()?);
        let mut scripts = BTreeMap::new();
        for group in spec.groups.iter().filter(|group| group.name != CONTROL_PLANE) {
            let ticket = Ticket {
                name_prefix: kubeplumb_clouds::name_prefix(&spec.name, &group.name),
                group: group.name.clone(),
                platform: kubeplumb_render::platform(cloud),
                endpoint: self.endpoint.clone(),
                ca_base64: BASE64_STANDARD.encode(&self.authority),
                token: token(&group.name),
                trust: self.trust.clone(),
                artifact_servers: self.artifact_servers.clone(),
                needs: host_needs(spec, group),
                ignored_preflight_errors: ignored_preflight_errors.clone(),
            };
            // It is one line, in a document that the shell does not expand, and it goes in last.
            let joining = joining.replace("@TICKET@", &serde_json::to_string(&ticket)?);
            scripts.insert(group.name.clone(), login.clone() + joining.trim_start_matches("#!/bin/sh\n"));
        }
        scripts.insert(CONTROL_PLANE.into(), login);
        Ok(scripts)
    }
}

pub fn own_digest() -> Result<&'static str> {
    static DIGEST: OnceLock<String> = OnceLock::new();
    if let Some(digest) = DIGEST.get() {
        return Ok(digest);
    }
    let digest = file_digest(OWN_PROGRAM.as_ref())?;
    Ok(DIGEST.get_or_init(|| digest))
}
