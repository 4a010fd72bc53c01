//! What the cloud controller needs: its configuration, and a credential of the cluster's own.

use anyhow::{Context, Result};
use serde_json::json;
use ureq::http::Method;

use super::Cluster;
use super::credentials::application_login;
use super::session::Service::{Cinder, Keystone, Octavia};
use super::session::{Session, accepted, escaped, items, text};
use crate::{ConfigKey, Found, Progress};

/// Keys of `Found`. Those that are not named here are keys of the file.
pub const PROJECT: &str = "project";
pub const REGION: &str = "region";
const ID: &str = "application-credential-id";
const SECRET: &str = "application-credential-secret";
/// A credential belongs to the user who made it.
const USER: &str = "user";
const SUBNET: &str = "subnet-id";
const FLOATING: &str = "floating-network-id";

impl Cluster {
    pub fn entries(&self, found: &Found) -> Vec<ConfigKey> {
        let has = |key: &&str| found.0.contains_key(*key);
        let mut entries = ["auth-url", REGION, ID].map(|key| ConfigKey::from(found, "Global", key)).to_vec();
        entries.push(ConfigKey::from(found, "Global", SECRET).secret());
        let optional = ["os-endpoint-type", "cafilecontents", "tls-insecure"];
        entries.extend(optional.into_iter().filter(has).map(|key| ConfigKey::from(found, "Global", key)));

        let mut keys = vec!["enabled"];
        if !self.has_own_hosts() || self.section.network.is_some() || self.section.subnet.is_some() {
            keys.push(SUBNET);
        }
        // Until the cloud has been asked, it is taken to have an external network.
        if has(&FLOATING) || !has(&"enabled") {
            keys.push(FLOATING);
        }
        entries.extend(keys.into_iter().map(|key| ConfigKey::from(found, "LoadBalancer", key)));
        entries
    }

    pub fn look_around(&self, session: &Session, known: &Found) -> Result<Found> {
        self.check_volume_driver(session)?;
        let existing = self.existing_subnet(session)?;
        let floating = self.external_network(session, existing.as_ref())?;
        let subnet = match existing {
            Some(existing) => Some(existing.subnet.to_string()),
            None if self.has_own_hosts() => None,
            // Heat may show no outputs while it changes a stack.
            None => (self.stack(session)?)
                .and_then(|stack| stack.output("subnet").map(String::from).or(known.0.get(SUBNET).cloned())),
        };
        let interface = session.credentials.interface();
        let mut values = vec![
            ("auth-url", Some(session.auth_url.clone())),
            (REGION, Some(session.region.clone())),
            ("os-endpoint-type", (interface != "public").then(|| interface.into())),
            ("cafilecontents", session.authority.as_deref().map(certificates)),
            ("tls-insecure", session.credentials.is_insecure().then(|| "true".into())),
            // Without Octavia the default ends the controller.
            ("enabled", Some(session.has(Octavia).to_string())),
            (SUBNET, subnet),
            (FLOATING, floating.map(|id| id.to_string())),
            (PROJECT, known.0.get(PROJECT).cloned()),
        ];
        if works(session, known)? {
            values.extend([ID, SECRET, USER].map(|key| (key, known.0.get(key).cloned())));
        }
        Ok(Found(values.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect()))
    }

