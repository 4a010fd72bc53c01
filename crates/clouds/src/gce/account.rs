//! The service account of the control plane's machines. Workers have none.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use super::Google;
use super::api::{Refusal, Service, unless};
use crate::fields::Fields;
use crate::groups::digest;
use crate::http::wait_for;

/// To see machines, and to make load balancers and their firewall rules.
pub const ROLES: [&str; 3] = ["roles/compute.loadBalancerAdmin", "roles/compute.securityAdmin", "roles/compute.viewer"];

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
        self.set_roles(true)
    }

    pub(super) fn delete_account(&self) -> Result<()> {
        if self.has_account()? {
            self.set_roles(false)?;
            let path = format!("{}/{}", self.accounts(), self.account());
            unless(Refusal::is_absent, self.api()?.call(Service::Iam, "DELETE", &path, &Value::Null))?;
        }
        Ok(())
    }

    fn set_roles(&self, has_them: bool) -> Result<()> {
        let member = Value::from(format!("serviceAccount:{}", self.account()));
        let call = |verb: &str, body: Value| {
            self.api()?.call(
                Service::ResourceManager,
                "POST",
                &format!("projects/{}:{verb}", self.section.project),
                &body,
            )
        };
        // Someone else has changed the policy meanwhile, or the new account is not known everywhere yet.
        let is_passing = |it: &Refusal| it.status == 409 || it.status == 400 && it.message.contains(&self.account());
        wait_for("the project to take the service account's roles", Duration::from_secs(300), || {
            // Below version 3, others' conditions would be lost.
            let mut policy = call("getIamPolicy", json!({"options": {"requestedPolicyVersion": 3}}))?;
            let bindings = with_member(policy.list("bindings").to_vec(), &member, has_them);
            if bindings == policy.list("bindings") {
                return Ok(Some(()));
            }
            policy["bindings"] = bindings.into();
            Ok(unless(is_passing, call("setIamPolicy", json!({"policy": policy})))?.map(drop))
        })
    }
}

fn with_member(mut bindings: Vec<Value>, member: &Value, has_roles: bool) -> Vec<Value> {
    if has_roles {
        for role in ROLES {
            let plain = bindings.iter_mut().find(|it| it["role"] == role && it.get("condition").is_none());
            match plain.and_then(|binding| binding["members"].as_array_mut()) {
                Some(members) if members.contains(member) => {}
                Some(members) => members.push(member.clone()),
                None => bindings.push(json!({"role": role, "members": [member]})),
            }
        }
    } else {
        bindings.iter_mut().filter_map(|it| it["members"].as_array_mut()).for_each(|all| all.retain(|it| it != member));
        bindings.retain(|binding| !binding.list("members").is_empty());
    }
    bindings
}
