use kubeplumb_model::Node;
use kubeplumb_model::cloud::CloudConfig;
use kubeplumb_model::config::Format;
use kubeplumb_model::shape::Shape;
use kubeplumb_syntax::{gcfg, go};

use super::{Needs, Rule};
use crate::Findings;
use crate::wording::{short, show};

pub const RULE: Rule = Rule {
    name: "cloud-config-value",
    summary: "A cloud setting has a value that cannot work",
    explanation: "A value of the wrong type stops the provider. A name in a key that takes an ID passes at start-up, \
        and fails later, when a load balancer or a route is made.",
    needs: Needs::File,
    check,
};

const OPENSTACK_IDS: [&str; 8] = [
    "subnet-id",
    "member-subnet-id",
    "network-id",
    "floating-network-id",
    "floating-subnet-id",
    "flavor-id",
    "router-id",
    "tenant-id",
];
const AWS_IDS: [(&str, &str); 5] = [
    ("vpc", "vpc-"),
    ("subnetid", "subnet-"),
    ("routetableid", "rtb-"),
    ("elbsecuritygroup", "sg-"),
    ("rolearn", "arn:"),
];

fn check(node: &Node, found: &mut Findings) {
    for entry in node
        .configs
        .iter()
        .filter(|config| config.format == Format::Azure)
        .flat_map(|config| config.document.entries(&[]))
    {
        let takes_name = entry.key.ends_with("Name") || entry.key.to_lowercase().ends_with("resourcegroup");
        if takes_name && entry.value.as_str().is_some_and(|value| value.starts_with("/subscriptions/")) {
            let message =
                format!("`{}` is a resource ID, and the Azure provider takes it for a name", short(&entry.key));
            found.warning(&entry.key_at, message, "write only the part after the last slash");
        }
    }
    for cloud in &node.clouds {
        for (section, variable) in cloud.variables() {
            let Some(shape) = cloud.section_shape(section).and_then(|shape| shape.field(&variable.name, true)) else {
                continue;
            };
            let (name, value) = (short(&variable.name), variable.value.as_deref());
            let is_valid = match (shape, value) {
                (Shape::Bool | Shape::List(_) | Shape::Any, None) => true,
                (Shape::Bool, Some(text)) => gcfg::boolean(text).is_some(),
                (Shape::Int, Some(text)) => {
                    text.trim().parse::<i64>().is_ok() || text.starts_with("0x") && go::integer(text).is_some()
                }
                (Shape::Duration, Some(text)) => go::duration(text).is_some(),
                (_, text) => text.is_some(),
            };
            let shown = show(&name, value.unwrap_or_default());
            if !is_valid {
                let message = format!("`{name}` cannot be {shown}, so the cloud provider refuses the file");
                found.error(&variable.at, message, format!("write {}", shape.describe()));
            } else if let Some((fault, help)) =
                value.filter(|text| !text.is_empty()).and_then(|text| meaning(cloud, &name.to_lowercase(), text))
            {
                found.warning(&variable.at, format!("`{name}` is {shown}, {fault}"), help);
            }
        }
    }
}

fn meaning(cloud: &CloudConfig, key: &str, value: &str) -> Option<(&'static str, String)> {
    let not_an_id = "which is not an ID, so the cloud will not find it";
    let one_of = |choices: &[&str], fault| {
        (!choices.contains(&value)).then(|| (fault, format!("write {}", choices.join(" or "))))
    };
    match (cloud.provider?, key) {
        _ if value.contains("{{") && value.contains("}}") || value.starts_with("${") || value.starts_with("$OS_") => {
            Some(("a placeholder that nothing fills in", "write the value itself".into()))
        }
        ("openstack", _) if OPENSTACK_IDS.contains(&key) && !is_uuid(value) => {
            let kind = key
                .trim_end_matches("-id")
                .rsplit('-')
                .next()?
                .replace("tenant", "project")
                .replace("flavor", "loadbalancer flavor");
            Some((not_an_id, format!("write the UUID that `openstack {kind} show NAME -c id` prints")))
        }
        ("openstack", "domain-id" | "user-domain-id" | "tenant-domain-id") if !is_uuid(value) && value != "default" => {
            Some((
                not_an_id,
                format!("use `{}`, or the ID, which for the default domain is `default`", key.replace("-id", "-name")),
            ))
        }
        ("openstack", "user-id" | "trust-id" | "application-credential-id") if !is_uuid(value) && value.len() < 20 => {
            Some((not_an_id, "write the ID; a user's name goes in `username`".into()))
        }
        ("openstack", "public-network-name" | "internal-network-name" | "tenant-name")
            if is_uuid(value) && value.contains('-') =>
        {
            Some(("which is an ID, and is compared with names", "write the name".into()))
        }
        ("openstack", "tls-insecure") if gcfg::boolean(value) == Some(true) => {
            one_of(&["true"], "which leaves verification on")
        }
        ("openstack", "os-endpoint-type") => one_of(&["public", "internal", "admin"], "which matches no endpoint"),
        ("openstack", "lb-version") if !cloud.in_tree => one_of(&["v2"], "on which the provider exits"),
        ("gce", "node-tags") if value.contains(',') && !value.starts_with('[') => {
            Some(("which is one tag with commas in it", "repeat the key for each tag".into()))
        }
        ("aws", _) => {
            let (_, prefix) = AWS_IDS.into_iter().find(|(name, prefix)| *name == key && !value.starts_with(prefix))?;
            Some((not_an_id, format!("write the ID, which starts with `{prefix}`")))
        }
        _ => None,
    }
}

/// With or without dashes. Keystone's IDs for users from LDAP are twice as long.
fn is_uuid(text: &str) -> bool {
    let digits = text.replace('-', "");
    matches!(digits.len(), 32 | 64) && digits.chars().all(|c| c.is_ascii_hexdigit())
}