    pub fn add_credential(&self, session: &Session, found: &mut Found) -> Result<()> {
        found.0.insert(PROJECT.into(), session.project());
        if found.0.contains_key(SECRET) {
            return Ok(());
        }
        // Keystone shows a secret only once.
        self.delete_own_credential(session)?;
        let mut roles: Vec<_> = items(&session.identity["roles"]).map(|role| text(&role["name"])).collect();
        if roles.iter().any(|role| role == "member") {
            roles.retain(|role| !["admin", "manager", "service"].contains(&role.as_str()));
        }
        let body = json!({"application_credential": {
            "name": self.credential_name(),
            "description": format!("For the cloud controller of the cluster {}", self.spec.name),
            "roles": roles.iter().map(|name| json!({"name": name})).collect::<Vec<_>>(),
        }});
        let user = text(&session.identity["user"]["id"]);
        let path = credentials_of(&user);
        let made = accepted(Keystone, &path, &session.send(Keystone, Method::POST, &path, Some(&body))?).context(
            "cannot make the cluster's application credential; log in with a password or a token, which may make one",
        )?;
        let made = &made["application_credential"];
        let values = [(ID, text(&made["id"])), (SECRET, text(&made["secret"])), (USER, user)];
        found.0.extend(values.map(|(key, value)| (key.into(), value)));
        Ok(())
    }

    pub fn delete_credential(&self, session: &Session, known: &Found, progress: Progress) -> Result<()> {
        self.delete_own_credential(session)?;
        if let Some((user, id)) = known.0.get(USER).zip(known.0.get(ID))
            && works(session, known)?
            && !session.send(Keystone, Method::DELETE, &format!("{}/{id}", credentials_of(user)), None)?.is_success()
        {
            progress(&format!("the application credential {id} stays: only the user {user} can delete it"));
        }
        Ok(())
    }

    /// The controllers mark what they make with the cluster's name.
    pub fn workloads_resources(&self, session: &Session) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        if session.has(Octavia) {
            let path = format!("/lbaas/loadbalancers?project_id={}", session.project());
            let prefix = format!("kube_service_{}_", self.spec.name);
            let balancers = session.list(Octavia, &path, "loadbalancers")?;
            let ours = balancers.iter().filter(|it| text(&it["name"]).starts_with(&prefix));
            lines.extend(ours.map(|it| format!("load balancer {} ({})", text(&it["name"]), text(&it["id"]))));
        }
        if session.has(Cinder) {
            let volumes = session.list(Cinder, "/volumes/detail", "volumes")?;
            let ours =
                volumes.iter().filter(|it| it["metadata"]["cinder.csi.openstack.org/cluster"] == *self.spec.name);
            lines
                .extend(ours.map(|it| format!("volume {} ({}), {}Gi", text(&it["name"]), text(&it["id"]), it["size"])));
        }
        Ok(lines)
    }

    fn credential_name(&self) -> String {
        format!("kubeplumb-{}-{}", self.spec.name, self.owner)
    }

    fn delete_own_credential(&self, session: &Session) -> Result<()> {
        let all = credentials_of(&text(&session.identity["user"]["id"]));
        let named = format!("{all}?name={}", escaped(&self.credential_name()));
        for credential in session.list(Keystone, &named, "application_credentials")? {
            let path = format!("{all}/{}", text(&credential["id"]));
            let reply = session.send(Keystone, Method::DELETE, &path, None)?;
            if reply.status != 404 {
                accepted(Keystone, &path, &reply)?;
            }
        }
        Ok(())
    }
}

/// Asked by logging in, because a colleague's credential is not in the operator's list.
fn works(session: &Session, known: &Found) -> Result<bool> {
    let Some((id, secret)) = known.0.get(ID).zip(known.0.get(SECRET)) else { return Ok(false) };
    let reply = session.try_login(&application_login(json!({"id": id, "secret": secret})))?;
    Ok(!matches!(reply.status, 401 | 404) && accepted(Keystone, "/auth/tokens", &reply).map(|_| true)?)
}

fn credentials_of(user: &str) -> String {
    format!("/users/{user}/application_credentials")
}

/// Such a file may also hold a key, or carriage returns, which the controller's file cannot.
fn certificates(pem: &str) -> String {
    const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
    const END: &str = "-----END CERTIFICATE-----";
    let bodies = pem.split(BEGIN).skip(1).filter_map(|rest| rest.split_once(END));
    bodies.map(|(body, _)| format!("{BEGIN}{}{END}\n", body.replace('\r', ""))).collect()
}
