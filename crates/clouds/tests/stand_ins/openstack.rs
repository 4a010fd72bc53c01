//! Real Keystone, Neutron, Glance, Nova, Cinder, Heat and Octavia, over drivers that make nothing.
//!
//! `RegionOne` lacks Octavia and `RegionTwo` lacks Cinder. openstack/populate.py makes the fixtures.

use std::io::{BufRead, BufReader, Write};
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;
use ureq::Agent;
use ureq::http::Request;

use super::Reported;

const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../clouds/tests/stand_ins/openstack");
pub const KEYSTONE: &str = "http://127.0.0.1:5000/v3";
pub const KEYSTONE_TLS: &str = "https://127.0.0.1:5443/v3";
pub const NOVA: &str = "http://127.0.0.1:8774/v2.1";
pub const NEUTRON: &str = "http://127.0.0.1:9696/v2.0";
pub const GLANCE: &str = "http://127.0.0.1:9292/v2";
pub const CINDER: &str = "http://127.0.0.1:8776/v3";
pub const OCTAVIA: &str = "http://127.0.0.1:9876/v2";
pub const PASSWORD: &str = "test-only";

/// Uses the network, unless KUBEPLUMB_CACHE has it all.
pub fn install() {
    assert!(Command::new(format!("{SCRIPTS}/install")).status().unwrap().success(), "installing OpenStack failed");
}

pub struct OpenStack {
    /// The services end when its input closes, which it also does if the test is killed.
    services: Child,
    folder: TempDir,
    pub admin: User,
    /// An ordinary member, whom `env` logs in as.
    pub demo: User,
}

pub struct User {
    pub token: String,
    pub id: String,
    pub project: String,
}

impl OpenStack {
    /// On loopback of the calling thread's network namespace, which must have no route out.
    pub fn start() -> Self {
        Self::run(&[])
    }

    /// `RegionTwo` works only with this.
    pub fn start_with_octavia() -> Self {
        Self::run(&["octavia"])
    }

    fn run(options: &[&str]) -> Self {
        let folder = tempfile::Builder::new().prefix("openstack").tempdir().unwrap();
        let cache = ["KUBEPLUMB_CACHE", "XDG_CACHE_HOME", "HOME"];
        let mut services = Command::new("unshare")
            .args(["--pid", "--fork", "--mount-proc", "--kill-child", &format!("{SCRIPTS}/run")])
            .arg(folder.path())
            .args(options)
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .envs(cache.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let said = BufReader::new(services.stdout.take().unwrap()).lines().next();
        assert_eq!(said.transpose().unwrap().as_deref(), Some("ready"), "OpenStack did not start");
        let cloud = Self { services, folder, admin: User::log_in("admin"), demo: User::log_in("demo") };
        // A service loads its policy at its first request, and denies others that arrive meanwhile.
        cloud.admin.get(&format!("{KEYSTONE}/roles"));
        let first = [
            (NEUTRON, "networks"),
            (NOVA, "servers"),
            (GLANCE, "images"),
            (CINDER, "volumes"),
            (&cloud.heat(), "stacks"),
        ];
        for (service, kind) in first {
            cloud.demo.get(&format!("{service}/{kind}"));
        }
        // Until its scheduler has heard from the backend, every volume fails.
        let began = Instant::now();
        while cloud.admin.list(&format!("{CINDER}/scheduler-stats/get_pools"), "pools").is_empty() {
            assert!(began.elapsed() < Duration::from_secs(300), "Cinder has no pool");
            sleep(Duration::from_millis(500));
        }
        cloud
    }

    pub fn env(&self) -> Vec<(String, String)> {
        let file = self.folder.path().join("clouds.yaml").display().to_string();
        let variables = [
            ("OS_CLIENT_CONFIG_FILE", &*file),
            // The same file again, so that none of this machine's is looked for.
            ("OS_CLIENT_SECURE_FILE", &file),
            ("OS_CLOUD", "demo"),
            ("OS_REGION_NAME", ""),
            ("NO_PROXY", "127.0.0.1"),
            ("no_proxy", "127.0.0.1"),
        ];
        variables.map(|(name, value)| (name.into(), value.into())).into()
    }

    /// A spec's `provider`, with an existing network.
    pub fn provider(&self) -> Value {
        json!({"openstack": {
            "keypair": "testkey", "externalNetwork": "public", "network": "magnum-net", "subnet": "magnum-subnet",
            "allowFrom": "0.0.0.0/0",
        }})
    }

    /// A spec's `defaults`.
    pub fn defaults(&self) -> Value {
        json!({"machine": {"type": "m1.small", "image": "debian-12"}})
    }

    /// Those that are active, by name.
    pub fn instances(&self) -> Vec<Reported> {
        let servers = self.servers();
        let floating = self.admin.list(&format!("{NEUTRON}/floatingips"), "floatingips");
        let address = |value: &Value| text(value).parse::<Ipv4Addr>().unwrap();
        let report = |server: &Value| Reported {
            name: text(&server["name"]),
            instance_id: text(&server["id"]),
            // The metadata service adds Nova's `dhcp_domain`, whose default this is.
            hostname: format!("{}.novalocal", text(&server["OS-EXT-SRV-ATTR:hostname"])),
            zone: text(&server["OS-EXT-AZ:availability_zone"]),
            private: address(&server["addresses"].as_object().unwrap().values().next().unwrap()[0]["addr"]),
            public: (floating.iter().find(|it| it["port_details"]["device_id"] == server["id"]))
                .map(|it| address(&it["floating_ip_address"])),
            user_data: decoded(&text(&server["OS-EXT-SRV-ATTR:user_data"])),
        };
        servers.iter().filter(|server| server["status"] == "ACTIVE").map(report).collect()
    }

    /// As Nova shows them to an administrator, by name.
    pub fn servers(&self) -> Vec<Value> {
        let mut servers = self.admin.list(&format!("{NOVA}/servers/detail?all_tenants=1"), "servers");
        servers.sort_by_key(|server| text(&server["name"]));
        servers
    }

    pub fn subnet_id(&self, name: &str) -> String {
        let subnets = self.demo.list(&format!("{NEUTRON}/subnets?name={name}"), "subnets");
        let [subnet] = &subnets[..] else { panic!("{} subnets are called {name}", subnets.len()) };
        text(&subnet["id"])
    }

    pub fn stack_status(&self, name: &str) -> Option<String> {
        self.stack(name).map(|stack| text(&stack["stack_status"]))
    }

    /// Sets a group's size as anyone in the project may, and does not wait.
    pub fn resize(&self, cluster: &str, group: &str, size: u32) -> Result<Value, String> {
        let url = format!("{}/stacks/{cluster}/{}", self.heat(), text(&self.stack(cluster).unwrap()["id"]));
        self.demo.send("PATCH", &url, json!({"parameters": {format!("{group}_count"): size}}))
    }

    /// How many requests kubeplumb has made as this user, but for Keystone's and the further pages of lists.
    pub fn requests_by(&self, user: &str) -> usize {
        let logs = std::fs::read_dir(self.folder.path().join("log")).unwrap();
        let logs = logs.flat_map(|entry| std::fs::read_to_string(entry.unwrap().path()));
        logs.map(|log| log.matches(&format!("asked by {user}\n")).count()).sum()
    }

    /// Signs the certificate of Keystone at `KEYSTONE_TLS`.
    pub fn authority(&self) -> PathBuf {
        self.folder.path().join("authority.pem")
    }

    pub fn heat(&self) -> String {
        format!("http://127.0.0.1:8004/v1/{}", self.demo.project)
    }

    fn stack(&self, name: &str) -> Option<Value> {
        self.demo.list(&format!("{}/stacks?name={name}", self.heat()), "stacks").pop()
    }
}

impl Drop for OpenStack {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let errors = ["-c", "grep -r ' ERROR ' log | tail -n 60 >&2"];
            let _ = Command::new("sh").args(errors).current_dir(self.folder.path()).status();
        }
        // This closes its input first.
        let _ = self.services.wait();
    }
}

