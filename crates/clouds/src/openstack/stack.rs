//! The cluster's stack in Heat.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use ureq::http::Method;

use super::Cluster;
use super::change::Layout;
use super::record::{self, Record};
use super::session::Service::Heat;
use super::session::{Session, accepted, items, text};
use super::template::{self, count_parameter, group_of_resource, removal_parameter};
use crate::Progress;
use crate::http::wait_for;

/// Heat itself gives up after an hour.
const TIMEOUT: Duration = Duration::from_secs(65 * 60);
/// Heat accepts a deletion before it shows that it has begun.
const DELETION_LAG: Duration = Duration::from_secs(15);

pub struct Stack {
    path: String,
    /// As Heat shows it.
    shown: Value,
    pub layout: Layout,
}

/// What Heat believes that it has made.
pub struct Contents {
    /// The numbers in each group.
    pub members: BTreeMap<String, Vec<String>>,
    pub server_ids: Vec<String>,
}

impl Stack {
    pub fn status(&self) -> String {
        text(&self.shown["stack_status"])
    }

    pub fn is_finished(&self) -> bool {
        self.status().ends_with("_COMPLETE") && !is_busy(&self.shown)
    }

    pub fn output(&self, key: &str) -> Option<&str> {
        let output = items(&self.shown["outputs"]).find(|output| output["output_key"] == key)?;
        output["output_value"].as_str().filter(|value| !value.is_empty())
    }

    pub fn address(&self, key: &str) -> Option<Ipv4Addr> {
        self.output(key)?.parse().ok()
    }

    pub fn id_of(&self, session: &Session, resource: &str) -> Result<Option<String>> {
        let found = session.get_if_there(Heat, &format!("{}/resources/{resource}", self.path))?;
        Ok(found.map(|it| text(&it["resource"]["physical_resource_id"])).filter(|id| !id.is_empty()))
    }

    pub fn contents(&self, session: &Session) -> Result<Contents> {
        let resources = session.list(Heat, &format!("{}/resources?nested_depth=2", self.path), "resources")?;
        let mut members = BTreeMap::<_, Vec<_>>::new();
        for resource in &resources {
            if let Some(group) = resource["parent_resource"].as_str().and_then(group_of_resource) {
                members.entry(group.to_owned()).or_default().push(text(&resource["resource_name"]));
            }
        }
        let servers = resources.iter().filter(|resource| resource["resource_type"] == "OS::Nova::Server");
        let server_ids = servers.map(|server| text(&server["physical_resource_id"])).filter(|id| !id.is_empty());
        Ok(Contents { members, server_ids: server_ids.collect() })
    }
}

impl Cluster {
    /// Heat wants a letter first.
    pub fn stack_name(&self) -> String {
        let name = &self.spec.name;
        if name.starts_with(|c: char| c.is_ascii_alphabetic()) { name.clone() } else { format!("k8s-{name}") }
    }

    /// Fails for another owner's, so nothing else needs to ask.
    pub fn stack(&self, session: &Session) -> Result<Option<Stack>> {
        let name = self.stack_name();
        let Some(listed) = self.listed(session)? else { return Ok(None) };
        let path = format!("/stacks/{name}/{}", text(&listed["id"]));
        let Some(files) = session.get_if_there(Heat, &format!("{path}/files"))? else { return Ok(None) };
        let record = files[record::FILE].as_str().and_then(|json| serde_json::from_str::<Record>(json).ok());
        let owner = record.as_ref().map(|record| record.owner.clone());
        let Some(record) = record.filter(|record| record.owner == self.owner) else {
            let message = format!(
                "the project has a stack called `{name}` that is not this cluster's; give the cluster another name"
            );
            bail!(crate::OtherOwner { owner, message })
        };
        let shown = session.get(Heat, &path)?["stack"].take();
        let size = |group: &String| {
            let size = text(&shown["parameters"][count_parameter(group)]).parse();
            Ok((group.clone(), size.with_context(|| format!("the stack `{name}` has no size for `{group}`"))?))
        };
        let sizes = record.workers.keys().map(size).collect::<Result<_>>()?;
        Ok(Some(Stack { path, shown, layout: Layout { record, sizes } }))
    }

