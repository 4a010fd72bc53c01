//! Reading, making and removing the cluster's machines.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use super::Cluster;
use super::change::{Layout, check_endpoint, vacant};
use super::record::API_PORT;
use super::server::{GROUP_KEY, NAME_KEY, OWNER_KEY};
use super::session::Service::{Glance, Nova};
use super::session::{Session, escaped, items, text};
use super::stack::Stack;
use crate::lookup::Causes;
use crate::{Endpoint, InfraSpec, InfraStatus, Instance, Progress};

type NamesByGroup = BTreeMap<String, Vec<String>>;

impl Cluster {
    pub fn check_machines(&self, session: &Session) -> Result<()> {
        let mut causes = Causes::default();
        let resolved = causes.keep(self.resolve(session));
        if let Some((resolved, stack)) = resolved.zip(causes.keep(self.stack(session))) {
            let live = stack.as_ref().map(|stack| self.instances(session, stack)).transpose()?.unwrap_or_default();
            let old = stack.as_ref().map(|stack| &stack.layout.record);
            let site = self.lasting_site(resolved.site, old, &live);
            causes.keep(site.and_then(|site| check_endpoint(&site, self.spec.groups[0].count as usize)));
        }
        causes.finish()
    }

    pub fn status(&self, session: &Session) -> Result<InfraStatus> {
        let Some(stack) = self.stack(session)? else { return Ok(InfraStatus::default()) };
        let instances = self.instances(session, &stack)?;
        let address = |key| stack.address(key).map(|address| format!("{address}:{API_PORT}"));
        let outside = address("outside");
        let is_whole = outside.is_some() || stack.layout.record.site.external_network.is_none();
        Ok(InfraStatus {
            endpoint: address("inside").filter(|_| is_whole).map(|inside| Endpoint { inside, outside }),
            is_unfinished: !stack.is_finished() || stack.layout.lacks_servers(&instances),
            sizes: stack.layout.intended_sizes(),
            lacks_balancer: !stack.layout.record.site.has_balancer,
            instances,
        })
    }

    pub fn build_machines(&self, session: &Session, infra_spec: &InfraSpec, progress: Progress) -> Result<()> {
        let resolved = self.resolve(session)?;
        let (name, none) = (self.stack_name(), BTreeMap::new());
        let Some(mut stack) = self.idle_stack(session, progress)? else {
            let layout = self.next(resolved, infra_spec, None, &[])?;
            progress(&format!("creating the stack {name}"));
            return self.submit(session, None, &layout, &none).map(drop);
        };
        ensure!(!stack.status().starts_with("DELETE"), "the stack `{name}` is partly deleted; finish with `destroy`");
        let (members, live) = self.census(session, &stack)?;
        let layout = self.next(resolved, infra_spec, Some(&stack.layout), &live)?;
        let removed = vacant(&members, &live);
        let lost_control_plane =
            stack.layout.with_only(&live).record.control_plane != stack.layout.record.control_plane;
        let needs_clearing = lost_control_plane || removed.values().any(|numbers| !numbers.is_empty());
        if !needs_clearing && stack.is_finished() && stack.layout == layout {
            return Ok(());
        }
        check_sources(session, &layout, &live)?;
        // Heat does not notice a server that is gone, and would give a failed one's volume to the next.
        if needs_clearing {
            progress("clearing away the servers that failed or are gone");
            stack = self.submit(session, Some(&stack), &layout.cleared(&live), &removed)?;
        }
        progress(&format!("updating the stack {name}"));
        self.submit(session, Some(&stack), &layout, &none).map(drop)
    }

    pub fn remove_machine(&self, session: &Session, instance: &Instance, progress: Progress) -> Result<()> {
        let Some(stack) = self.idle_stack(session, progress)? else { return Ok(()) };
        let (members, mut live) = self.census(session, &stack)?;
        live.retain(|it| it.id != instance.id);
        let layout = stack.layout.with_only(&live);
        if stack.is_finished() && layout == stack.layout {
            return Ok(());
        }
        check_sources(session, &layout, &live)?;
        progress(&format!("deleting the server {}", instance.name));
        self.submit(session, Some(&stack), &layout, &vacant(&members, &live)).map(drop)
    }

