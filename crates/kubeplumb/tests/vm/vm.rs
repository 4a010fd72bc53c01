//! An emulated host with Debian's own kernel, which has quotas and cgroup v2.

use std::fs::{self, File};
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use crate::support::hosts::{Hosts, ip};
use crate::support::{Ran, Run, eventually, program};

pub const NAME: &str = "vm";
pub const EMPTY_DEVICE: &str = "/dev/disk/by-id/virtio-empty";
/// It holds some bytes, and no signature.
pub const USED_DEVICE: &str = "/dev/disk/by-id/virtio-used";
const ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 77, 0, 200);

const CONFIGURE: &str = r#"echo vm >/etc/hostname
    echo "127.0.0.1 localhost vm" >/etc/hosts
    printf '[Match]\nName=eth0\n[Network]\nAddress=%s/24\n' "$1" >/etc/systemd/network/eth0.network
    systemctl --quiet enable systemd-networkd.service
    systemctl --quiet mask systemd-networkd-wait-online.service getty.target timers.target systemd-logind.service"#;

pub struct Vm {
    folder: PathBuf,
    kernel: PathBuf,
    qemu: Option<Child>,
}

impl Vm {
    pub fn new(hosts: &Hosts) -> Self {
        let root = hosts.path("vm-root");
        Command::new("cp").arg("-a").arg(hosts.cache.join("vm")).arg(&root).ran().exits(0);
        let shell = || {
            let mut chroot = Command::new("chroot");
            chroot.arg(&root).args(["sh", "-ec"]);
            chroot
        };
        shell().args([CONFIGURE, "sh", &ADDRESS.to_string()]).ran().exits(0);
        hosts.add_sshd(NAME, ADDRESS, shell());
        // Other hosts are sent these. Here that would take a minute.
        for name in ["kubeadm", "kubelet", "kubectl"] {
            fs::copy(hosts.programs().join(name), root.join("usr/bin").join(name)).unwrap();
        }
        fs::copy(program(), root.join("usr/local/bin/kubeplumb")).unwrap();
        Command::new("mkfs.ext4").args(["-q", "-d"]).arg(&root).arg(hosts.path("root.img")).arg("6G").ran().exits(0);
        fs::remove_dir_all(root).unwrap();
        fs::write(hosts.path("used.img"), "precious").unwrap();
        for disk in ["empty.img", "used.img"] {
            File::options().create(true).append(true).open(hosts.path(disk)).unwrap().set_len(2 << 30).unwrap();
        }
        ip("tuntap add vm mode tap");
        ip("link set vm master office up");

        let mut boot = fs::read_dir(hosts.cache.join("vm/boot")).unwrap().map(|entry| entry.unwrap().path());
        let kernel = boot.find(|path| path.to_string_lossy().contains("vmlinuz")).unwrap();
        let mut vm = Self { folder: hosts.path(""), kernel, qemu: None };
        vm.boot();
        vm
    }

    pub fn boot(&mut self) {
        let options = "-accel tcg -smp 1 -m 2048 -nodefaults -display none -serial file:console.log \
            -drive file=root.img,format=raw,if=none,id=root,cache=unsafe -device nvme,drive=root,serial=root \
            -drive file=empty.img,format=raw,if=none,id=empty,cache=unsafe -device virtio-blk,drive=empty,serial=empty \
            -drive file=used.img,format=raw,if=none,id=used,cache=unsafe -device virtio-blk,drive=used,serial=used \
            -netdev tap,id=net,ifname=vm,script=no,downscript=no -device virtio-net,netdev=net,romfile=";
        let mut qemu = Command::new("setpriv");
        // With less than a whole core, its own housekeeping leaves it no time for work.
        qemu.args(["--pdeathsig=KILL", "nice", "-n-15", "qemu-system-x86_64"])
            .args(options.split(' '))
            .arg("-kernel")
            .arg(&self.kernel);
        qemu.args([
            "-append",
            "root=/dev/nvme0n1 rw rootwait console=ttyS0 quiet mitigations=off apparmor=0 audit=0 init_on_alloc=0 net.ifnames=0",
        ]);
        self.qemu = Some(qemu.current_dir(&self.folder).stdin(Stdio::null()).spawn().unwrap());
        eventually("the VM boots", || {
            self.try_sh(&format!("test -b {EMPTY_DEVICE} -a -b {USED_DEVICE}")).code == Some(0)
        });
    }

    pub fn cut_power(&mut self) {
        if let Some(mut qemu) = self.qemu.take() {
            qemu.kill().unwrap();
            qemu.wait().unwrap();
        }
    }

    pub fn try_sh(&self, script: &str) -> Ran {
        let mut ssh = Command::new("ssh");
        ssh.arg("-F").arg(self.folder.join("ssh_config")).args(["-oBatchMode=yes", "-oConnectTimeout=30", "-lroot"]);
        ssh.args([NAME, &format!("set -e; {script}")]).ran()
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.try_sh(script).exits(0).stdout.trim_end().to_owned()
    }
}

impl Drop for Vm {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.try_sh("journalctl --no-pager --lines=60 --unit='kube*'").all());
        }
        self.cut_power();
    }
}