    /// Once no change to it is under way.
    pub fn idle_stack(&self, session: &Session, progress: Progress) -> Result<Option<Stack>> {
        let stack = self.stack(session)?;
        if !stack.as_ref().is_some_and(|stack| is_busy(&stack.shown)) {
            return Ok(stack);
        }
        progress("waiting for a change to the stack that is under way");
        self.wait_until(session, |shown| !is_busy(shown))?;
        self.stack(session)
    }

    /// Creates or updates the stack, and waits. Each group loses the members that `removed` has for it.
    pub fn submit(
        &self,
        session: &Session,
        stack: Option<&Stack>,
        layout: &Layout,
        removed: &BTreeMap<String, Vec<String>>,
    ) -> Result<Stack> {
        let name = self.stack_name();
        let no_sizes = BTreeMap::new();
        let mut body = template::request(layout, stack.map_or(&no_sizes, |stack| &stack.layout.sizes));
        for group in layout.sizes.keys() {
            body["parameters"][removal_parameter(group)] = json!(removed.get(group).cloned().unwrap_or_default());
        }
        // A rollback would delete what was made, and with it the reason.
        body["disable_rollback"] = true.into();
        let (method, path) = match stack {
            // Unlike PUT, this keeps the sizes that it does not name.
            Some(stack) => (Method::PATCH, stack.path.as_str()),
            None => {
                body["stack_name"] = json!(name);
                (Method::POST, "/stacks")
            }
        };
        let reply = session.send(Heat, method, path, Some(&body))?;
        if reply.status == 500 && session.identity.get("application_credential").is_some() {
            bail!(
                "Heat makes a trust for each stack, and Keystone refuses that to an application credential, which {} \
                 holds; log in with a password or a token",
                session.credentials.source
            );
        }
        // A request that was sent twice meets its own stack.
        if stack.is_some() || reply.status != 409 {
            accepted(Heat, path, &reply)?;
        }
        self.wait_until(session, |shown| !is_busy(shown))?;
        let stack = self.stack(session)?.with_context(|| format!("someone has deleted the stack `{name}`"))?;
        ensure!(stack.is_finished(), "{}; mend that and apply again", failure(&stack.shown));
        Ok(stack)
    }

    pub fn delete_stack(&self, session: &Session, stack: &Stack) -> Result<()> {
        let reply = session.send(Heat, Method::DELETE, &stack.path, None)?;
        if reply.status != 404 && stack.status() != "DELETE_IN_PROGRESS" {
            accepted(Heat, &stack.path, &reply)?;
        }
        let start = Instant::now();
        let is_news = || stack.status() != "DELETE_FAILED" || start.elapsed() > DELETION_LAG;
        match self.wait_until(session, |shown| shown["stack_status"] == "DELETE_FAILED" && is_news())? {
            Some(shown) => bail!(
                "{}; delete what still uses it, such as a Service's load balancer, and destroy again",
                failure(&shown)
            ),
            None => Ok(()),
        }
    }

    fn listed(&self, session: &Session) -> Result<Option<Value>> {
        // An administrator is shown every project's.
        let path = format!("/stacks?name={}&tenant={}&show_hidden=true", self.stack_name(), session.project());
        Ok(session.list(Heat, &path, "stacks")?.pop())
    }

    /// Or until the stack is gone.
    fn wait_until(&self, session: &Session, is_done: impl Fn(&Value) -> bool) -> Result<Option<Value>> {
        wait_for(&format!("the stack `{}`", self.stack_name()), TIMEOUT, || {
            Ok(Some(self.listed(session)?).filter(|shown| shown.as_ref().is_none_or(&is_done)))
        })
    }
}

fn is_busy(shown: &Value) -> bool {
    let status = text(&shown["stack_status"]);
    status.ends_with("_IN_PROGRESS") || status.starts_with("INIT_")
}

/// Heat's reason holds the path to the resource that failed, and that resource's own.
fn failure(shown: &Value) -> String {
    let [name, status, reason] = ["stack_name", "stack_status", "stack_status_reason"].map(|key| text(&shown[key]));
    format!("the stack `{name}` is {status}: {}", reason.trim())
}
