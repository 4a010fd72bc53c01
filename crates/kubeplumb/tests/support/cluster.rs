//! A spec, a home and whatever `apply` makes of them, in a folder of the test's own.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;

use super::{Ran, Run};

pub fn example() -> Value {
    serde_saphyr::from_str(include_str!("../../../../examples/local.yaml")).unwrap()
}

/// Another build, such as an installed one, can be put under test.
pub fn program() -> PathBuf {
    std::env::var_os("KUBEPLUMB_UNDER_TEST").unwrap_or(env!("CARGO_BIN_EXE_kubeplumb").into()).into()
}

pub struct Cluster {
    pub program: PathBuf,
    /// For its commands.
    pub variables: Vec<(String, String)>,
    folder: TempDir,
    base: Value,
    spec: Value,
    /// Counts the commands, once two operators take turns.
    turns: Option<AtomicUsize>,
}

impl Cluster {
    /// Only writes the spec.
    pub fn new(spec: Value) -> Self {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let mut cluster =
            Self { program: program(), variables: Vec::new(), folder, base: spec.clone(), spec, turns: None };
        cluster.revert();
        cluster
    }

    pub fn running(spec: Value) -> Self {
        let cluster = Self::new(spec);
        cluster.apply(&[]).exits(0);
        cluster
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn spec(&self) -> &Value {
        &self.spec
    }

    /// Lays a JSON merge patch over the spec.
    pub fn change(&mut self, patch: Value) -> &Self {
        json_patch::merge(&mut self.spec, &patch);
        // A command in the background may be reading it.
        fs::write(self.path("cluster.new"), kubeplumb_render::yaml(&self.spec)).unwrap();
        fs::rename(self.path("cluster.new"), self.path("cluster.yaml")).unwrap();
        self
    }

    /// Changes the first spec too.
    pub fn change_for_good(&mut self, patch: Value) -> &Self {
        json_patch::merge(&mut self.base, &patch);
        self.change(patch)
    }

    /// Goes back to the first spec.
    pub fn revert(&mut self) -> &Self {
        self.spec = Value::Null;
        self.change(self.base.clone())
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command.current_dir(self.folder.path()).env("KUBEPLUMB_HOME", self.path("home"));
        if let Some(turn) = self.turns.as_ref().map(|turns| turns.fetch_add(1, Ordering::Relaxed)) {
            command.env("KUBEPLUMB_HOME", self.path(&format!("home-{turn}")));
            command.args(["--signing-key", &format!("key-{}", turn % 2)]);
        }
        command.args(arguments);
        command.envs(self.variables.clone());
        command
    }

    /// Adds a second signer. From then on each command has a new, empty home, and the two take turns.
    pub fn take_turns(&mut self) {
        fs::copy(self.in_home("signing-key"), self.path("key-0")).unwrap();
        Command::new("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(self.path("key-1")).ran().exits(0);
        let keys =
            [self.in_home("signing-key.pub"), self.path("key-1.pub")].map(|path| fs::read_to_string(path).unwrap());
        self.change_for_good(serde_json::json!({"signers": keys.each_ref().map(|key| key.trim())})).apply(&[]).exits(0);
        self.turns = Some(AtomicUsize::new(1));
    }

    /// In the cluster's folder of the first home.
    pub fn in_home(&self, name: &str) -> PathBuf {
        self.path("home/clusters").join(self.spec["name"].as_str().unwrap()).join(name)
    }

    pub fn run(&self, arguments: &[&str]) -> Ran {
        self.command(arguments).ran()
    }

    pub fn apply(&self, flags: &[&str]) -> Ran {
        self.command(&["apply", "--yes"]).args(flags).ran()
    }

    /// Starts `apply` as a terminal's job. Its output goes to the file `apply.log`.
    pub fn apply_in_background(&self, flags: &[&str]) -> Job {
        let log = fs::File::create(self.path("apply.log")).unwrap();
        let mut command = self.command(&["apply", "--yes"]);
        command.args(flags).process_group(0).stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
        Job(command.spawn().unwrap())
    }

    /// Kills the command as soon as its progress has had each of those texts, in that order.
    #[track_caller]
    pub fn interrupt(&self, arguments: &[&str], moment: &[&str]) {
        let mut command = self.command(arguments);
        let mut job = Job(command.process_group(0).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap());
        let (mut lines, mut log) =
            (BufReader::new(job.0.stderr.take().unwrap()).lines().map(Result::unwrap), Vec::new());
        for text in moment {
            let has_said_it = lines.by_ref().inspect(|line| log.push(line.clone())).any(|line| line.contains(text));
            assert!(has_said_it, "it ended before `{text}`:\n{}", log.join("\n"));
        }
        drop(job);
    }

    pub fn apply_log(&self) -> String {
        fs::read_to_string(self.path("apply.log")).unwrap()
    }

    pub fn status(&self) -> Value {
        self.run(&["status", "-o", "json"]).json()
    }

    pub fn release(&self) -> u64 {
        self.status()["release"].as_u64().unwrap()
    }

    pub fn node_status(&self, name: &str) -> Value {
        let status = self.status();
        let mut nodes =
            status["groups"].as_array().unwrap().iter().flat_map(|group| group["nodes"].as_array().unwrap());
        nodes.find(|node| node["name"] == name).cloned().unwrap_or_default()
    }

    fn print_logs(&self) {
        eprintln!("{}", self.run(&["status"]).all());
        // This lists the nodes even while the API is down.
        let refusal = self.run(&["exec", "?", "--", "true"]).stderr;
        for name in refusal.trim().split_once("the nodes are ").into_iter().flat_map(|(_, names)| names.split(", ")) {
            let log = self.run(&["exec", name, "--", "journalctl", "--no-pager", "--lines=30", "--unit=kubeplumb-*"]);
            eprintln!("{}", log.all());
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.print_logs();
        }
        self.revert().run(&["destroy", "--yes"]);
    }
}

/// Dropping it kills it and its children, as closing its terminal would.
pub struct Job(Child);

impl Job {
    pub fn has_ended(&mut self) -> bool {
        self.0.try_wait().unwrap().is_some()
    }

    pub fn wait(mut self) -> Option<i32> {
        self.0.wait().unwrap().code()
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if !self.has_ended() {
            killpg(Pid::from_raw(self.0.id().try_into().unwrap()), Signal::SIGKILL).unwrap();
            self.0.wait().unwrap();
        }
    }
}
