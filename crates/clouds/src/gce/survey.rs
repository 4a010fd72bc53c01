//! Reading what the cluster has.

use std::collections::BTreeSet;

use anyhow::Result;
use kubeplumb_spec::{Bounds, CONTROL_PLANE_GROUP};
use serde_json::{Value, json};

use super::Google;
use super::api::{last_part, path};
use super::holdings::{BACKENDS, Held, Holdings, INSTANCES, MANAGERS, TEMPLATES};
use super::machines::{AUTOSCALERS_KEY, USER_DATA_KEY, autoscalers};
use super::resolve::Site;
use crate::fields::Fields;
use crate::groups::{Offer, listed};
use crate::{Comparison, Endpoint, InfraSpec, InfraStatus, Instance};

/// One machine of a managed group, which may not exist yet.
pub struct Member(pub Value);

impl Member {
    pub fn name(&self) -> &str {
        last_part(self.0.text("instance"))
    }

    pub fn is(&self, action: &str) -> bool {
        self.0["currentAction"] == action
    }
}

impl Google {
    pub(super) fn members(&self, manager: &Held) -> Result<Vec<Member>> {
        let pages = self.api()?.pages("POST", &format!("{}/listManagedInstances", manager.path()), &Value::Null)?;
        Ok(pages.iter().flat_map(|page| page.list("managedInstances")).cloned().map(Member).collect())
    }

    /// Each control-plane machine that the load balancers lack, after the group that it belongs in.
    pub(super) fn missing_backends<'a>(&self, holdings: &'a Holdings) -> Result<Vec<(&'a Held, &'a Held)>> {
        let mut missing = Vec::new();
        for group in holdings.all(BACKENDS) {
            let pages = self.api()?.pages(
                "POST",
                &format!("{}/listInstances", group.path()),
                &json!({"instanceState": "ALL"}),
            )?;
            let has: Vec<_> =
                pages.iter().flat_map(|page| page.list("items")).map(|it| path(it.text("instance"))).collect();
            let servers = holdings.of_group(INSTANCES, CONTROL_PLANE_GROUP).into_iter();
            missing.extend(
                servers.filter(|it| it.zone() == group.zone() && !has.contains(&it.path())).map(|it| (group, it)),
            );
        }
        Ok(missing)
    }

    pub(super) fn status(&self) -> Result<InfraStatus> {
        let holdings = self.holdings()?;
        let mut status = InfraStatus::default();
        if holdings.own.is_empty() {
            return Ok(status);
        }
        let address = |part| {
            let rule = holdings.all("forwardingRules").find(|rule| rule.name() == self.name(part))?;
            Some(format!("{}:6443", rule.body.text("IPAddress")))
        };
        status.endpoint =
            address("inside").zip(address("outside")).map(|(inside, it)| Endpoint { inside, outside: Some(it) });
        let shared = self.shared(&Site { lacks_proxies: false, ..self.assumed_site()? }, &holdings)?;
        status.is_unfinished = shared.iter().flatten().any(|it| holdings.at(&it.path()).is_none())
            || !self.missing_backends(&holdings)?.is_empty()
            || holdings.of_group(TEMPLATES, CONTROL_PLANE_GROUP).len() != 1;
        let mut leaving = BTreeSet::new();
        for manager in holdings.all(MANAGERS) {
            *status.sizes.entry(manager.mark.group.clone()).or_default() += manager.size();
            let mark = holdings.at(manager.template()).map(|template| template.mark.clone()).unwrap_or_default();
            let others = holdings.of_group(MANAGERS, &manager.mark.group);
            let is_alike =
                |zone: &String| others.iter().any(|it| it.zone() == zone && it.template() == manager.template());
            let members = self.members(manager)?;
            status.is_unfinished |= manager.mark.starting || !mark.zones.iter().all(is_alike);
            status.is_unfinished |= mark.bounds.is_none() && members.iter().any(|member| member.is("CREATING"));
            leaving.extend(members.iter().filter(|member| member.is("DELETING")).map(|it| it.name().to_owned()));
        }
        status.instances = holdings.all(INSTANCES).filter(|it| !leaving.contains(it.name())).map(instance).collect();
        Ok(status)
    }

    pub(super) fn comparisons(&self, infra_spec: &InfraSpec) -> Result<Vec<Comparison>> {
        let holdings = self.holdings_of(&[MANAGERS, TEMPLATES, "firewalls"])?;
        let firewall = holdings.all("firewalls").find(|rule| rule.name() == self.name("allow-from"));
        let mut all = vec![Comparison {
            group: String::new(),
            setting: format!("{}.allowFrom", self.cloud.key),
            wanted: listed(&self.cloud.allow_from),
            found: firewall.and_then(|rule| listed(rule.body.texts("sourceRanges"))),
        }];
        all.push(Comparison {
            group: CONTROL_PLANE_GROUP.into(),
            setting: "serviceAccount.role".into(),
            wanted: Some(self.role()),
            found: self.granted_roles()?,
        });
        for group in &self.spec.groups {
            let wanted = Offer::of(group, &self.image(group), group.order.zones.clone(), infra_spec);
            let template = match holdings.of_group(MANAGERS, &group.name).first() {
                Some(manager) => holdings.at(manager.template()),
                None => {
                    holdings.of_group(TEMPLATES, CONTROL_PLANE_GROUP).pop().filter(|it| it.mark.group == group.name)
                }
            };
            let wanted = Offer { node_template: autoscalers(group), ..wanted };
            all.extend(wanted.compare(&template.map(offer).unwrap_or_default(), &group.name));
        }
        Ok(all)
    }
}

pub fn instance(held: &Held) -> Instance {
    let interface = &held.body["networkInterfaces"][0];
    Instance {
        name: held.name().into(),
        group: held.mark.group.clone(),
        id: held.body.text("id").into(),
        private: interface.text("networkIP").parse().ok(),
        public: interface["accessConfigs"][0].text("natIP").parse().ok(),
    }
}

fn offer(template: &Held) -> Offer {
    let machine = &template.body["properties"];
    let disk = |number: usize| &machine["disks"][number]["initializeParams"];
    let metadata =
        |key| machine["metadata"].list("items").iter().find(|it| it["key"] == key).map(|it| it.text("value").into());
    Offer {
        machine_type: Some(machine.text("machineType").into()),
        image: Some(path(disk(0).text("sourceImage")).into()),
        root_gib: disk(0).number("diskSizeGb"),
        data_gib: disk(1).number("diskSizeGb"),
        zones: template.mark.zones.clone(),
        autoscale: template.mark.bounds.map(|(min, max)| Bounds { min, max }),
        node_template: metadata(AUTOSCALERS_KEY),
        user_data: metadata(USER_DATA_KEY),
    }
}
