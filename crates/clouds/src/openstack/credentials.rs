//! The operator's login, from where OpenStack's own tools look: clouds.yaml with secure.yaml, or OS_* variables.
//!
//! openstack_sdk types YAML's values before it takes them for text, which would make the password `0123` into `123`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub type Environment = BTreeMap<String, String>;

/// By their names in clouds.yaml.
pub struct Credentials {
    keys: BTreeMap<String, String>,
    /// Where they came from, for messages.
    pub source: String,
}

/// Each is read as text.
macro_rules! entry {
    ($($key:ident)*) => {
        #[derive(Default, Serialize, Deserialize)]
        struct CloudEntry {
            auth: Option<Box<CloudEntry>>,
            $($key: Option<String>,)*
        }
    };
}

entry! {
    auth_type auth_url region_name interface endpoint_type cacert cert key verify insecure token
    username user_id password application_credential_id application_credential_name application_credential_secret
    project_id project_name tenant_id tenant_name domain_id domain_name default_domain default_domain_id
    user_domain_id user_domain_name project_domain_id project_domain_name
}

#[derive(Deserialize)]
struct File {
    clouds: Option<BTreeMap<String, CloudEntry>>,
}

impl Credentials {
    /// The cluster's own, from the keys of a cloud config's `[Global]`.
    pub fn of_config(keys: BTreeMap<String, String>) -> Self {
        let rename = |key: String| match &*key {
            "region" => "region_name".into(),
            "os-endpoint-type" => "interface".into(),
            "tls-insecure" => "insecure".into(),
            other => other.replace('-', "_"),
        };
        Self {
            keys: keys.into_iter().map(|(key, value)| (rename(key), value)).collect(),
            source: "the cloud config".into(),
        }
    }

    /// `named` is the spec's choice of an entry.
    pub fn find(named: Option<&str>, environment: &Environment) -> Result<Self> {
        let variables: BTreeMap<_, _> = (environment.iter().filter(|(_, value)| !value.is_empty()))
            .filter_map(|(name, value)| Some((name.strip_prefix("OS_")?.to_lowercase(), value.clone())))
            .collect();
        let named = named.or(variables.get("cloud").map(String::as_str));
        if named.is_none() && variables.contains_key("auth_url") {
            return Ok(Self { keys: variables, source: "the OS_* variables".into() });
        }
        let mut clouds = BTreeMap::<_, BTreeMap<_, _>>::new();
        let mut paths = Vec::new();
        for (stem, variable) in [("clouds", "client_config_file"), ("secure", "client_secure_file")] {
            let Some(path) = variables.get(variable).map(PathBuf::from).or_else(|| search(stem, environment)) else {
                continue;
            };
            for (name, entry) in read(&path)? {
                clouds.entry(name).or_default().extend(flat(entry));
            }
            paths.push(path.display().to_string());
        }
        let Some(path) = paths.first() else {
            bail!("found no OpenStack credentials; write ~/.config/openstack/clouds.yaml, or source an openrc file")
        };
        let names: Vec<_> = clouds.keys().map(String::as_str).collect();
        let name = match (named, &names[..]) {
            (None, &[only]) => only,
            (Some(name), _) if names.contains(&name) => name,
            (Some(name), _) => bail!("{path} has no cloud called `{name}`; it has: {}", names.join(", ")),
            _ => bail!("set OS_CLOUD, or `cloud` in the spec, to one of those in {path}: {}", names.join(", ")),
        };
        let mut keys = clouds[name].clone();
        keys.extend(variables.get("region_name").map(|region| ("region_name".into(), region.clone())));
        let mut found = Self { keys, source: format!("`{name}` in {path}") };
        // A clouds.yaml from the dashboard has no password. As in openstacksdk, the entry alone decides the method.
        if let Some(password) = variables.get("password").filter(|_| found.method() == "password") {
            found.keys.entry("password".into()).or_insert(password.clone());
        }
        Ok(found)
    }

    /// The first of `keys` that is set.
    pub fn get(&self, keys: &[&str]) -> Option<&str> {
        keys.iter().find_map(|key| self.keys.get(*key)).map(String::as_str)
    }

    pub fn need(&self, key: &str) -> Result<&str> {
        self.get(&[key]).with_context(|| format!("{}: `{key}` (OS_{}) is missing", self.source, key.to_uppercase()))
    }

    pub fn interface(&self) -> &str {
        self.get(&["interface", "endpoint_type"]).map_or("public", |it| it.trim_end_matches("URL"))
    }

