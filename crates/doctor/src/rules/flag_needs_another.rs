use kubeplumb_catalog::Component::{self, ApiServer, ControllerManager};
use kubeplumb_model::Node;

use super::{Needs, Rule};
use crate::Findings;
use crate::wording::list;

pub const RULE: Rule = Rule {
    name: "flag-needs-another",
    summary: "A flag does nothing without another",
    explanation: "Some flags only tune a feature that another flag turns on. The API server, for one, records no audit \
        events unless it has both a policy and somewhere to write.",
    needs: Needs::File,
    check,
};

/// A flag, and those of which it needs at least one.
const NEEDS: [(Component, &str, &[&str]); 8] = [
    (ApiServer, "audit-log-path", &["audit-policy-file"]),
    (ApiServer, "audit-webhook-config-file", &["audit-policy-file"]),
    (ApiServer, "audit-policy-file", &["audit-log-path", "audit-webhook-config-file"]),
    (ApiServer, "audit-log-maxage", &["audit-log-path"]),
    (ApiServer, "oidc-client-id", &["oidc-issuer-url"]),
    (ApiServer, "oidc-issuer-url", &["oidc-client-id"]),
    (ControllerManager, "node-cidr-mask-size", &["allocate-node-cidrs"]),
    (ControllerManager, "allocate-node-cidrs", &["cluster-cidr"]),
];

fn check(node: &Node, found: &mut Findings) {
    // Before 1.12, the API server had an audit log that needed no policy.
    for launch in node.launches().filter(|launch| launch.complete && launch.minor.is_none_or(|minor| minor >= 12)) {
        let given = |name: &str| launch.line.given(name).filter(|flag| flag.value != "false");
        for (_, name, others) in NEEDS.into_iter().filter(|(component, ..)| *component == launch.component) {
            if let Some(flag) = given(name).filter(|_| others.iter().all(|other| given(other).is_none())) {
                let others = list(others.iter().map(|other| format!("--{other}"))).replace(" and ", " or ");
                let message = format!("{} cannot use --{name} without {others}", launch.program());
                found.warning(&flag.word.at, message, format!("add {others}, or take this flag out"));
            }
        }
    }
}
