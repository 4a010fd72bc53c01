//! What the cloud controller needs: its configuration, and a credential of the cluster's own.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use ureq::http::Method;

use super::credentials::application_login;
use super::session::Service::{Cinder, Keystone, Neutron, Octavia};
use super::session::{Session, accepted, escaped, items, text};
use super::{Cluster, access_rules};
use crate::driver::survivors_if_known;
use crate::volumes::{HAS_VOLUME_DRIVER, TOPOLOGY};
use crate::{ConfigKey, Found, Progress};

/// Keys of `Found`. Those that are not named here are keys of the file.
pub const PROJECT: &str = "project";
pub const REGION: &str = "region";
const ID: &str = "application-credential-id";
const SECRET: &str = "application-credential-secret";
/// A credential belongs to the user who made it.
const USER: &str = "user";
/// What the credential's access rules allow: `balancers`, `volumes` too, or without rules `all`.
const REACH: &str = "reach";
pub const PROVIDER: &str = "lb-provider";
const INTERNAL: &str = "internal-lb";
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
        let mut defaults = Vec::new();
        if let Some(provider) = found.0.get(PROVIDER) {
            defaults.push((PROVIDER, provider.as_str()));
            if provider == "ovn" {
                // It keeps the client's address, which only a security group of the Service's own lets in.
                defaults.extend([("lb-method", "SOURCE_IP_PORT"), ("manage-security-groups", "true")]);
            }
        }
        // Without one, a Service that keeps traffic on its pods' nodes is also sent to the others.
        defaults.push(("create-monitor", "true"));
        defaults.extend(has(&INTERNAL).then_some((INTERNAL, "true")));
        entries.extend(defaults.into_iter().map(|(key, it)| ConfigKey::known("LoadBalancer", key, it).by_default()));
        entries
    }

    pub fn look_around(&self, session: &Session, known: &Found) -> Result<Found> {
        self.check_volume_driver(session, known)?;
        let existing = self.existing_subnet(session)?;
        let floating = self.external_network(session, existing.as_ref())?;
        let balancers = self.balancers(session, known)?;
        // No router leads to a provider network, so a load balancer there can get no floating IP.
        let is_external = |network: &str| {
            anyhow::Ok(session.get(Neutron, &format!("/networks/{network}"))?["network"]["router:external"] == true)
        };
        let is_internal = existing.as_ref().filter(|_| floating.is_none()).map(|it| is_external(&it.network));
        let is_internal = is_internal.transpose()? == Some(true);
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
            ("enabled", Some(balancers.is_enabled.to_string())),
            (PROVIDER, balancers.provider),
            (INTERNAL, is_internal.then(|| "true".into())),
            (HAS_VOLUME_DRIVER, Some(self.has_volume_driver().to_string())),
            (TOPOLOGY, self.topology(session, known)?),
            (SUBNET, subnet),
            (FLOATING, floating.map(|id| id.to_string())),
            (PROJECT, known.0.get(PROJECT).cloned()),
        ];
        let falls_short = self.has_volume_driver() && known.0.get(REACH).is_some_and(|it| it == "balancers");
        if !falls_short && works(session, known)? {
            values.extend([ID, SECRET, USER, REACH].map(|key| (key, known.0.get(key).cloned())));
        }
        Ok(Found(values.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect()))
    }

    pub fn add_credential(&self, session: &Session, found: &mut Found) -> Result<()> {
        found.0.insert(PROJECT.into(), session.project());
        if found.0.contains_key(SECRET) {
            return Ok(());
        }
        let has_volumes = self.has_volume_driver();
        self.make_credential(session, Some(access_rules::rules(has_volumes)), found)?;
        let is_narrow = access_rules::are_understood(found, has_volumes)?;
        if !is_narrow {
            self.make_credential(session, None, found)?;
        }
        let narrow = if has_volumes { "volumes" } else { "balancers" };
        found.0.insert(REACH.into(), if is_narrow { narrow } else { "all" }.into());
        Ok(())
    }

    fn make_credential(&self, session: &Session, rules: Option<Value>, found: &mut Found) -> Result<()> {
        // Keystone shows a secret only once.
        self.delete_own_credential(session)?;
        let mut roles: Vec<_> = items(&session.identity["roles"]).map(|role| text(&role["name"])).collect();
        if roles.iter().any(|role| role == "member") {
            roles.retain(|role| !["admin", "manager", "service"].contains(&role.as_str()));
        }
        let mut body = json!({"application_credential": {
            "name": self.credential_name(),
            "description": format!("For the cloud controller of the cluster {}", self.spec.name),
            "roles": roles.iter().map(|name| json!({"name": name})).collect::<Vec<_>>(),
        }});
        if let Some(rules) = rules {
            body["application_credential"]["access_rules"] = rules;
        }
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
    pub fn workloads_resources(&self, session: &Session) -> Vec<String> {
        let list = |service, path: &str, key| {
            if session.has(service) { session.list(service, path, key) } else { Ok(Vec::new()) }
        };
        let path = format!("/lbaas/loadbalancers?project_id={}", session.project());
        let balancers = list(Octavia, &path, "loadbalancers").map(|all| {
            let prefix = format!("kube_service_{}_", self.spec.name);
            let ours = all.iter().filter(|it| text(&it["name"]).starts_with(&prefix));
            ours.map(|it| format!("load balancer {} ({})", text(&it["name"]), text(&it["id"]))).collect()
        });
        let volumes = list(Cinder, "/volumes/detail", "volumes").map(|all| {
            let ours = all.iter().filter(|it| it["metadata"]["cinder.csi.openstack.org/cluster"] == *self.spec.name);
            ours.map(|it| format!("volume {} ({}), {}Gi", text(&it["name"]), text(&it["id"]), it["size"])).collect()
        });
        [survivors_if_known("load balancers", balancers), survivors_if_known("volumes", volumes)].concat()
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

/// For one from before credentials had access rules. The controller is without one until a new one has gone round.
pub fn broad_credential(known: &Found) -> Option<String> {
    let id = known.0.get(ID).filter(|_| !known.0.contains_key(REACH))?;
    Some(format!(
        "the cluster's credential may delete any server in the project; after `openstack application credential \
         delete {id}`, `apply` makes a narrower one"
    ))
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