impl User {
    fn log_in(name: &str) -> Self {
        let domain = json!({"id": "default"});
        Self::with(json!({
            "identity": {"methods": ["password"], "password": {"user": {"name": name, "domain": domain, "password": PASSWORD}}},
            "scope": {"project": {"name": name, "domain": domain}},
        }))
    }

    pub fn with(auth: Value) -> Self {
        let login = json!({"auth": auth});
        let request = agent().post(format!("{KEYSTONE}/auth/tokens")).content_type("application/json");
        let mut response = request.send(login.to_string()).unwrap();
        let body: Value = serde_json::from_reader(response.body_mut().as_reader()).unwrap();
        Self {
            token: response.headers()["x-subject-token"].to_str().unwrap().into(),
            id: text(&body["token"]["user"]["id"]),
            project: text(&body["token"]["project"]["id"]),
        }
    }

    /// A null `body` is none, and a string is sent as bytes. A refusal is its status and text.
    pub fn send(&self, method: &str, url: &str, body: Value) -> Result<Value, String> {
        let request = (Request::builder().method(method).uri(url))
            .header("x-auth-token", &self.token)
            .header("x-openstack-nova-api-version", "2.3")
            .header("accept", "application/json");
        let response = match body {
            Value::Null => agent().run(request.body(()).unwrap()),
            Value::String(bytes) => {
                agent().run(request.header("content-type", "application/octet-stream").body(bytes).unwrap())
            }
            body => agent().run(request.header("content-type", "application/json").body(body.to_string()).unwrap()),
        };
        let mut response = response.unwrap();
        let answer = response.body_mut().read_to_string().unwrap();
        if !response.status().is_success() {
            return Err(format!("{}: {answer}", response.status()));
        }
        Ok(serde_json::from_str(&answer).unwrap_or_default())
    }

    pub fn get(&self, url: &str) -> Value {
        self.send("GET", url, Value::Null).unwrap()
    }

    pub fn list(&self, url: &str, key: &str) -> Vec<Value> {
        let page = self.get(url);
        let mut all = page[key].as_array().unwrap().clone();
        let mut links = page[format!("{key}_links")].as_array().into_iter().flatten();
        if let Some(next) = links.find(|link| link["rel"] == "next") {
            all.extend(self.list(&text(&next["href"]), key));
        }
        all
    }
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is no string")).into()
}

fn agent() -> Agent {
    Agent::config_builder().proxy(None).http_status_as_error(false).build().into()
}

fn decoded(encoded: &str) -> String {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(encoded.as_bytes()).unwrap();
    String::from_utf8(Command::new("base64").arg("--decode").arg(file.path()).output().unwrap().stdout).unwrap()
}
