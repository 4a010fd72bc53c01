//! AWS's Query protocol: a signed form goes out, and XML comes back.

use std::cell::Cell;
use std::fmt;
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use aws_config::{BehaviorVersion, Region};
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use serde_json::{Map, Value};
use ureq::http::Request;

use crate::blocking::block_on;
use crate::fields::Fields;
use crate::http::{Http, Reply};

const FORM: (&str, &str) = ("content-type", "application/x-www-form-urlencoded; charset=utf-8");
const THROTTLED: [&str; 4] = ["Throttling", "ThrottlingException", "RequestLimitExceeded", "RequestThrottled"];
const EXPIRED: [&str; 3] = ["ExpiredToken", "ExpiredTokenException", "RequestExpired"];

#[derive(Clone, Copy, PartialEq)]
pub struct Service {
    name: &'static str,
    version: &'static str,
    page_marks: (&'static str, &'static str),
}

const TOKENS: (&str, &str) = ("NextToken", "NextToken");
const MARKERS: (&str, &str) = ("NextMarker", "Marker");
pub const EC2: Service = Service { name: "ec2", version: "2016-11-15", page_marks: ("nextToken", "NextToken") };
pub const FORMATION: Service = Service { name: "cloudformation", version: "2010-05-15", page_marks: TOKENS };
pub const SCALING: Service = Service { name: "autoscaling", version: "2011-01-01", page_marks: TOKENS };
pub const BALANCING: Service = Service { name: "elasticloadbalancing", version: "2015-12-01", page_marks: MARKERS };
pub const CLASSIC_BALANCING: Service = Service { version: "2012-06-01", ..BALANCING };
pub const STS: Service = Service { name: "sts", version: "2011-06-15", page_marks: TOKENS };

#[derive(Debug)]
pub struct Refusal {
    code: String,
    message: String,
}

impl Refusal {
    fn of(reply: &Reply) -> Self {
        let body = read_xml(&reply.body).unwrap_or_default();
        match body.get("Error").or(body.pointer("/Errors/Error")) {
            Some(error) => Self { code: error.text("Code").into(), message: error.text("Message").into() },
            None => Self { code: format!("HTTP {}", reply.status), message: "no reason was given".into() },
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.code, self.message)
    }
}

impl std::error::Error for Refusal {}

/// `None` for a refusal that has one of `words`. Many differ only in their message.
pub fn unless<T>(words: &[&str], result: Result<T>) -> Result<Option<T>> {
    let is_expected = |refusal: &Refusal| words.iter().any(|words| refusal.to_string().contains(words));
    match result {
        Err(error) if error.downcast_ref().is_some_and(is_expected) => Ok(None),
        other => other.map(Some),
    }
}

#[derive(Clone)]
struct Session {
    credentials: Credentials,
    endpoint: Option<String>,
}

pub struct Api {
    region: String,
    http: Http,
    session: Mutex<Option<Session>>,
}

impl Api {
    pub fn new(region: &str) -> Self {
        Self { region: region.into(), http: Http::default(), session: Mutex::default() }
    }

    /// Lists become arrays, and all else is text.
    pub fn call(&self, service: Service, action: &str, arguments: Value) -> Result<Value> {
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.append_pair("Action", action).append_pair("Version", service.version);
        flatten(service, "", &arguments, &mut form);
        let form = form.finish();
        let was_renewed = Cell::new(false);
        let repeats = |reply: &Reply| {
            let code = if reply.is_success() { return false } else { Refusal::of(reply).code };
            let renews = EXPIRED.contains(&&*code) && !was_renewed.replace(true);
            if renews {
                *self.session.lock().unwrap() = None;
            }
            renews || reply.is_passing() || THROTTLED.contains(&&*code)
        };
        let reply = self.http.send(|| self.signed(service, &form), repeats)?;
        if !reply.is_success() {
            return Err(Refusal::of(&reply)).with_context(|| format!("AWS refused {}:{action}", service.name));
        }
        let mut body = read_xml(&reply.body).with_context(|| format!("cannot read AWS's answer to {action}"))?;
        Ok(body.get_mut(format!("{action}Result")).map(Value::take).unwrap_or(body))
    }

