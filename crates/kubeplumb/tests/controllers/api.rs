//! The API server, as its administrator.

use serde_json::Value;
use ureq::Agent;
use ureq::http::Request;
use ureq::tls::TlsConfig;

use crate::server::{ADDRESS, ADMIN};

/// Null if there is none.
pub fn get(object: &Value) -> Value {
    send("GET", &path(object), &Value::Null).unwrap_or_default()
}

/// Returns it as the server has it, which names it for the other functions.
#[track_caller]
pub fn create(object: &Value) -> Value {
    send("POST", path(object).rsplit_once('/').unwrap().0, object).unwrap()
}

#[track_caller]
pub fn patch(object: &Value, subresource: &str, patch: Value) {
    send("PATCH", &format!("{}/{subresource}", path(object)), &patch).unwrap();
}

#[track_caller]
pub fn delete(object: &Value) {
    send("DELETE", &path(object), &Value::Null).unwrap();
}

fn path(object: &Value) -> String {
    let (version, kind) = (object["apiVersion"].as_str().unwrap(), object["kind"].as_str().unwrap().to_lowercase());
    let root = if version == "v1" { "api" } else { "apis" };
    let namespace = object["metadata"]["namespace"].as_str().map(|it| format!("/namespaces/{it}")).unwrap_or_default();
    let plural = if kind.ends_with('s') { "es" } else { "s" };
    format!("/{root}/{version}{namespace}/{kind}{plural}/{}", object["metadata"]["name"].as_str().unwrap())
}

pub fn send(method: &str, path: &str, body: &Value) -> Result<Value, String> {
    let tls = TlsConfig::builder().disable_verification(true).build();
    let agent = Agent::from(Agent::config_builder().proxy(None).http_status_as_error(false).tls_config(tls).build());
    let request = (Request::builder().method(method).uri(format!("https://{ADDRESS}{path}")))
        .header("authorization", format!("Bearer {ADMIN}"))
        .header("content-type", if method == "PATCH" { "application/merge-patch+json" } else { "application/json" });
    let body = if body.is_null() { String::new() } else { body.to_string() };
    let mut response = agent.run(request.body(body).unwrap()).unwrap();
    let answer = response.body_mut().read_to_string().unwrap();
    if response.status().is_success() { Ok(serde_json::from_str(&answer).unwrap_or_default()) } else { Err(answer) }
}
