//! The custom role of the control plane's service account.
//!
//! A deleted role's name stays taken for weeks, so a project's clusters share one, and none deletes it.

use anyhow::Result;
use serde_json::{Value, json};

use super::Google;
use super::api::{Refusal, Service, unless};
use crate::fields::Fields;
use crate::groups::{digest, listed};

const PREFIX: &str = "kubeplumb_";
/// What kubeplumb 0.2.0 gave the account.
const BROAD: [&str; 3] = ["roles/compute.loadBalancerAdmin", "roles/compute.securityAdmin", "roles/compute.viewer"];

/// To see machines, and to make load balancers and their firewall rules.
const CONTROLLER: &[(&str, &str)] = &[
    ("addresses", "create createInternal delete deleteInternal get list use useInternal"),
    ("firewalls", "create delete get update"),
    ("forwardingRules", "create delete get list"),
    ("globalOperations", "get"),
    ("healthChecks", "create delete get update useReadOnly"),
    ("httpHealthChecks", "create delete get update useReadOnly"),
    ("instanceGroups", "create delete get list update use"),
    ("instances", "get list use"),
    ("networks", "get updatePolicy use"),
    ("regionBackendServices", "create delete get update use"),
    ("regionOperations", "get"),
    ("subnetworks", "get list use"),
    ("targetPools", "addInstance create delete get removeInstance use"),
    ("zoneOperations", "get"),
    ("zones", "list"),
];
const VOLUME_DRIVER: &[(&str, &str)] = &[
    ("diskTypes", "list"),
    ("disks", "create delete get list resize setLabels use useReadOnly"),
    ("instances", "attachDisk detachDisk"),
];

/// Whether kubeplumb made this binding, and not the operator.
pub fn is_own(binding: &Value) -> bool {
    let role = binding.text("role");
    binding.get("condition").is_none() && (BROAD.contains(&role) || role.contains(&format!("/roles/{PREFIX}")))
}

impl Google {
    pub(super) fn permissions(&self) -> Vec<String> {
        let volumes = crate::volume_driver(&self.spec, &self.known).map(|_| VOLUME_DRIVER).unwrap_or_default();
        let of = |&(kind, verbs): &(&'static str, &'static str)| {
            verbs.split(' ').map(move |it| format!("compute.{kind}.{it}"))
        };
        CONTROLLER.iter().chain(volumes).flat_map(of).collect()
    }

    /// It follows from the permissions, so no cluster changes what another has.
    fn role_id(&self) -> String {
        format!("{PREFIX}{}", digest(self.permissions().join(" ")))
    }

    pub(super) fn role(&self) -> String {
        format!("projects/{}/roles/{}", self.section.project, self.role_id())
    }

    pub(super) fn make_role(&self) -> Result<()> {
        let call = |method, path: &str, body: &Value| self.api()?.call(Service::Iam, method, path, body);
        let path = self.role();
        let role =
            json!({"title": "kubeplumb control plane", "stage": "GA", "includedPermissions": self.permissions()});
        let Some(found) = unless(Refusal::is_absent, call("GET", &path, &Value::Null))? else {
            let (roles, body) =
                (format!("projects/{}/roles", self.section.project), json!({"roleId": self.role_id(), "role": role}));
            return unless(|it| it.status == 409, call("POST", &roles, &body)).map(drop);
        };
        if found["deleted"] == true {
            call("POST", &format!("{path}:undelete"), &json!({}))?;
        }
        if listed(found.texts("includedPermissions")) != listed(self.permissions()) {
            call("PATCH", &path, &role)?;
        }
        Ok(())
    }
}