    pub fn is_insecure(&self) -> bool {
        let is = |key, words: [&str; 3]| self.get(&[key]).is_some_and(|it| words.contains(&&*it.to_lowercase()));
        is("insecure", ["true", "yes", "1"]) || is("verify", ["false", "no", "0"])
    }

    fn method(&self) -> &str {
        let implied = match (self.get(&["application_credential_secret"]), self.get(&["token"])) {
            (Some(_), _) => "applicationcredential",
            (_, Some(_)) if self.get(&["password"]).is_none() => "token",
            _ => "password",
        };
        self.get(&["auth_type"]).map_or(implied, |it| it.trim_start_matches("v3"))
    }

    /// What Keystone takes for a token.
    pub fn login(&self) -> Result<Value> {
        let (method, proof) = match self.method() {
            "password" => {
                let mut user = self.user()?;
                user["password"] = self.need("password")?.into();
                ("password", json!({"user": user}))
            }
            "token" => ("token", json!({"id": self.need("token")?})),
            "applicationcredential" => {
                let secret = self.need("application_credential_secret")?;
                let name = self.get(&["application_credential_name"]);
                return Ok(application_login(
                    match name.filter(|_| self.get(&["application_credential_id"]).is_none()) {
                        Some(name) => json!({"name": name, "user": self.user()?, "secret": secret}),
                        None => json!({"id": self.need("application_credential_id")?, "secret": secret}),
                    },
                ));
            }
            other => bail!(
                "{}: kubeplumb cannot log in by `{other}`; set OS_AUTH_URL, OS_PROJECT_ID, OS_AUTH_TYPE=token, \
                 and OS_TOKEN from `openstack token issue`",
                self.source
            ),
        };
        let project = match (self.get(&["project_id", "tenant_id"]), self.get(&["tenant_name"])) {
            (Some(id), _) => json!({"id": id}),
            (_, old_name) => {
                let name = self.need("project_name").or_else(|error| old_name.ok_or(error))?;
                json!({"name": name, "domain": self.domain("project")})
            }
        };
        Ok(json!({"auth": {"identity": {"methods": [method], method: proof}, "scope": {"project": project}}}))
    }

    fn user(&self) -> Result<Value> {
        Ok(match self.get(&["user_id"]) {
            Some(id) => json!({"id": id}),
            None => json!({"name": self.need("username")?, "domain": self.domain("user")}),
        })
    }

    fn domain(&self, of: &str) -> Value {
        let own = [format!("{of}_domain_id"), format!("{of}_domain_name")];
        let keys = [&*own[0], &*own[1], "domain_id", "domain_name", "default_domain_id", "default_domain"];
        let found = keys.into_iter().find_map(|key| Some((key, self.get(&[key])?)));
        match found.unwrap_or(("id", "default")) {
            (key, name) if key.ends_with("name") => json!({"name": name}),
            (_, id) => json!({"id": id}),
        }
    }
}

pub fn application_login(credential: Value) -> Value {
    json!({"auth": {"identity": {"methods": ["application_credential"], "application_credential": credential}}})
}

fn search(stem: &str, environment: &Environment) -> Option<PathBuf> {
    let under = |variable, folder| environment.get(variable).map(|it: &String| Path::new(it).join(folder));
    let users = [Some(".".into()), under("XDG_CONFIG_HOME", "openstack"), under("HOME", ".config/openstack")];
    (users.into_iter().flatten().chain(["/etc/xdg/openstack".into(), "/etc/openstack".into()]))
        .flat_map(|folder| ["yaml", "yml", "json"].map(|suffix| folder.join(format!("{stem}.{suffix}"))))
        .find(|path| path.is_file())
}

fn read(path: &Path) -> Result<BTreeMap<String, CloudEntry>> {
    let file: Option<File> = serde_saphyr::from_str(&fs_err::read_to_string(path)?).map_err(|error| {
        // The parser's own message would quote lines that hold passwords.
        let line = error.location().map(|at| format!(":{}", at.line())).unwrap_or_default();
        anyhow!("{}{line}: this is not valid in a clouds.yaml; check its indentation and quotes", path.display())
    })?;
    Ok(file.and_then(|file| file.clouds).unwrap_or_default())
}

fn flat(mut entry: CloudEntry) -> BTreeMap<String, String> {
    let mut keys = entry.auth.take().map(|auth| flat(*auth)).unwrap_or_default();
    let outer = json!(entry);
    let texts = outer.as_object().into_iter().flatten().filter_map(|(key, value)| Some((key, value.as_str()?)));
    keys.extend(texts.filter(|(_, text)| !text.is_empty()).map(|(key, text)| (key.clone(), text.into())));
    keys
}
