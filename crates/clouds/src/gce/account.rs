//! The service account of the control plane's machines. Workers have none.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use super::Google;
use super::api::{Refusal, Service, unless};
use super::roles::is_own;
use crate::fields::Fields;
use crate::groups::{digest, listed};
use crate::http::wait_for;

impl Google {
    /// It follows from the owner, so it is never another's.
    fn account_id(&self) -> String {
        format!("kubeplumb-{}", digest(json!(self.mark("")).to_string()))
    }

    pub(super) fn account(&self) -> String {
        // A project's ID may be `DOMAIN:NAME`.
        let project = Vec::from_iter(self.section.project.rsplit(':')).join(".");
        format!("{}@{project}.iam.gserviceaccount.com", self.account_id())
    }

    fn accounts(&self) -> String {
        format!("projects/{}/serviceAccounts", self.section.project)
    }

    fn has_account(&self) -> Result<bool> {
        let found =
            self.api()?.call(Service::Iam, "GET", &format!("{}/{}", self.accounts(), self.account()), &Value::Null);
        Ok(unless(Refusal::is_absent, found)?.is_some())
    }

    pub(super) fn make_account(&self) -> Result<()> {
        if !self.has_account()? {
            let about = json!({"displayName": format!("The control plane of {}", self.spec.name)});
            let body = json!({"accountId": self.account_id(), "serviceAccount": about});
            unless(|it| it.status == 409, self.api()?.call(Service::Iam, "POST", &self.accounts(), &body))?;
        }
        self.make_role()?;
        self.set_role(Some(&self.role()))
    }

    pub(super) fn delete_account(&self) -> Result<()> {
        if self.has_account()? {
            self.set_role(None)?;
            let path = format!("{}/{}", self.accounts(), self.account());
            unless(Refusal::is_absent, self.api()?.call(Service::Iam, "DELETE", &path, &Value::Null))?;
        }
        Ok(())
    }

    fn member(&self) -> Value {
        format!("serviceAccount:{}", self.account()).into()
    }

    fn on_policy(&self, verb: &str, body: Value) -> Result<Value> {
        self.api()?.call(Service::ResourceManager, "POST", &format!("projects/{}:{verb}", self.section.project), &body)
    }

    fn policy(&self) -> Result<Value> {
        // Below version 3, others' conditions would be lost.
        self.on_policy("getIamPolicy", json!({"options": {"requestedPolicyVersion": 3}}))
    }

    /// Those that kubeplumb has given the account.
    pub(super) fn granted_roles(&self) -> Result<Option<String>> {
        let (policy, member) = (self.policy()?, self.member());
        let own = policy.list("bindings").iter().filter(|it| is_own(it) && it.list("members").contains(&member));
        Ok(listed(own.map(|binding| binding.text("role"))))
    }

    fn set_role(&self, role: Option<&str>) -> Result<()> {
        // Someone else has changed the policy meanwhile, or the new account or role is not known everywhere yet.
        let is_new = |message: &str| message.contains(&self.account()) || message.contains(&self.role());
        let is_passing = |it: &Refusal| it.status == 409 || it.status == 400 && is_new(&it.message);
        wait_for("the project to take the service account's role", Duration::from_secs(300), || {
            let mut policy = self.policy()?;
            let bindings = with_member(policy.list("bindings").to_vec(), &self.member(), role);
            if bindings == policy.list("bindings") {
                return Ok(Some(()));
            }
            policy["bindings"] = bindings.into();
            Ok(unless(is_passing, self.on_policy("setIamPolicy", json!({"policy": policy})))?.map(drop))
        })
    }
}

/// Without a role, the member also loses those that the operator has given it.
fn with_member(mut bindings: Vec<Value>, member: &Value, role: Option<&str>) -> Vec<Value> {
    let others = bindings.iter_mut().filter(|it| role.is_none_or(|role| is_own(it) && it["role"] != role));
    others.filter_map(|it| it["members"].as_array_mut()).for_each(|all| all.retain(|it| it != member));
    bindings.retain(|binding| !binding.list("members").is_empty());
    if let Some(role) = role {
        let plain = bindings.iter_mut().find(|it| is_own(it) && it["role"] == role);
        match plain.and_then(|binding| binding["members"].as_array_mut()) {
            Some(members) if members.contains(member) => {}
            Some(members) => members.push(member.clone()),
            None => bindings.push(json!({"role": role, "members": [member]})),
        }
    }
    bindings
}
