use std::fs;
use std::io::{BufRead, BufReader, Read, read_to_string};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitCode, Stdio};
use std::time::Duration;

use kubeplumb_infra::Infra;
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;

use crate::fixture::{Cluster, ISOLATED, bring_up, eventually, provider, spec};

pub const VICTIM: &str = "start-and-wait";
const NODE: &str = "compute-1";

fn kill_daemon(cluster: &Cluster, role: &str) {
    let mut daemons = cluster.daemons().into_iter();
    let daemon = daemons.find(|daemon| daemon.cmdline().unwrap().get(2).is_some_and(|found| found == role)).unwrap();
    kill(Pid::from_raw(daemon.pid), Signal::SIGKILL).unwrap();
}

pub fn data_survives_a_stop_a_kill_and_a_reboot() {
    let cluster = Cluster::of(&[NODE]);
    let local = &cluster.local;
    let start = || local.start(NODE, &|_| ()).unwrap();
    let boot_id = || cluster.attempt(NODE, "cat /proc/sys/kernel/random/boot_id");
    let is_running = || local.machines().unwrap()[0].running;
    let (address, first_boot) = (local.api_address().unwrap(), boot_id());
    cluster.sh(NODE, "echo kept | tee /etc/containerd/note /var/lib/etcd/note");
    assert!(!cluster.cgroups().is_empty());
    assert!(!fs::read_to_string("/proc/self/mounts").unwrap().contains(r"kubeplumb\040a,b"));

    kill_daemon(&cluster, "gateway");
    eventually("the gateway is seen to be down", || local.api_address().unwrap().is_none());
    start();
    assert_eq!((local.api_address().unwrap(), boot_id()), (address, first_boot));

    // As after Ctrl-Z: a parent that reaps nothing must not keep the machine from stopping.
    let mut suspended = cluster.command(NODE, &["sleep", "600"]).unwrap().spawn().unwrap();
    eventually("the command runs", || cluster.attempt(NODE, "pgrep -x sleep").is_some());
    kill(Pid::from_raw(suspended.id().try_into().unwrap()), Signal::SIGSTOP).unwrap();
    local.stop().unwrap();
    assert!(!suspended.wait().unwrap().success());
    assert!(!is_running() && cluster.daemons().is_empty() && boot_id().is_none());
    start();
    assert_eq!(local.api_address().unwrap(), address);

    local.stop().unwrap();
    let _squatter = TcpListener::bind(address.unwrap()).unwrap();
    start();
    assert_ne!(local.api_address().unwrap().unwrap(), address.unwrap());

    kill_daemon(&cluster, "machine");
    eventually("the machine is seen to be down", || !is_running());
    start();

    let before = boot_id();
    // The command is still there when the shutdown stops every process.
    cluster.attempt(NODE, "systemctl reboot; sleep 600");
    eventually("it boots again by itself", || boot_id().is_some_and(|id| Some(id) != before));
    start();
    cluster.attempt(NODE, "systemctl poweroff");
    eventually("it powers off", || !is_running());
    start();
    assert_eq!(cluster.sh(NODE, "cat /etc/containerd/note /var/lib/etcd/note"), "kept\nkept");
}

pub fn victim(folder: &Path) -> ExitCode {
    bring_up(&provider(folder), &spec(ISOLATED), &[NODE]);
    println!("started");
    std::thread::sleep(Duration::from_secs(600));
    ExitCode::FAILURE
}

pub fn a_killed_command_finishes_when_run_again() {
    let spawn = |cluster: &Cluster| {
        // The extra descriptor stands for a lock or pipe of the caller's.
        let mut command = Command::new("sh");
        command.args(["-c", r#"exec "$@" 7>&1"#, "sh"]).arg(std::env::current_exe().unwrap()).arg(VICTIM);
        command.arg(cluster.folder.path()).process_group(0).stdout(Stdio::piped()).spawn().unwrap()
    };
    let kill_group = |mut child: Child| {
        killpg(Pid::from_raw(child.id().try_into().unwrap()), Signal::SIGKILL).unwrap();
        child.wait().unwrap();
    };
    for milliseconds in [20, 50, 80, 120, 170, 250, 400, 800] {
        let cluster = Cluster::empty();
        let child = spawn(&cluster);
        std::thread::sleep(Duration::from_millis(milliseconds));
        kill_group(child);
        bring_up(&cluster.local, &spec(ISOLATED), &[NODE]);
        assert_eq!(cluster.sh(NODE, "systemctl is-system-running"), "running");
        assert_eq!((cluster.daemons().len(), cluster.loop_devices()), (2, 1));
    }

    let cluster = Cluster::empty();
    let mut child = spawn(&cluster);
    let mut output = BufReader::new(child.stdout.take().unwrap());
    assert_eq!(output.by_ref().lines().next().unwrap().unwrap(), "started");
    kill_group(child);
    // This would never end if a daemon held the pipe.
    assert_eq!(read_to_string(output).unwrap(), "");
    assert_eq!(cluster.sh(NODE, "hostname"), NODE);
    assert!(cluster.local.api_address().unwrap().is_some());
}

pub fn machines_end_when_their_folder_is_removed() {
    let cluster = Cluster::of(&[NODE]);
    let cgroups = cluster.cgroups();
    fs::remove_dir_all(cluster.folder.path()).unwrap();
    eventually("all is gone", || cluster.daemons().is_empty() && cluster.loop_devices() == 0);
    assert!(!cgroups.iter().any(|group| group.exists()));
}