    /// Each group's members, and the servers. Whatever is not among those will be deleted, so Heat must agree.
    fn census(&self, session: &Session, stack: &Stack) -> Result<(NamesByGroup, Vec<Instance>)> {
        let contents = stack.contents(session)?;
        let mut live = self.instances(session, stack)?;
        live.retain(|it| contents.server_ids.contains(&it.id));
        for id in contents.server_ids.iter().filter(|id| live.iter().all(|it| it.id != **id)) {
            // Nova's list silently leaves out the servers of a cell that is down.
            if session.get_if_there(Nova, &format!("/servers/{id}"))?.is_some_and(|it| is_live(&it["server"])) {
                bail!("Nova does not list the server {id} as this cluster's; restore its metadata, or try again later");
            }
        }
        Ok((contents.members, live))
    }

    fn instances(&self, session: &Session, stack: &Stack) -> Result<Vec<Instance>> {
        let with_address = |it: Instance| Instance { public: stack.address(&it.name), ..it };
        Ok(self.servers(session)?.into_iter().map(|(instance, _)| with_address(instance)).collect())
    }

    /// The oldest first, each as Nova shows it too.
    pub fn servers(&self, session: &Session) -> Result<Vec<(Instance, Value)>> {
        let all = session.list(Nova, "/servers/detail", "servers")?.into_iter();
        let own = all.filter(|server| server["metadata"][OWNER_KEY] == *self.owner && is_live(server));
        let mut servers = Vec::from_iter(own.map(|server| (instance(&server), server)));
        servers.retain(|(it, _)| it.name.starts_with(&crate::name_prefix(&self.spec.name, &it.group)));
        servers.sort_by_key(|(it, server)| (text(&server["created"]), it.name.len(), it.name.clone()));
        Ok(servers)
    }
}

/// Without its public address, which the stack tells.
pub fn instance(server: &Value) -> Instance {
    let addresses = server["addresses"].as_object().into_iter().flat_map(|it| it.values()).flat_map(items);
    let mut fixed = addresses.filter(|address| address["OS-EXT-IPS:type"] == "fixed");
    Instance {
        name: text(&server["metadata"][NAME_KEY]),
        group: text(&server["metadata"][GROUP_KEY]),
        id: text(&server["id"]),
        private: fixed.find_map(|address| address["addr"].as_str()?.parse().ok()),
        public: None,
    }
}

/// One that broke after it had run is still a node, and is for the operator to remove.
fn is_live(server: &Value) -> bool {
    let never_ran = server["status"] == "ERROR" && server["OS-SRV-USG:launched_at"].is_null();
    let is_deleted = text(&server["status"]).ends_with("DELETED") || server["OS-EXT-STS:task_state"] == "deleting";
    !never_ran && !is_deleted
}

/// Heat checks the image, flavor and key pair of every server at every update, though it changes none.
fn check_sources(session: &Session, layout: &Layout, live: &[Instance]) -> Result<()> {
    let mut asked = Vec::new();
    let mut causes = Causes::default();
    for Instance { name, group, .. } in live {
        let make = layout.record.workers.get(group).unwrap_or(&layout.record.control_plane).make_of(name);
        if asked.contains(&make) {
            continue;
        }
        asked.push(make);
        let image = &make.image.id;
        if session.get_if_there(Glance, &format!("/images/{image}"))?.is_none()
            && session.list(Glance, &format!("/images?name={image}"), "images")?.is_empty()
        {
            causes.add(format!(
                "the image of {name} has been deleted, and Heat changes no stack that names a missing one; \
                 upload any small file as an image called `{image}`, which Heat then takes for it"
            ));
        }
        if let Some(keypair) = &make.keypair
            && session.get_if_there(Nova, &format!("/os-keypairs/{}", escaped(keypair)))?.is_none()
        {
            causes.add(format!("{name} has the key pair `{keypair}`, and Heat needs you to have one of that name"));
        }
    }
    causes.finish()
}