    /// What every page has under `key`.
    pub fn list(&self, service: Service, action: &str, mut arguments: Value, key: &str) -> Result<Vec<Value>> {
        let (given, asked) = service.page_marks;
        let mut all = Vec::new();
        loop {
            let page = self.call(service, action, arguments.clone())?;
            all.extend_from_slice(page.list(key));
            match page.text(given) {
                "" => return Ok(all),
                mark => arguments[asked] = mark.into(),
            }
        }
    }

    fn signed(&self, service: Service, form: &str) -> Result<Request<Vec<u8>>> {
        let Session { credentials, endpoint } = self.session()?;
        let domain = match self.region.split('-').next() {
            Some("cn") => "amazonaws.com.cn",
            Some("eusc") => "amazonaws.eu",
            _ => "amazonaws.com",
        };
        let url = endpoint.unwrap_or_else(|| format!("https://{}.{}.{domain}/", service.name, self.region));
        let mut request = Request::post(&url).header(FORM.0, FORM.1).body(form.as_bytes().to_vec())?;
        let identity = credentials.into();
        let signer = SigningParams::builder().identity(&identity).region(&self.region).name(service.name);
        let signer = signer.time(SystemTime::now()).settings(SigningSettings::default()).build()?;
        let signable = SignableRequest::new("POST", &url, [FORM].into_iter(), SignableBody::Bytes(form.as_bytes()))?;
        sign(signable, &signer.into())?.into_parts().0.apply_to_request_http1x(&mut request);
        Ok(request)
    }

    fn session(&self) -> Result<Session> {
        let mut kept = self.session.lock().unwrap();
        let soon = SystemTime::now() + Duration::from_secs(60);
        if let Some(session) = kept.as_ref().filter(|it| it.credentials.expiry().is_none_or(|end| end > soon)) {
            return Ok(session.clone());
        }
        let session = block_on(async {
            let config = aws_config::defaults(BehaviorVersion::latest()).region(Region::new(self.region.clone()));
            let config = config.load().await;
            let credentials = config.credentials_provider().context("no source")?.provide_credentials().await?;
            anyhow::Ok(Session { credentials, endpoint: config.endpoint_url().map(String::from) })
        });
        let help = "no credentials for AWS: set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
        Ok(kept.insert(session.context(help)?).clone())
    }
}

fn flatten(service: Service, path: &str, value: &Value, form: &mut form_urlencoded::Serializer<String>) {
    match value {
        Value::Null => {}
        Value::Object(fields) => {
            let dot = if path.is_empty() { "" } else { "." };
            fields.iter().for_each(|(key, field)| flatten(service, &format!("{path}{dot}{key}"), field, form));
        }
        Value::Array(items) => {
            let member = if service == EC2 { "" } else { ".member" };
            (1..)
                .zip(items)
                .for_each(|(number, item)| flatten(service, &format!("{path}{member}.{number}"), item, form));
        }
        Value::String(text) => _ = form.append_pair(path, text),
        other => _ = form.append_pair(path, &other.to_string()),
    }
}

fn read_xml(text: &str) -> Result<Value> {
    fn read(node: roxmltree::Node) -> Value {
        let children = node.children().filter(roxmltree::Node::is_element);
        match node.first_element_child().map(|first| first.tag_name().name()) {
            None => node.text().unwrap_or_default().into(),
            Some("item" | "member") => children.map(read).collect(),
            Some(_) => children.map(|it| (it.tag_name().name().into(), read(it))).collect::<Map<_, _>>().into(),
        }
    }
    Ok(read(roxmltree::Document::parse(text)?.root_element()))
}
