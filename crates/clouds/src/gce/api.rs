//! Google's REST APIs. A path is written from `projects/` on.

use std::cell::Cell;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, fmt};

use anyhow::{Context, Result};
use gcp_auth::TokenProvider;
use serde_json::Value;
use ureq::http::Request;

use crate::blocking::block_on;
use crate::fields::Fields;
use crate::http::{Http, Reply, wait_for};

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const PASSING: [&str; 3] = ["rateLimitExceeded", "userRateLimitExceeded", "resourceNotReady"];
pub const TIMEOUT: Duration = Duration::from_secs(20 * 60);

#[derive(Clone, Copy)]
pub enum Service {
    Compute,
    Iam,
    ResourceManager,
}

impl Service {
    /// As in gcloud, Compute's override ends with the version, and the others' do not.
    fn url(self) -> String {
        let (name, own, version) = match self {
            Self::Compute => ("compute", "compute/v1", ""),
            Self::Iam => ("iam", "", "/v1"),
            Self::ResourceManager => ("cloudresourcemanager", "", "/v1"),
        };
        let set = env::var(format!("CLOUDSDK_API_ENDPOINT_OVERRIDES_{}", name.to_uppercase()));
        let root = set.unwrap_or_else(|_| format!("https://{name}.googleapis.com/{own}"));
        format!("{}{version}", root.trim_end_matches('/'))
    }
}

#[derive(Debug)]
pub struct Refusal {
    pub status: u16,
    reasons: Vec<String>,
    pub message: String,
}

impl Refusal {
    fn of(reply: &Reply) -> Self {
        let error = &reply.json().unwrap_or_default()["error"];
        let reasons = error.list("errors").iter().map(|it| it.text("reason").into()).collect();
        Self { status: reply.status, reasons, message: error.text("message").into() }
    }

    fn of_operation(operation: &Value) -> Self {
        let errors = operation["error"].list("errors");
        Self {
            status: operation.number("httpErrorStatusCode").unwrap_or(400),
            reasons: errors.iter().map(|it| it.text("code").into()).collect(),
            message: Vec::from_iter(errors.iter().map(|it| it.text("message"))).join("; "),
        }
    }

    pub fn is_absent(&self) -> bool {
        self.status == 404
    }

    pub fn is_in_use(&self) -> bool {
        self.reasons
            .iter()
            .any(|it| it == "resourceInUseByAnotherResource" || it == "RESOURCE_IN_USE_BY_ANOTHER_RESOURCE")
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (HTTP {})", self.message, self.status)
    }
}

impl std::error::Error for Refusal {}

/// `None` for a refusal that is expected.
pub fn unless<T>(is_expected: impl Fn(&Refusal) -> bool, result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.downcast_ref().is_some_and(is_expected) => Ok(None),
        other => other.map(Some),
    }
}

/// The path in a link.
pub fn path(link: &str) -> &str {
    link.find("projects/").map_or(link, |start| &link[start..])
}

pub fn last_part(link: &str) -> &str {
    link.rsplit('/').next().unwrap_or(link)
}

pub fn encoded(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

fn with_query(path: &str, key: &str, value: &str) -> String {
    format!("{path}{}{key}={}", if path.contains('?') { '&' } else { '?' }, encoded(value))
}

#[derive(Default)]
pub struct Api {
    http: Http,
    tokens: Mutex<Option<Arc<dyn TokenProvider>>>,
}

impl Api {
    pub fn call(&self, service: Service, method: &str, path: &str, body: &Value) -> Result<Value> {
        let url = format!("{}/{path}", service.url());
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = || {
            let request = Request::builder().method(method).uri(&url).header("content-type", "application/json");
            Ok(request.header("authorization", format!("Bearer {}", self.token()?)).body(body.clone())?)
        };
        let was_renewed = Cell::new(false);
        let repeats = |reply: &Reply| {
            let renews = reply.status == 401 && !was_renewed.replace(true);
            if renews {
                *self.tokens.lock().unwrap() = None;
            }
            let is_busy = || Refusal::of(reply).reasons.iter().any(|reason| PASSING.contains(&&**reason));
            renews || reply.is_passing() || !reply.is_success() && is_busy()
        };
        let reply = self.http.send(request, repeats)?;
        if !reply.is_success() {
            let path = path.split('?').next().unwrap_or(path);
            return Err(Refusal::of(&reply)).with_context(|| format!("Google refused {method} {path}"));
        }
        reply.json()
    }

    pub fn get(&self, path: &str) -> Result<Option<Value>> {
        unless(Refusal::is_absent, self.call(Service::Compute, "GET", path, &Value::Null))
    }

    /// It may be an aggregated list.
    pub fn list(&self, path: &str) -> Result<Vec<Value>> {
        let kind = last_part(path.split('?').next().unwrap_or(path));
        let pages = self.pages("GET", path, &Value::Null)?;
        let of_scopes = pages.iter().filter_map(|page| page["items"].as_object()).flat_map(|scopes| scopes.values());
        let items =
            pages.iter().flat_map(|page| page.list("items")).chain(of_scopes.flat_map(|scope| scope.list(kind)));
        Ok(items.cloned().collect())
    }

    pub fn pages(&self, method: &str, path: &str, body: &Value) -> Result<Vec<Value>> {
        let mut pages = vec![self.call(Service::Compute, method, path, body)?];
        while let Some(token) = pages.last().and_then(|page| page["nextPageToken"].as_str()) {
            pages.push(self.call(Service::Compute, method, &with_query(path, "pageToken", token), body)?);
        }
        Ok(pages)
    }

    /// Gives the operation. Its ID makes a request that is sent twice count once.
    pub fn begin(&self, method: &str, path: &str, body: &Value) -> Result<Value> {
        let id = uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes()).into_uuid();
        self.call(Service::Compute, method, &with_query(path, "requestId", &id.to_string()), body)
    }

    pub fn finish(&self, mut operation: Value) -> Result<()> {
        let target = path(operation.text("targetLink")).to_owned();
        let wait = format!("{}/wait", path(operation.text("selfLink")));
        wait_for(&target, TIMEOUT, || {
            if operation["status"] != "DONE" {
                operation = self.call(Service::Compute, "POST", &wait, &Value::Null)?;
            }
            Ok((operation["status"] == "DONE").then_some(()))
        })?;
        match operation.get("error") {
            Some(_) => Err(Refusal::of_operation(&operation)).context(format!("the change to {target} has failed")),
            None => Ok(()),
        }
    }

    pub fn change(&self, method: &str, path: &str, body: &Value) -> Result<()> {
        self.finish(self.begin(method, path, body)?)
    }

    fn token(&self) -> Result<String> {
        let help = "no credentials for GCE: run `gcloud auth application-default login`, \
            or set GOOGLE_APPLICATION_CREDENTIALS to a service account's key file";
        let mut kept = self.tokens.lock().unwrap();
        let tokens = match &*kept {
            Some(tokens) => tokens,
            None => kept.insert(block_on(gcp_auth::provider()).context(help)?),
        };
        Ok(block_on(tokens.token(&[SCOPE])).context("Google did not accept the credentials")?.as_str().into())
    }
}
