//! Making, changing and deleting stacks, from whatever state an earlier run has left them in.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::Amazon;
use super::api::{FORMATION, unless};
use super::tags::{self, Tags};
use super::template::Template;
use crate::fields::Fields;
use crate::http::wait_for;
use crate::lookup::Causes;

const TIMEOUT: Duration = Duration::from_secs(45 * 60);

pub struct Stack {
    pub name: String,
    id: String,
    status: String,
    pub tags: Tags,
    pub outputs: BTreeMap<String, String>,
}

impl Stack {
    fn read(stack: &Value) -> Self {
        let outputs =
            stack.list("Outputs").iter().map(|it| (it.text("OutputKey").into(), it.text("OutputValue").into()));
        Self {
            name: stack.text("StackName").into(),
            id: stack.text("StackId").into(),
            status: stack.text("StackStatus").into(),
            tags: tags::read(stack),
            outputs: outputs.collect(),
        }
    }

    pub fn output(&self, name: &str) -> Result<&str> {
        self.outputs.get(name).map(String::as_str).with_context(|| format!("the stack {} has no {name}", self.name))
    }

    pub fn is_sound(&self) -> bool {
        matches!(&*self.status, "CREATE_COMPLETE" | "UPDATE_COMPLETE" | "UPDATE_ROLLBACK_COMPLETE")
    }

    /// It never came to be, or its deletion was begun. All that CloudFormation allows now is to delete it.
    pub fn is_wrecked(&self) -> bool {
        matches!(&*self.status, "CREATE_FAILED" | "ROLLBACK_COMPLETE" | "ROLLBACK_FAILED" | "DELETE_FAILED")
    }
}

pub struct Wanted {
    pub name: String,
    pub template: Template,
    /// Those that the template does not have are left out.
    pub parameters: Vec<(&'static str, String)>,
    pub tags: Tags,
}

impl Amazon {
    /// All of the cluster's.
    pub(super) fn stacks(&self) -> Result<Vec<Stack>> {
        let all = self.api()?.list(FORMATION, "DescribeStacks", json!({}), "Stacks")?;
        let mut stacks: Vec<_> = all.iter().map(Stack::read).filter(|it| it.status != "DELETE_COMPLETE").collect();
        let base = super::stack_name(&self.spec.name, None);
        stacks.iter().filter(|stack| stack.name == base).try_for_each(|stack| self.claim(stack))?;
        stacks.retain(|stack| self.claim(stack).is_ok());
        Ok(stacks)
    }

    /// Refuses one that is not the cluster's.
    pub(super) fn stack(&self, name: &str) -> Result<Option<Stack>> {
        let found = self.api()?.list(FORMATION, "DescribeStacks", json!({"StackName": name}), "Stacks");
        let found = unless(&["does not exist"], found)?.unwrap_or_default();
        let stack = found.first().map(Stack::read).filter(|stack| stack.status != "DELETE_COMPLETE");
        stack.map(|stack| self.claim(&stack).map(|()| stack)).transpose()
    }

    fn claim(&self, stack: &Stack) -> Result<()> {
        let is_ours = self.marks(None).iter().all(|(key, value)| stack.tags.get(key) == Some(value));
        let (name, region) = (&stack.name, &self.section.region);
        let message = format!(
            "the stack {name} in {region} has another owner, and is left alone; give this cluster another name"
        );
        ensure!(is_ours, crate::OtherOwner { owner: stack.tags.get(super::tags::OWNER).cloned(), message });
        Ok(())
    }

    fn at_rest(&self, name: &str) -> Result<Option<Stack>> {
        let is_busy = |stack: &Stack| stack.status.ends_with("_IN_PROGRESS");
        wait_for(&format!("the stack {name}"), TIMEOUT, || {
            Ok(Some(self.stack(name)?).filter(|stack| !stack.as_ref().is_some_and(is_busy)))
        })
    }

    /// Waits for what is under way, and clears away a failure.
    pub(super) fn settled(&self, name: &str) -> Result<Option<Stack>> {
        match self.at_rest(name)? {
            Some(stack) if stack.is_wrecked() => self.delete_stacks(&[&stack]).map(|()| None),
            Some(stack) if stack.status == "UPDATE_ROLLBACK_FAILED" => {
                self.api()?.call(FORMATION, "ContinueUpdateRollback", json!({"StackName": stack.id}))?;
                self.at_rest(name)
            }
            other => Ok(other),
        }
    }

    /// They are worked on at the same time.
    pub(super) fn put_stacks(&self, all: &[Wanted]) -> Result<Vec<Stack>> {
        let changes = all.iter().map(|wanted| self.send(wanted)).collect::<Result<Vec<_>>>()?;
        let mut causes = Causes::default();
        let mut stacks = Vec::new();
        for (Wanted { name, .. }, is_changed) in all.iter().zip(changes) {
            let stack = self.at_rest(name)?.with_context(|| format!("someone has deleted the stack {name}"))?;
            if is_changed && !matches!(&*stack.status, "CREATE_COMPLETE" | "UPDATE_COMPLETE") {
                causes.keep(self.failure(&stack));
            }
            stacks.push(stack);
        }
        causes.finish().map(|()| stacks)
    }

    /// Whether anything is to change.
    fn send(&self, Wanted { name, template, parameters, tags }: &Wanted) -> Result<bool> {
        let parameters = parameters.iter().filter(|(key, _)| template.0["Parameters"].get(key).is_some());
        let parameters = parameters.map(|(key, value)| json!({"ParameterKey": key, "ParameterValue": value}));
        let request = json!({
            "StackName": name,
            "TemplateBody": template.0.to_string(),
            "Parameters": Value::from_iter(parameters),
            "Capabilities": ["CAPABILITY_IAM"],
            "Tags": tags::write(tags),
            // A request whose answer was lost is known by this when it comes again.
            "ClientRequestToken": format!("kubeplumb-{:x}", fastrand::u128(..)),
        });
        let action = if self.settled(name)?.is_some() { "UpdateStack" } else { "CreateStack" };
        let sent = unless(&["TokenAlreadyExists"], self.api()?.call(FORMATION, action, request));
        Ok(unless(&["No updates are to be performed"], sent).with_context(|| format!("the stack {name}"))?.is_some())
    }

    pub(super) fn delete_stacks(&self, stacks: &[&Stack]) -> Result<()> {
        for stack in stacks {
            if self.at_rest(&stack.id)?.is_some() {
                self.api()?.call(FORMATION, "DeleteStack", json!({"StackName": stack.id}))?;
            }
        }
        let mut causes = Causes::default();
        for stack in stacks {
            if let Some(left) = self.at_rest(&stack.id)? {
                causes.keep(self.failure(&left));
            }
        }
        causes.finish()
    }

    /// Always an error, with the reasons that the resources gave in the last change.
    fn failure(&self, stack: &Stack) -> Result<()> {
        let events =
            self.api()?.list(FORMATION, "DescribeStackEvents", json!({"StackName": stack.id}), "StackEvents")?;
        let mut reasons: Vec<_> = (events.iter())
            .take_while(|event| event.text("ResourceStatusReason") != "User Initiated")
            .filter(|event| event.text("ResourceStatus").ends_with("_FAILED"))
            .map(|event| format!("\n  {}: {}", event.text("LogicalResourceId"), event.text("ResourceStatusReason")))
            .filter(|reason| !reason.ends_with(" cancelled"))
            .collect();
        reasons.reverse();
        bail!(
            "the stack {} has failed ({}); mend the cause and try again{}",
            stack.name,
            stack.status,
            reasons.concat()
        )
    }
}
