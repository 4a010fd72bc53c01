use std::fs;
use std::io::Write;
use std::process::Stdio;

use kubeplumb_infra::Infra;
use kubeplumb_infra::local::layout::{containerd_config, pause_image};
use kubeplumb_protocol::image_archive::archive_images;

use crate::fixture::{Cluster, ISOLATED, cache, spec};

const NODE: &str = "compute-1";

pub fn has_kubeadms_layout_and_the_images() {
    let cluster = Cluster::of(&[NODE]);
    let sh = |script: &str| cluster.sh(NODE, script);
    assert_eq!(sh("hostname; hostname -i"), "compute-1\n10.77.0.10");
    assert_eq!(sh("systemctl is-system-running; systemctl is-enabled kubelet"), "running\nenabled");
    assert_eq!(sh("systemctl show --value --property=ConditionResult kubelet"), "no");
    assert_eq!(cluster.attempt(NODE, "test -e /etc/motd"), None);
    assert!(sh("journalctl --unit containerd").contains("successfully booted"));
    assert_eq!(sh("stat -Lc %s /usr/local/bin/kubeplumb"), fs::metadata("/proc/self/exe").unwrap().len().to_string());
    assert!(sh("df --output=pcent /var/lib/kubelet | tail -1").trim_end_matches('%').parse::<u8>().unwrap() < 5);

    let version = cache().resolve_version(&spec(ISOLATED)).unwrap();
    assert_eq!(sh("/usr/bin/kubelet --version"), format!("Kubernetes v{version}"));
    let config: serde_json::Value = toml::from_str(&sh("cat /etc/containerd/config.toml")).unwrap();
    assert_eq!(config, containerd_config(&version));

    let held = sh("ctr -n k8s.io images check --quiet");
    let wanted =
        sh(&format!("kubeadm config images list --image-repository kubeplumb.invalid --kubernetes-version {version}"));
    assert!(wanted.contains(&pause_image(&version)), "{wanted}");
    for image in wanted.lines().filter(|image| !image.contains("/etcd:")) {
        assert!(held.lines().any(|line| line == image), "{image} is not in {held}");
    }
    // kubeadm chooses etcd's flags by the tag, so the tag must tell the program's minor version.
    let etcd = sh("ctr -n k8s.io run --rm kubeplumb.invalid/etcd:3.5.16-0 etcd etcd --version");
    assert!(etcd.starts_with("etcd Version: 3.5."), "{etcd}");
    // The layers are shared, and a node may still remove its images.
    sh("ctr -n k8s.io images remove --sync $(ctr -n k8s.io images list --quiet)");
    assert_eq!(sh("ctr -n k8s.io content list --quiet"), "");
}

pub fn runs_commands_as_they_were_given() {
    let cluster = Cluster::of(&[NODE]);
    let argv = ["sh", "-c", r#"printf '[%s]' "$@"; cat; echo oops >&2; exit 7"#, "sh", "a b", "$HOME", "", "--help"];
    let mut command = cluster.command(NODE, &argv).unwrap();
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"\0\xff").unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.stdout, b"[a b][$HOME][][--help]\0\xff");
    assert_eq!((output.stderr.as_slice(), output.status.code()), (&b"oops\n"[..], Some(7)));
    let status = |argv: &[&str]| cluster.command(NODE, argv).unwrap().output().unwrap().status.code();
    assert_eq!([status(&["nonesuch"]), status(&["sh", "-c", "kill -KILL $$"])], [Some(127), Some(137)]);
    assert_eq!(cluster.sh(NODE, "pwd; umask; cat /etc/hostname /proc/1/comm"), "/\n0022\ncompute-1\nsystemd");
    assert!(cluster.local.connect("compute-2").err().unwrap().to_string().contains("it has: compute-1"));
}

pub fn keeps_its_sysctls_to_itself() {
    let cluster = Cluster::of(&[NODE]);
    let own = ["net.core.somaxconn", "kernel.msgmax", "fs.mqueue.msg_max"];
    let on_host = || own.map(|name| fs::read_to_string(format!("/proc/sys/{}", name.replace('.', "/"))).unwrap());
    let before = on_host();
    for name in own {
        cluster.local.preflight(&spec(&format!("{ISOLATED}defaults: {{sysctls: {{{name}: 777}}}}"))).unwrap();
        cluster.sh(NODE, &format!("echo {name}=777 >>/etc/sysctl.d/test.conf"));
    }
    cluster.local.stop().and_then(|()| cluster.local.start(NODE, &|_| ())).unwrap();
    assert_eq!(cluster.sh(NODE, &format!("sysctl -n {}", own.join(" "))), "777\n777\n777");
    assert_eq!(on_host(), before);

    assert!(cluster.sh(NODE, "findmnt -no VFS-OPTIONS -T /proc/sys/vm/swappiness | tail -1").starts_with("ro"));
    assert_eq!(cluster.sh(NODE, "stat -fc %T /proc/sys/kernel/panic"), "tmpfs");
    let misspelt = spec(&format!(
        "{ISOLATED}defaults: {{sysctls: {{net.ipv4.ip_forwarding: 1}}}}
nodeGroups: {{a: {{count: 1}}}}"
    ));
    let refusal = cluster.local.preflight(&misspelt).unwrap_err().to_string();
    assert_eq!(refusal.matches("cluster.yaml:6: this kernel has no sysctl net.ipv4.ip_forwarding").count(), 1);
}

pub fn loads_an_archive_only_when_it_lacks_the_images() {
    let cluster = Cluster::of(&[NODE]);
    let scratch = tempfile::tempdir().unwrap();
    let export = |source: &str, file: &str, filter: &str| {
        cluster.sh(NODE, &format!("ctr -n k8s.io images tag kubeplumb.invalid/{source} app:1"));
        let script = format!("ctr -n k8s.io images export - app:1 | {filter}");
        let path = scratch.path().join(file);
        fs::write(&path, cluster.command(NODE, &["sh", "-c", &script]).unwrap().output().unwrap().stdout).unwrap();
        cluster.sh(NODE, "ctr -n k8s.io images remove app:1");
        assert_eq!(archive_images(&path).unwrap(), ["docker.io/library/app:1"]);
        path
    };
    let (first, second) = (export("busybox:1", "first.tgz", "gzip -1"), export("etcd:3.5.16-0", "second.tar", "cat"));
    let load = |archive| {
        cluster.local.connect(NODE).unwrap().load_images(archive).unwrap();
        cluster.sh(NODE, "ctr -n k8s.io images list name==docker.io/library/app:1 | grep -o 'sha256:[0-9a-f]*'")
    };
    let digest = load(&first);
    assert_eq!(cluster.sh(NODE, "ctr -n k8s.io run --rm docker.io/library/app:1 app echo hello"), "hello");

    // A second import would bring the short name back.
    cluster.sh(NODE, "ctr -n k8s.io images remove app:1");
    assert_eq!(load(&first), digest);
    assert_eq!(cluster.sh(NODE, "ctr -n k8s.io images list --quiet name==app:1"), "");

    assert_ne!(load(&second), digest);
    assert_eq!(load(&first), digest);
    cluster.sh(NODE, "ctr -n k8s.io images remove docker.io/library/app:1");
    assert_eq!(load(&first), digest);
}
