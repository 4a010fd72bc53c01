//! The script with which a cloud starts a machine. Its only secret is the group's join token.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use kubeplumb_clouds::InfraSpec;
use kubeplumb_cluster::join_token::Tokens;
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_infra::{Architecture, CloudAccount, Layout, node_binary, preparation};
use kubeplumb_plan::cloud::joining_trust;
use kubeplumb_plan::{ENDPOINT, Plan};
use kubeplumb_protocol::{JoinConfig, Trust};
use kubeplumb_spec::Spec;

use crate::ClusterHandle;
use crate::home::{AUTHORITY, Home};

/// What the groups' scripts have in common.
pub struct UserData {
    pub endpoint: String,
    /// The cluster's CA certificate.
    pub authority: String,
    pub trust: Trust,
    pub artifact_servers: Vec<Ipv4Addr>,
}

impl UserData {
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
        let urls =
            self.artifact_servers.iter().map(|address| format!("http://{address}:{}", JoinConfig::ARTIFACT_PORT));
        let joining = include_str!("join.sh")
            .replace("@SCRIPT@", JoinConfig::SCRIPT)
            .replace("@UNIT@", JoinConfig::UNIT)
            .replace("@SERVERS@", &urls.collect::<Vec<_>>().join(" "))
            .replace("@DIGEST@", &node_binary(Architecture::OWN)?.digest);
        let mut scripts = BTreeMap::new();
        for group in spec.groups.iter().filter(|group| group.name != CONTROL_PLANE) {
            let config = JoinConfig {
                name_prefix: kubeplumb_clouds::name_prefix(&spec.name, &group.name),
                group: group.name.clone(),
                platform: kubeplumb_render::platform(cloud),
                endpoint: self.endpoint.clone(),
                ca_base64: BASE64_STANDARD.encode(&self.authority),
                token: token(&group.name),
                trust: self.trust.clone(),
                artifact_servers: self.artifact_servers.clone(),
                prepare: preparation(spec, group),
                ignored_preflight_errors: ignored_preflight_errors.clone(),
            };
            // It is one line, in a document that the shell does not expand, and it goes in last.
            let joining = joining.replace("@CONFIG@", &serde_json::to_string(&config)?);
            scripts.insert(group.name.clone(), login.clone() + joining.trim_start_matches("#!/bin/sh\n"));
        }
        scripts.insert(CONTROL_PLANE.into(), login);
        Ok(scripts)
    }
}

/// The machines that the cluster should have, with the user data of new ones.
pub fn infra_spec(
    spec: &Spec,
    home: &Home,
    account: &CloudAccount,
    endpoint: &str,
    trust: Trust,
    tokens: &Tokens,
) -> Result<InfraSpec> {
    let control_plane = account.status()?.instances.into_iter().filter(|instance| instance.group == CONTROL_PLANE);
    let mut artifact_servers: Vec<_> = control_plane.filter_map(|instance| instance.private).collect();
    artifact_servers.sort();
    let authority = fs_err::read_to_string(home.path(AUTHORITY))?;
    let user_data = UserData { endpoint: endpoint.into(), authority, trust, artifact_servers };
    Ok(InfraSpec {
        user_data: user_data.scripts(spec, account, |group| tokens[group].reveal())?,
        ..account.infra_spec(&[])?
    })
}

/// The same, for a running cluster's plan.
pub fn planned(plan: &Plan, spec: &Spec, cluster: &ClusterHandle) -> Result<InfraSpec> {
    let (account, cloud) = cluster.cloud().zip(plan.observed.cloud.as_ref()).context("no cloud makes the machines")?;
    let trust = joining_trust(&plan.desired, &plan.observed.snapshot);
    infra_spec(spec, &cluster.home, account, &plan.desired.fixed[ENDPOINT], trust, &cloud.tokens)
}
