//! Who may reach the control plane, as Neutron and Octavia enforce it. Heat does not notice an edit there.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use ureq::http::Method;

use super::Cluster;
use super::session::Service::{self, Neutron, Octavia};
use super::session::{Session, accepted, items, text};
use super::stack::Stack;
use crate::groups::listed;
use crate::http::wait_for;

const ANYONE: &str = "0.0.0.0/0";
/// A watch may be silent for this long. Heat has no property for it.
const IDLE_MILLISECONDS: u64 = 3_600_000;
const IDLE_KEYS: [&str; 2] = ["timeout_client_data", "timeout_member_data"];

/// Each is null where there is none, as a listener is on OVN, which leaves it all to the group.
struct Firewall {
    group: Value,
    listener: Value,
}

impl Firewall {
    fn read(session: &Session, stack: &Stack) -> Result<Self> {
        let read = |resource, service, collection: &str, key: &str| -> Result<Value> {
            let Some(id) = stack.id_of(session, resource)? else { return Ok(Value::Null) };
            Ok(session.get_if_there(service, &format!("{collection}/{id}"))?.unwrap_or_default()[key].take())
        };
        let site = &stack.layout.record.site;
        Ok(Self {
            group: read("control_plane", Neutron, "/security-groups", "security_group")?,
            listener: match site.has_balancer && !site.has_ovn() {
                true => read("api_listener", Octavia, "/lbaas/listeners", "listener")?,
                false => Value::Null,
            },
        })
    }

    fn rules(&self) -> impl Iterator<Item = &Value> {
        items(&self.group["security_group_rules"]).filter(|rule| rule["direction"] == "ingress")
    }

    fn listeners_sources(&self) -> Vec<String> {
        let sources = Vec::from_iter(items(&self.listener["allowed_cidrs"]).map(text));
        if sources.is_empty() && !self.listener.is_null() { vec![ANYONE.into()] } else { sources }
    }
}

fn source(rule: &Value) -> String {
    let named = ["remote_ip_prefix", "remote_group_id", "remote_address_group_id"].map(|key| rule[key].as_str());
    named.into_iter().flatten().next().unwrap_or(if rule["ethertype"] == "IPv6" { "::/0" } else { ANYONE }).into()
}

/// Without the subnet, where only the load balancer needs it.
pub fn allowed_from(session: &Session, stack: &Stack) -> Result<Option<String>> {
    let (firewall, record) = (Firewall::read(session, stack)?, &stack.layout.record);
    let is_implied = |from: &String| !record.allow_from.contains(from) && record.api_sources().contains(&**from);
    Ok(listed(firewall.rules().map(source).chain(firewall.listeners_sources()).filter(|from| !is_implied(from))))
}

impl Cluster {
    pub fn mend_firewall(&self, session: &Session) -> Result<()> {
        let Some(stack) = self.stack(session)? else { return Ok(()) };
        let (firewall, record) = (Firewall::read(session, &stack)?, &stack.layout.record);
        let change = |service: Service, method, path: &str, body: Option<Value>| {
            accepted(service, path, &session.send(service, method, path, body.as_ref())?).map(drop)
        };
        let is = |rule: &Value, (port, from): (u16, &str)| {
            rule["port_range_min"] == port && rule["port_range_max"] == port && source(rule) == from
        };
        let wanted = record.openings();
        for &(port, from) in wanted.iter().filter(|it| !firewall.rules().any(|rule| is(rule, **it))) {
            let rule = json!({"security_group_rule": {
                "security_group_id": firewall.group["id"], "direction": "ingress", "protocol": "tcp",
                "port_range_min": port, "port_range_max": port, "remote_ip_prefix": from,
            }});
            change(Neutron, Method::POST, "/security-group-rules", Some(rule))?;
        }
        let sources = record.api_sources();
        for rule in firewall.rules().filter(|rule| !sources.contains(&*source(rule))) {
            change(Neutron, Method::DELETE, &format!("/security-group-rules/{}", text(&rule["id"])), None)?;
        }

        let listener = &firewall.listener;
        let is_patient = IDLE_KEYS.iter().all(|key| listener[key].as_u64() >= Some(IDLE_MILLISECONDS));
        if listener.is_null() || is_patient && listed(firewall.listeners_sources()) == listed(&sources) {
            return Ok(());
        }
        let [client, member] = IDLE_KEYS;
        let body =
            json!({"listener": {"allowed_cidrs": sources, client: IDLE_MILLISECONDS, member: IDLE_MILLISECONDS}});
        change(Octavia, Method::PUT, &format!("/lbaas/listeners/{}", text(&listener["id"])), Some(body))?;
        let balancer = format!("/lbaas/loadbalancers/{}", text(&listener["loadbalancers"][0]["id"]));
        wait_for("the API's load balancer", Duration::from_secs(600), || {
            let status = text(&session.get(Octavia, &balancer)?["loadbalancer"]["provisioning_status"]);
            ensure!(status != "ERROR", "the API's load balancer has failed; ask the cloud's operator why");
            Ok((status == "ACTIVE").then_some(()))
        })
    }
}
