use kubeplumb_model::Node;
use kubeplumb_model::cloud::CloudConfig;
use kubeplumb_model::config::Format;
use kubeplumb_model::document::entry_in_any_case;

use super::{Needs, Rule};
use crate::Findings;

pub const RULE: Rule = Rule {
    name: "cloud-credentials",
    summary: "Cloud credentials that do not combine",
    explanation: "Keystone takes a user's ID or else a name with one domain, and a project, a trust or an application \
        credential. A password that is left beside an application credential wins over it, and gives a token \
        that can do nothing. \
        Azure uses a managed identity only if `useManagedIdentityExtension` is true.",
    needs: Needs::File,
    check,
};

fn check(node: &Node, found: &mut Findings) {
    for root in
        node.configs.iter().filter(|config| config.format == Format::Azure).flat_map(|config| &config.document.root)
    {
        let identity = entry_in_any_case(root, &["userAssignedIdentityID"])
            .filter(|entry| entry.value.as_str().is_some_and(|id| !id.is_empty()));
        let is_used = entry_in_any_case(root, &["useManagedIdentityExtension"])
            .is_some_and(|entry| entry.value.as_str() == Some("true"));
        if let Some(identity) = identity.filter(|_| !is_used) {
            let message = "the Azure provider ignores userAssignedIdentityID without useManagedIdentityExtension";
            found.warning(&identity.key_at, message, "set `useManagedIdentityExtension` to true");
        }
    }
    let is_checked = |cloud: &&CloudConfig| {
        let has = |key| cloud.get("Global", key).is_some();
        // With any of these, the credentials come from elsewhere.
        cloud.provider == Some("openstack")
            && cloud.parsed.error.is_none()
            && !["use-clouds", "cloud", "secret-name", "token"].into_iter().any(has)
    };
    for cloud in node.clouds.iter().filter(is_checked) {
        if let Some((key, fault, help)) = fault(cloud)
            && let Some(variable) = cloud.get("Global", key)
        {
            found.error(&variable.at, format!("{fault}, so the provider cannot use OpenStack"), help);
        }
    }
}

/// The key to point at, what is wrong, and the fix.
fn fault(cloud: &CloudConfig) -> Option<(&'static str, &'static str, &'static str)> {
    let any = |keys: &[&str]| keys.iter().any(|key| cloud.get("Global", key).is_some());
    let has = |key| any(&[key]);
    let is_v2 = cloud.get("Global", "auth-url")?.value.as_deref()?.contains("v2.0");
    let credential = ["application-credential-id", "application-credential-name"].into_iter().find(|key| has(key));
    let has_project = any(&["tenant-id", "tenant-name"]);
    let has_domain = any(&["domain-id", "domain-name"]);
    let has_user_domain = has_domain || any(&["user-domain-id", "user-domain-name"]);
    Some(match credential {
        Some(_) if cloud.in_tree => return None,
        Some(_) if has("password") => (
            "password",
            "`password` wins over the application-credential keys and gets no project",
            "take out `password` and `username`",
        ),
        Some(key) if !has("application-credential-secret") => {
            (key, "there is no `application-credential-secret`", "add it")
        }
        Some(key @ "application-credential-name") if !any(&["user-id", "username"]) => (
            key,
            "`application-credential-name` has no user with it",
            "use `application-credential-id`, or add `user-id`",
        ),
        Some(_) => return None,
        None if is_v2 || !has("password") || has("trustee-id") => return None,
        None if has("username") && has("user-id") => {
            ("username", "both `username` and `user-id` are set", "keep one of them")
        }
        None if !any(&["username", "user-id"]) => {
            ("password", "there is neither `username` nor `user-id`", "add one of them")
        }
        None if has("domain-id") && has("domain-name") => {
            ("domain-name", "both `domain-id` and `domain-name` are set", "keep one of them")
        }
        None if has("username") && !has_user_domain => (
            "username",
            "`username` has no `domain-name` or `domain-id` with it",
            "add one, such as `domain-name=Default`",
        ),
        None if has("user-id") && has_user_domain && has_project && !has("tenant-name") => (
            "user-id",
            "`user-id` cannot go with a user's domain, which `domain-id` or `domain-name` gives",
            "take the domain out, or use `username`",
        ),
        None if !has_project && !has("trust-id") => (
            "password",
            "there is no `tenant-id`, `tenant-name` or `trust-id`, and the token gets no project",
            "add `tenant-id`",
        ),
        None => return None,
    })
}
