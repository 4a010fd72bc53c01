//! A login to one project in one region, and requests to the services in its catalogue.

use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use ureq::http::{Method, Request};
use ureq::tls::{ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig, parse_pem};

use super::credentials::Credentials;
use crate::http::{Http, Reply};

#[derive(Clone, Copy, PartialEq)]
pub enum Service {
    Keystone,
    Nova,
    Neutron,
    Glance,
    Cinder,
    Octavia,
    Heat,
}

impl Service {
    /// Its name, its types in the catalogue, and the version that its address there may lack.
    fn facts(self) -> (&'static str, &'static [&'static str], &'static str) {
        match self {
            Self::Keystone => ("Keystone", &[], "/v3"),
            Self::Nova => ("Nova", &["compute"], ""),
            Self::Neutron => ("Neutron", &["network"], "/v2.0"),
            Self::Glance => ("Glance", &["image"], "/v2"),
            Self::Cinder => ("Cinder", &["block-storage", "volumev3"], ""),
            Self::Octavia => ("Octavia", &["load-balancer"], "/v2"),
            Self::Heat => ("Heat", &["orchestration"], ""),
        }
    }

    fn versioned(self, url: &str) -> String {
        let (url, version) = (url.trim_end_matches('/'), self.facts().2);
        let url = if self == Self::Octavia { url.trim_end_matches("/v2.0") } else { url };
        format!("{}{version}", url.strip_suffix(version).unwrap_or(url))
    }
}

pub struct Session {
    http: Http,
    pub credentials: Credentials,
    pub auth_url: String,
    pub region: String,
    /// The private authority's certificates, as PEM.
    pub authority: Option<String>,
    /// Keystone's account of the first token: user, project, roles and catalogue.
    pub identity: Value,
    token: Mutex<String>,
}

impl Session {
    pub fn open(credentials: Credentials, region: Option<&str>) -> Result<Self> {
        let authority = credentials.get(&["cacert"]).map(fs_err::read_to_string).transpose()?;
        let authority = authority.or(credentials.get(&["cafilecontents"]).map(String::from));
        let mut session = Self {
            http: Http::with_tls(tls(&credentials, authority.as_deref())?),
            auth_url: Service::Keystone.versioned(credentials.need("auth_url")?),
            region: region.or(credentials.get(&["region_name"])).unwrap_or_default().into(),
            credentials,
            authority,
            identity: Value::Null,
            token: Mutex::default(),
        };
        session.identity = session.log_in()?;
        let mut regions: Vec<_> = session.endpoints(Service::Nova).map(|it| text(&it["region_id"])).collect();
        regions.sort();
        regions.dedup();
        match &regions[..] {
            [] => bail!("the catalogue of {} has no {} Nova", session.auth_url, session.credentials.interface()),
            [only] if session.region.is_empty() => session.region.clone_from(only),
            _ if session.region.is_empty() => bail!("set `region` in the spec to one of: {}", regions.join(", ")),
            all => ensure!(
                all.contains(&session.region),
                "no region is called `{}`; candidates: {}",
                session.region,
                all.join(", ")
            ),
        }
        Ok(session)
    }

    pub fn project(&self) -> String {
        text(&self.identity["project"]["id"])
    }

    pub fn has(&self, service: Service) -> bool {
        self.url(service).is_ok()
    }

    pub fn has_type(&self, kind: &str) -> bool {
        items(&self.identity["catalog"]).any(|entry| entry["type"] == kind)
    }

    /// Keystone's answer to any login.
    pub fn try_login(&self, login: &Value) -> Result<Reply> {
        let request = || {
            let request = Request::post(format!("{}/auth/tokens", self.auth_url));
            Ok(request.header("content-type", "application/json").body(serde_json::to_vec(login)?)?)
        };
        self.http.send(request, Reply::is_passing)
    }

    /// Whatever its status. It logs in again if the token has expired.
    pub fn send(&self, service: Service, method: Method, path: &str, body: Option<&Value>) -> Result<Reply> {
        let url = format!("{}{path}", self.url(service)?);
        let request = || {
            let request = (Request::builder().method(&method).uri(&url))
                .header("x-auth-token", &*self.token.lock().unwrap_or_else(PoisonError::into_inner))
                .header("x-region-name", &self.region)
                .header("accept", "application/json")
                .header("content-type", "application/json");
            Ok(request.body(body.map(serde_json::to_vec).transpose()?.unwrap_or_default())?)
        };
        // Heat answers 500 to what Keystone refuses it, every time.
        let repeats = |reply: &Reply| reply.is_passing() && (reply.status != 500 || body.is_none());
        let reply = self.http.send(request, repeats)?;
        if reply.status != 401 {
            return Ok(reply);
        }
        self.log_in()?;
        self.http.send(request, repeats)
    }

