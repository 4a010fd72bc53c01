//! Starts each real program, without root's rights, until it exits or has accepted its settings.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use kubeplumb_catalog::Component;
use kubeplumb_model::Overlay;
use serde_json::{Value, json};
use tempfile::TempDir;

pub const MINOR: u32 = 34;
pub const ETCD_MINOR: u32 = 5;
const NOBODY: u32 = 65534;

#[derive(Clone)]
pub struct Setup {
    pub component: Component,
    pub flags: BTreeMap<String, String>,
    /// By the flag that names each.
    pub files: BTreeMap<String, Value>,
    pub mutates_flags: bool,
}

impl Setup {
    pub fn file(&mut self, flag: &str) -> &mut Value {
        self.files.get_mut(flag).unwrap()
    }
}

pub struct Programs(TempDir);

impl Programs {
    /// They come from the cache that `scripts/test` fills.
    pub fn new() -> Self {
        let programs = Self(tempfile::tempdir().unwrap());
        fs::set_permissions(programs.0.path(), Permissions::from_mode(0o755)).unwrap();
        let cache = std::env::var_os("KUBEPLUMB_CACHE").map(PathBuf::from);
        let shared = std::env::var_os("XDG_CACHE_HOME")
            .map_or_else(|| std::env::home_dir().unwrap().join(".cache"), PathBuf::from);
        let cache = cache.unwrap_or(shared.join("kubeplumb"));
        let folders: Vec<PathBuf> = fs::read_dir(cache).unwrap().map(|entry| entry.unwrap().path()).collect();
        for component in Component::CONTROL_PLANE.into_iter().chain([Component::Kubelet]) {
            let version =
                if component == Component::Etcd { format!("-3.{ETCD_MINOR}.") } else { format!("-1.{MINOR}.") };
            let found = folders
                .iter()
                .filter(|it| it.to_string_lossy().contains(&version))
                .map(|it| it.join(component.program()));
            fs::copy(found.filter(|path| path.is_file()).max().unwrap(), programs.path(component.program())).unwrap();
        }
        let key = rcgen::KeyPair::generate().unwrap();
        fs::write(programs.path("key"), key.serialize_pem()).unwrap();
        fs::write(programs.path("public"), key.public_key_pem()).unwrap();
        let names = ["10.96.0.1".to_owned(), "127.0.0.1".into()];
        fs::write(programs.path("crt"), rcgen::CertificateParams::new(names).unwrap().self_signed(&key).unwrap().pem())
            .unwrap();
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "a",
            "clusters": [{"name": "a", "cluster": {"server": "https://127.0.0.1:1"}}],
            "users": [{"name": "a", "user": {"token": "a"}}],
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        });
        fs::write(programs.path("kubeconfig"), kubeconfig.to_string()).unwrap();
        programs
    }

    /// An empty folder, over which `describe` lays a node.
    pub fn root(&self) -> PathBuf {
        let root = self.0.path().join("root");
        fs::create_dir_all(&root).unwrap();
        root
    }

    fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.0.path().display())
    }

    pub fn sound_setups(&self) -> Vec<Setup> {
        let text = include_str!("setups.json").replace("FOLDER", &self.0.path().to_string_lossy());
        let setups: Vec<Value> = serde_json::from_str(&text).unwrap();
        let setup = |it: &Value| Setup {
            component: kubeplumb_model::invocation::component_named(it["program"].as_str().unwrap(), false).unwrap(),
            flags: serde_json::from_value(it["flags"].clone()).unwrap(),
            files: serde_json::from_value(it["files"].clone()).unwrap(),
            mutates_flags: it["mutatesFlags"] == true,
        };
        setups.iter().map(setup).collect()
    }

    fn arguments(&self, setup: &Setup) -> Vec<String> {
        let of_files = setup.files.keys().map(|flag| format!("--{flag}={}", self.path(flag)));
        of_files.chain(setup.flags.iter().map(|(name, value)| format!("--{name}={value}"))).collect()
    }

    /// Makes it the node's only program.
    pub fn describe(&self, setup: &Setup, files: &mut Overlay) {
        for name in setup.files.keys().map(String::as_str).chain(["key", "public", "crt", "kubeconfig"]) {
            files.write(&self.path(name), fs::read(self.path(name)).unwrap());
        }
        let program = setup.component.program();
        let unit = format!("[Service]\nExecStart=/bin/{program} {}\n", self.arguments(setup).join(" "));
        files.write(&format!("/etc/systemd/system/{program}.service"), unit);
    }

    /// Returns its last words if it exits.
    pub fn run(&self, setup: &Setup) -> Option<String> {
        let work = self.path("work");
        let _ = fs::remove_dir_all(&work);
        fs::create_dir(&work).unwrap();
        std::os::unix::fs::chown(&work, Some(NOBODY), Some(NOBODY)).unwrap();
        setup.files.iter().for_each(|(flag, document)| fs::write(self.path(flag), format!("{document:#}")).unwrap());
        let accepted = match setup.component {
            Component::ApiServer => "Using reconciler",
            Component::ControllerManager => "attempting to acquire leader lease",
            Component::Scheduler => "Starting Kubernetes Scheduler",
            Component::Etcd => "now serving peer/client/metrics",
            _ => "validate service connection",
        };
        let mut command = Command::new("timeout");
        command.args(["--signal=KILL", "120", &self.path(setup.component.program())]).args(self.arguments(setup));
        command
            .current_dir(Path::new(&work))
            .env_clear()
            .env("PATH", "/usr/bin")
            .uid(NOBODY)
            .gid(NOBODY)
            .process_group(0);
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
        let mut log = Vec::new();
        let has_accepted = lines.by_ref().inspect(|line| log.push(line.clone())).any(|line| line.contains(accepted));
        let group = nix::unistd::Pid::from_raw(child.id().try_into().unwrap());
        let _ = nix::sys::signal::killpg(group, nix::sys::signal::SIGKILL);
        // The pipe ends when the program has, and its ports are free.
        lines.for_each(drop);
        child.wait().unwrap();
        let complaint = log.iter().rfind(|line| ["rror", "fail", "invalid"].iter().any(|word| line.contains(word)));
        (!has_accepted).then(|| complaint.or(log.last()).cloned().unwrap_or_default())
    }
}
