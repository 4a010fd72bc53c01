//! The requests that the cluster's credential may make. None of them changes a server or a stack.

use anyhow::Result;
use serde_json::{Value, json};
use ureq::http::Method;

use super::credentials::Credentials;
use super::session::Service::{Cinder, Glance, Neutron, Nova, Octavia};
use super::session::Session;
use crate::Found;

pub fn rules(has_volumes: bool) -> Value {
    const ALL: &str = "GET POST PUT DELETE";
    let mut rules = vec![
        ("compute", "GET", "/**"),
        ("image", "GET", "/**"),
        ("key-manager", "GET", "/**"),
        ("network", ALL, "/**"),
        ("load-balancer", ALL, "/**"),
    ];
    if has_volumes {
        rules.extend([
            ("compute", "POST", "/**/os-volume_attachments"),
            ("compute", "DELETE", "/**/os-volume_attachments/*"),
            ("block-storage", ALL, "/**"),
            ("volumev3", ALL, "/**"),
        ]);
    }
    let each = |(service, methods, path): (&'static str, &'static str, &'static str)| {
        methods.split(' ').map(move |method| json!({"service": service, "method": method, "path": path}))
    };
    rules.into_iter().flat_map(each).collect()
}

/// A service that has not been told its own type refuses every credential that has rules. `found` holds one.
pub fn are_understood(found: &Found, has_volumes: bool) -> Result<bool> {
    let session = Session::open(Credentials::of_config(found.0.clone()), None)?;
    let mut asked = vec![(Nova, "/flavors"), (Neutron, "/networks"), (Octavia, "/lbaas/loadbalancers")];
    if has_volumes {
        asked.extend([(Cinder, "/volumes"), (Glance, "/images")]);
    }
    for (service, path) in asked.into_iter().filter(|(service, _)| session.has(*service)) {
        if session.send(service, Method::GET, &format!("{path}?limit=1"), None)?.status == 401 {
            return Ok(false);
        }
    }
    Ok(true)
}
