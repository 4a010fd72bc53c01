use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::{Duration, Instant};

use kubeplumb_infra::local::Local;
use kubeplumb_infra::{Cache, Infra};
use kubeplumb_spec::Spec;
use procfs::process::{Process, all_processes};
use tempfile::TempDir;

pub fn spec(rest: &str) -> Spec {
    let text = format!("apiVersion: kubeplumb/v1\nkind: Cluster\nname: test\nkubernetes: 1.34\n{rest}");
    kubeplumb_spec::parse("cluster.yaml", &text, Path::new("/")).spec.unwrap()
}

pub const ISOLATED: &str = "provider: {local: {}}\n";

fn cache_folder() -> PathBuf {
    let variable = |name| std::env::var_os(name).map(PathBuf::from);
    let shared = variable("XDG_CACHE_HOME").unwrap_or_else(|| std::env::home_dir().unwrap().join(".cache"));
    variable("KUBEPLUMB_CACHE").unwrap_or(shared.join("kubeplumb"))
}

pub fn cache() -> Cache {
    Cache::at(cache_folder())
}

pub fn provider(state: &Path) -> Local {
    Local::new(state.to_owned(), cache_folder())
}

pub fn bring_up(local: &Local, spec: &Spec, names: &[&str]) {
    local.preflight(spec).unwrap();
    local.ensure(spec, &cache().resolve_version(spec).unwrap(), &|_| ()).unwrap();
    for name in names {
        local.create(name, name.rsplit_once('-').unwrap().0).unwrap();
    }
    std::thread::scope(|scope| {
        for name in names {
            scope.spawn(|| local.start(name, &|_| ()).unwrap());
        }
    });
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !holds() {
        assert!(Instant::now() < deadline, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// When dropped it is destroyed, and must leave nothing behind.
pub struct Cluster {
    pub local: Local,
    pub folder: TempDir,
}

impl Cluster {
    pub fn fill_cache() {
        let (cluster, spec) = (Self::empty(), spec(ISOLATED));
        cluster.local.preflight(&spec).unwrap();
        cache().fetch(&spec, &cache().resolve_version(&spec).unwrap(), &|step| println!("{step}")).unwrap();
    }

    pub fn empty() -> Self {
        // Too long for a socket's address, with the characters that end a mount option.
        let folder = TempDir::with_prefix(format!("kubeplumb a,b:c$d%e{}", "x".repeat(110))).unwrap();
        Self { local: provider(folder.path()), folder }
    }

    pub fn of(names: &[&str]) -> Self {
        let cluster = Self::empty();
        bring_up(&cluster.local, &spec(ISOLATED), names);
        cluster
    }

    pub fn command(&self, name: &str, argv: &[&str]) -> Option<Command> {
        self.local.connect(name).ok()?.command(argv).ok()
    }

    pub fn attempt(&self, name: &str, script: &str) -> Option<String> {
        let output = self.command(name, &["sh", "-ec", script])?.output().unwrap();
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }

    #[track_caller]
    pub fn sh(&self, name: &str, script: &str) -> String {
        let Output { status, stdout, stderr } = self.command(name, &["sh", "-ec", script]).unwrap().output().unwrap();
        assert!(status.success(), "{script}: {status}: {}", String::from_utf8_lossy(&stderr));
        String::from_utf8_lossy(&stdout).trim().to_owned()
    }

    /// The gateway and the supervisors.
    pub fn daemons(&self) -> Vec<Process> {
        let is_ours = |process: &Process| process.exe().is_ok_and(|program| program.starts_with(self.folder.path()));
        all_processes().unwrap().flatten().filter(is_ours).collect()
    }

    /// Each machine's own cgroups, found from its supervisor's children.
    pub fn cgroups(&self) -> Vec<PathBuf> {
        let daemons: Vec<i32> = self.daemons().iter().map(Process::pid).collect();
        let is_child = |process: &Process| process.stat().is_ok_and(|stat| daemons.contains(&stat.ppid));
        let children = all_processes().unwrap().flatten().filter(is_child);
        let memberships = children.filter_map(|child| child.cgroups().ok()).flatten();
        let mut found = Vec::new();
        for group in memberships.filter(|group| group.pathname.contains("/kubeplumb-")) {
            let hierarchy = group.controllers.join(",").replace("name=", "");
            found.push(format!("/sys/fs/cgroup/{hierarchy}{}", group.pathname.trim_end_matches("/supervisor")).into());
        }
        found
    }

    pub fn loop_devices(&self) -> usize {
        let devices = fs::read_dir("/sys/block").unwrap().flatten();
        let files = devices.filter_map(|device| fs::read_to_string(device.path().join("loop/backing_file")).ok());
        files.filter(|file| Path::new(file).starts_with(self.folder.path())).count()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let cgroups = self.cgroups();
        self.local.destroy(&|_| ()).unwrap();
        if !std::thread::panicking() {
            assert!(self.daemons().is_empty());
            assert!(!cgroups.iter().any(|group| group.exists()));
            assert_eq!(self.loop_devices(), 0);
            assert_eq!(fs::read_dir(self.folder.path()).into_iter().flatten().count(), 0);
        }
    }
}
