//! Ending one machine, or the whole cluster.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::Google;
use super::api::{Refusal, TIMEOUT, last_part, path, unless};
use super::holdings::{Held, INSTANCES, KINDS, MANAGERS};
use super::shared::SHARED_PROXIES;
use crate::fields::Fields;
use crate::http::wait_for;
use crate::{Instance, Progress};

impl Google {
    pub(super) fn remove_one(&self, instance: &Instance, progress: Progress) -> Result<()> {
        progress(&format!("Ending {}", instance.name));
        let holdings = self.holdings_of(&[MANAGERS, INSTANCES])?;
        for manager in holdings.of_group(MANAGERS, &instance.group) {
            let find = || anyhow::Ok(self.members(manager)?.into_iter().find(|member| member.name() == instance.name));
            if let Some(member) = find()? {
                let body = json!({"instances": [member.0["instance"]], "skipInstancesOnValidationError": true});
                self.api()?.change("POST", &format!("{}/deleteInstances", manager.path()), &body)?;
                return wait_for(&format!("{} to end", instance.name), TIMEOUT, || Ok(find()?.is_none().then_some(())));
            }
        }
        self.delete_all(holdings.all(INSTANCES).filter(|server| server.body["id"] == *instance.id))
    }

    pub(super) fn delete_all<'a>(&self, all: impl IntoIterator<Item = &'a Held>) -> Result<()> {
        let mut begun = Vec::new();
        for held in all {
            begun.extend(unless(Refusal::is_absent, self.api()?.begin("DELETE", held.path(), &Value::Null))?);
        }
        begun.into_iter().try_for_each(|operation| unless(Refusal::is_absent, self.api()?.finish(operation)).map(drop))
    }

    pub(super) fn delete_if_unused(&self, path: &str) -> Result<()> {
        unless(|it| it.is_in_use() || it.is_absent(), self.api()?.change("DELETE", path, &Value::Null)).map(drop)
    }

    pub(super) fn destroy_all(&self, progress: Progress) -> Result<()> {
        let holdings = self.holdings()?;
        if let Some(network) = holdings.all("networks").next() {
            let mut rules = self.api()?.list(&self.collection("firewalls"))?;
            rules.retain(|it| {
                path(it.text("network")) == network.path() && holdings.at(path(it.text("selfLink"))).is_none()
            });
            let held = Vec::from_iter(rules.iter().map(|rule| rule.text("name"))).join(", ");
            let help = "delete the cluster's LoadBalancer Services, or else these, and try again. Nothing was deleted";
            ensure!(
                held.is_empty(),
                "GCE cannot delete {} while it has the firewall rules {held}; {help}",
                network.name()
            );
        }
        progress("Deleting the load balancers, the machines and the firewall");
        for kind in KINDS {
            // A managed group takes its machines along.
            let left = self.holdings_of(&[kind])?;
            self.delete_all(&left.own)?;
        }
        if let Some(network) = &self.section.network {
            let all = self.api()?.list(&self.collection("subnetworks"))?;
            for shared in
                all.iter().filter(|it| it["description"] == SHARED_PROXIES && last_part(it.text("network")) == network)
            {
                self.delete_if_unused(path(shared.text("selfLink")))?;
            }
        }
        self.delete_account()
    }

    pub(super) fn left_behind(&self) -> Result<Vec<String>> {
        let (mut lines, tags) = (Vec::new(), self.node_tags());
        // Of what the controller makes for a Service, only the firewall rule tells whose it is.
        for rule in self.api()?.list(&self.collection("firewalls"))? {
            let about: Value = serde_json::from_str(rule.text("description")).unwrap_or_default();
            let is_for_nodes = rule.texts("targetTags").any(|tag| tags.iter().any(|own| own == tag));
            if let Some(name) = rule.text("name").strip_prefix("k8s-fw-").filter(|_| is_for_nodes) {
                lines.push(format!("load balancer {name} of the Service {}", about.text("kubernetes.io/service-name")));
            }
        }
        let holdings = self.holdings_of(&[INSTANCES])?;
        let attached =
            holdings.own.iter().flat_map(|it| it.body.list("disks")).filter(|disk| disk["autoDelete"] != true);
        let made = self.disks(&format!("labels.{} eq {}", crate::volumes::DISK_LABEL, self.spec.name))?;
        let links = attached.map(|disk| disk.text("source")).chain(made.iter().map(|disk| disk.text("selfLink")));
        lines.extend(BTreeSet::from_iter(links.map(|link| format!("disk {}", path(link)))));
        Ok(lines)
    }
}
