//! Bringing the resources to what the spec asks for.

use anyhow::{Context, Result, bail};
use kubeplumb_spec::{CONTROL_PLANE_GROUP, Group};
use serde_json::{Value, json};

use super::api::{TIMEOUT, path};
use super::holdings::{BACKENDS, Held, Holdings, INSTANCES, MANAGERS, TEMPLATES};
use super::machines::{spread, starts_in_steps};
use super::resolve::Site;
use super::shared::Resource;
use super::{Google, MOST_USER_DATA};
use crate::fields::Fields;
use crate::groups::{emptiest, groups_to_build, is_control_plane, listed, size_owed};
use crate::http::wait_for;
use crate::lookup::Causes;
use crate::{InfraSpec, Progress};

/// A method, a path and a body.
pub type Change = (&'static str, String, Value);

impl Google {
    /// All that can be refused before anything is changed.
    pub(super) fn prepare(&self) -> Result<(Site, Holdings)> {
        let (site, holdings) = (self.resolve()?, self.holdings()?);
        let managers = self
            .spec
            .groups
            .iter()
            .flat_map(|group| group.order.zones.iter().map(|zone| self.manager(&group.name, zone, "", 0, false)));
        for resource in self.shared(&site, &holdings)?.into_iter().flatten().chain(managers) {
            holdings.refuse_foreign(&resource.path())?;
        }
        Ok((site, holdings))
    }

    pub(super) fn build_all(&self, infra_spec: &InfraSpec, progress: Progress) -> Result<()> {
        let groups = groups_to_build(&self.spec, infra_spec, "gce", MOST_USER_DATA)?;
        let (site, holdings) = self.prepare()?;
        progress("Setting up the network, the firewall and the API's load balancers");
        self.make_account()?;
        for step in self.shared(&site, &holdings)? {
            self.change_all(step.iter().filter_map(|resource| put(resource, &holdings)))?;
        }
        progress("Setting up what each group's new machines get");
        let templates: Vec<_> =
            groups.iter().map(|(group, script)| self.instance_template(&site, group, script)).collect();
        self.change_all(templates.iter().filter_map(|template| put(template, &holdings)))?;
        let current: Vec<_> = groups.iter().zip(&templates).map(|((group, _), it)| (*group, it.path())).collect();
        let newest = holdings.of_group(TEMPLATES, CONTROL_PLANE_GROUP).pop().map(|template| template.path());
        let of_servers = current.iter().find(|(group, _)| is_control_plane(group)).map(|(_, path)| &**path).or(newest);
        self.build_servers(infra_spec, of_servers, &holdings, progress)?;
        let mut awaited = Vec::new();
        for (group, template) in current.iter().filter(|(group, _)| !is_control_plane(group)) {
            if self.build_group(group, template, &holdings, progress)? || group.order.autoscale.is_none() {
                awaited.push(&group.name);
            }
        }
        let holdings = self.holdings_of(&[MANAGERS, TEMPLATES])?;
        holdings
            .all(MANAGERS)
            .filter(|it| awaited.contains(&&it.mark.group))
            .try_for_each(|it| self.await_machines(it))?;
        self.clear_away(&holdings, of_servers)
    }

    /// They are worked on at the same time.
    pub(super) fn change_all(&self, changes: impl IntoIterator<Item = Change>) -> Result<()> {
        let begun = changes.into_iter().map(|(method, path, body)| self.api()?.begin(method, &path, &body));
        let mut causes = Causes::default();
        for operation in begun.collect::<Result<Vec<_>>>()? {
            causes.keep(self.api()?.finish(operation));
        }
        causes.finish()
    }

    fn build_servers(
        &self,
        infra_spec: &InfraSpec,
        template: Option<&str>,
        holdings: &Holdings,
        progress: Progress,
    ) -> Result<()> {
        let servers = holdings.of_group(INSTANCES, CONTROL_PLANE_GROUP);
        let mut taken: Vec<_> = servers.iter().map(|server| server.zone()).collect();
        let mut changes = Vec::new();
        for name in infra_spec.control_plane.iter().filter(|name| !servers.iter().any(|server| server.name() == *name))
        {
            let zone =
                emptiest(&self.spec.groups[0].order.zones, |zone| taken.iter().filter(|it| **it == zone).count());
            let zone = infra_spec.placed.get(name).map_or(zone, String::as_str);
            taken.push(zone);
            let (server, query) = self.server(name, zone, template.context("the control plane has no user data")?);
            holdings.refuse_foreign(&server.path())?;
            progress(&format!("Starting {name} in {zone}"));
            changes.push(("POST", server.collection + &query, server.body));
        }
        self.change_all(changes)?;
        for (group, server) in self.missing_backends(&self.holdings_of(&[INSTANCES, BACKENDS])?)? {
            let body = json!({"instances": [{"instance": server.body["selfLink"]}]});
            self.api()?.change("POST", &format!("{}/addInstances", group.path()), &body)?;
        }
        Ok(())
    }

    /// Whether it grows.
    fn build_group(&self, group: &Group, template: &str, holdings: &Holdings, progress: Progress) -> Result<bool> {
        let (managers, zones) = (holdings.of_group(MANAGERS, &group.name), &group.order.zones);
        let had: Vec<_> = zones.iter().map(|zone| managers.iter().find(|manager| manager.zone() == zone)).collect();
        let is_new = had.iter().any(Option::is_none) && managers.iter().all(|manager| manager.mark.starting);
        let starting = is_new && starts_in_steps(group);
        let present = managers.iter().map(|manager| manager.size()).sum();
        let more = size_owed(group, present, is_new) - present;
        if more > 0 {
            progress(&format!("Growing {} to {}", group.name, present + more));
        }
        let sizes = spread(zones, had.iter().map(|it| it.map_or(0, |manager| manager.size())).collect(), more);
        let each = || zones.iter().zip(&had).zip(&sizes);
        let missing = each().filter(|((_, had), _)| had.is_none());
        self.change_all(missing.filter_map(|((zone, _), size)| {
            put(&self.manager(&group.name, zone, template, *size, starting), holdings)
        }))?;
        self.change_all(managers.iter().filter(|manager| manager.template() != template).map(|manager| {
            ("POST", format!("{}/setInstanceTemplate", manager.path()), json!({"instanceTemplate": template}))
        }))?;
        let short = each().filter_map(|((_, had), size)| Some((had.filter(|manager| manager.size() < *size)?, size)));
        self.change_all(
            short.map(|(manager, size)| ("POST", format!("{}/resize?size={size}", manager.path()), Value::Null)),
        )?;
        if starting || managers.iter().any(|manager| manager.mark.starting) {
            self.mark_started(&group.name)?;
        }
        Ok(more > 0)
    }

    fn mark_started(&self, group: &str) -> Result<()> {
        // A patch needs the newest fingerprint.
        let holdings = self.holdings_of(&[MANAGERS])?;
        let description = json!(self.mark(group)).to_string();
        self.change_all(holdings.of_group(MANAGERS, group).into_iter().filter(|it| it.mark.starting).map(|it| {
            let patch = json!({"name": it.name(), "description": description, "fingerprint": it.body["fingerprint"]});
            ("PATCH", it.path().to_owned(), patch)
        }))
    }

    fn await_machines(&self, manager: &Held) -> Result<()> {
        let group = &manager.mark.group;
        wait_for(&format!("the machines of {group}"), TIMEOUT, || {
            let mut coming = self.members(manager)?;
            coming.retain(|member| member.is("CREATING"));
            let errors = coming.iter().flat_map(|member| member.0["lastAttempt"]["errors"].list("errors"));
            if let Some(reason) = errors.map(|error| error.text("message")).next() {
                bail!("GCE cannot start a machine of {group}, and will keep trying: {reason}");
            }
            Ok(coming.is_empty().then_some(()))
        })
    }

    /// Deletes the empty managed groups that the spec has no place for, and the templates that nothing uses.
    fn clear_away(&self, holdings: &Holdings, of_servers: Option<&str>) -> Result<()> {
        let is_in_spec = |manager: &Held| {
            let mut groups = self.spec.groups.iter().filter(|group| group.name == manager.mark.group);
            groups.any(|group| group.order.zones.iter().any(|zone| zone == manager.zone()))
        };
        let (kept, spent): (Vec<_>, Vec<_>) = holdings.all(MANAGERS).partition(|it| is_in_spec(it) || it.size() > 0);
        self.delete_all(spent)?;
        let used: Vec<_> = kept.iter().map(|manager| manager.template()).chain(of_servers).collect();
        for template in holdings.all(TEMPLATES).filter(|template| !used.contains(&template.path())) {
            self.delete_if_unused(template.path())?;
        }
        Ok(())
    }
}

/// What makes it, or brings the fields that an edit can reach up to date.
fn put(wanted: &Resource, holdings: &Holdings) -> Option<Change> {
    let Some(held) = holdings.at(&wanted.path()) else {
        return Some(("POST", wanted.collection.clone(), wanted.body.clone()));
    };
    let ranges = |body: &Value| listed(body.texts("sourceRanges"));
    let groups = |body: &Value| listed(body.list("backends").iter().map(|backend| path(backend.text("group"))));
    let mut patch = if ranges(&wanted.body) != ranges(&held.body) {
        json!({"sourceRanges": wanted.body["sourceRanges"]})
    } else if groups(&wanted.body) != groups(&held.body) {
        json!({"backends": wanted.body["backends"], "fingerprint": held.body["fingerprint"]})
    } else {
        return None;
    };
    patch["name"] = held.name().into();
    Some(("PATCH", wanted.path(), patch))
}
