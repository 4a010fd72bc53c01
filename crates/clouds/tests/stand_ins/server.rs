//! One of the servers in python/, and what a test may ask of either.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;
use ureq::Agent;

use super::Reported;

/// Gives the Python that has the packages. The first call on a machine uses the network.
pub fn install() -> PathBuf {
    let script = include_str!("install-python");
    let output = Command::new("sh").args(["-c", script]).stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success(), "cannot install the stand-ins");
    String::from_utf8(output.stdout).unwrap().trim().into()
}

pub struct Server {
    /// It ends when its input closes, so it cannot outlive the test.
    child: Child,
    pub folder: TempDir,
    pub url: String,
    agent: Agent,
}

impl Server {
    /// Runs the first of `files`, on the loopback of the calling thread's network namespace.
    pub fn start(files: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files.iter().chain(&[("serving.py", include_str!("python/serving.py"))]) {
            fs::write(folder.path().join(name), text).unwrap();
        }
        let mut python = Command::new(install());
        python.arg(files[0].0).current_dir(folder.path()).env_clear().env("HOME", folder.path());
        let mut child = python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let url = BufReader::new(child.stdout.as_mut().unwrap()).lines().next().expect("the stand-in did not start");
        let agent = Agent::config_builder().proxy(None).http_status_as_error(false).build().into();
        Self { child, folder, url: url.unwrap(), agent }
    }

    /// Calls one of the server's `@control` functions.
    pub fn control(&self, name: &str, arguments: Value) -> Value {
        let mut reply = self.agent.post(format!("{}/control/{name}", self.url)).send(arguments.to_string()).unwrap();
        let body = reply.body_mut().read_to_string().unwrap();
        assert!(reply.status().is_success(), "{name}: {body}");
        serde_json::from_str(&body).unwrap()
    }

    /// Those that run, the oldest first.
    pub fn instances(&self) -> Vec<Reported> {
        let read = |machine: &Value| {
            let text = |key: &str| machine[key].as_str().unwrap().to_owned();
            Reported {
                name: text("name"),
                instance_id: text("id"),
                hostname: text("hostname"),
                zone: text("zone"),
                private: text("private").parse().unwrap(),
                public: machine["public"].as_str().map(|address| address.parse().unwrap()),
                user_data: text("user_data"),
            }
        };
        self.control("instances", json!([])).as_array().unwrap().iter().map(read).collect()
    }

    /// As an autoscaler would.
    pub fn scale(&self, cluster: &str, group: &str, size: u32) {
        self.control("scale", json!([cluster, group, size]));
    }

    /// Ends a machine behind kubeplumb's back.
    pub fn lose(&self, name: &str) {
        self.control("lose", json!([name]));
    }

    /// From now on the server is also that machine's metadata service, and holds it to its rights.
    pub fn run_on(&self, name: &str) {
        self.control("run_on", json!([name]));
    }

    /// That machine has been denied nothing, and has used each of these.
    #[track_caller]
    pub fn allowed_all(&self, used: &[&str]) {
        let verdicts = self.control("verdicts", json!([]));
        let denied = verdicts.as_object().unwrap().values().any(|verdict| verdict == false);
        assert!(!denied && used.iter().all(|right| verdicts[right] == true), "{verdicts:#}");
    }

    /// Every resource that there is, one line each.
    pub fn inventory(&self) -> Vec<String> {
        serde_json::from_value(self.control("inventory", json!([]))).unwrap()
    }

    /// See `Faults` in serving.py. Those that are left out are lifted.
    pub fn set_faults(&self, faults: Value) {
        self.control("set_faults", json!([faults]));
    }

    pub fn path(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