    pub fn get(&self, service: Service, path: &str) -> Result<Value> {
        accepted(service, path, &self.send(service, Method::GET, path, None)?)
    }

    pub fn get_if_there(&self, service: Service, path: &str) -> Result<Option<Value>> {
        let reply = self.send(service, Method::GET, path, None)?;
        (reply.status != 404).then(|| accepted(service, path, &reply)).transpose()
    }

    /// Every page. `key` holds the items in each.
    pub fn list(&self, service: Service, path: &str, key: &str) -> Result<Vec<Value>> {
        let mut all = Vec::new();
        let mut next = path.to_owned();
        loop {
            let page = self.get(service, &next)?;
            let found = page[key].as_array().with_context(|| format!("the answer to {path} lists no {key}"))?;
            all.extend_from_slice(found);
            let has_more =
                page["next"].is_string() || items(&page[format!("{key}_links")]).any(|link| link["rel"] == "next");
            let Some(last) = found.last().filter(|_| has_more) else { return Ok(all) };
            // Not the link itself: behind a proxy it often names a host that only the cloud can reach.
            let after =
                format!("{path}{}marker={}", if path.contains('?') { '&' } else { '?' }, escaped(&text(&last["id"])));
            ensure!(after != next, "{} gives the same page of {path} again and again", service.facts().0);
            next = after;
        }
    }

    fn log_in(&self) -> Result<Value> {
        let reply = self.try_login(&self.credentials.login()?)?;
        let mut answer = accepted(Service::Keystone, "/auth/tokens", &reply)
            .with_context(|| format!("cannot log in to {} with {}", self.auth_url, self.credentials.source))?;
        let token = reply.headers.get("x-subject-token").context("Keystone gave no token; check `auth_url`")?;
        *self.token.lock().unwrap_or_else(PoisonError::into_inner) = token.to_str()?.into();
        Ok(answer["token"].take())
    }

    fn endpoints(&self, service: Service) -> impl Iterator<Item = &Value> {
        items(&self.identity["catalog"])
            .filter(move |entry| service.facts().1.iter().any(|kind| entry["type"] == *kind))
            .flat_map(|entry| items(&entry["endpoints"]))
            .filter(|endpoint| endpoint["interface"] == self.credentials.interface())
    }

    fn url(&self, service: Service) -> Result<String> {
        if service == Service::Keystone {
            return Ok(self.auth_url.clone());
        }
        let endpoint = self.endpoints(service).find(|endpoint| text(&endpoint["region_id"]) == self.region);
        let endpoint = endpoint.with_context(|| format!("the region {} has no {}", self.region, service.facts().0))?;
        Ok(service.versioned(&text(&endpoint["url"])))
    }
}

/// The body of a reply that is a success, or else the service's own words.
pub fn accepted(service: Service, path: &str, reply: &Reply) -> Result<Value> {
    if reply.is_success() {
        return reply.json();
    }
    let body = reply.json().unwrap_or_default();
    // Each service has its own name for the object around the message.
    let inner = body.as_object().into_iter().flat_map(|it| it.values()).map(|it| &it["message"]);
    let said = inner.chain([&body["faultstring"], &body["message"]]).find_map(Value::as_str);
    bail!("{} answered {} to {path}: {}", service.facts().0, reply.status, said.unwrap_or("it gave no reason"))
}

fn tls(credentials: &Credentials, authority: Option<&str>) -> Result<TlsConfig> {
    let certificates = |key: &str, pem: &[u8]| {
        let found: Vec<_> = (parse_pem(pem).flatten())
            .filter_map(|item| if let PemItem::Certificate(certificate) = item { Some(certificate) } else { None })
            .collect();
        ensure!(!found.is_empty(), "{}: `{key}` holds no PEM certificate", credentials.source);
        Ok(found)
    };
    let roots = match authority {
        Some(pem) => RootCerts::new_with_certs(&certificates("cacert", pem.as_bytes())?),
        None => RootCerts::PlatformVerifier,
    };
    let client = credentials.get(&["cert"]).map(|path| -> Result<_> {
        let key = PrivateKey::from_pem(&fs_err::read(credentials.get(&["key"]).unwrap_or(path))?)?;
        Ok(ClientCert::new_with_certs(&certificates("cert", &fs_err::read(path)?)?, key))
    });
    let config = TlsConfig::builder().root_certs(roots).client_cert(client.transpose()?);
    Ok(config.disable_verification(credentials.is_insecure()).build())
}

/// Empty for what is no string.
pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// As one part of a path or one value of a query.
pub fn escaped(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
}
