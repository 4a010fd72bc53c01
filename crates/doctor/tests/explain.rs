use kubeplumb_doctor::cases::{self, Side};
use kubeplumb_doctor::explain::{Explanation, explain};
use kubeplumb_model::{Extent, Overlay};
use serde_json::{Value, json};

const NODE: &str = "=== A node
@ /usr/bin/kubelet
 ␀v1.34.3␀v1.34.3␀
@ /etc/default/kubelet
 KUBELET_EXTRA_ARGS=--max-pods=30
@@ /var/lib/kubelet/config.yaml
 maxPods: 20
 evictionHard: {memory.available: 1Gi}
 staticPodURLHeader: {X-Site: [hunter2]}
@ /proc/7/cmdline
 /usr/bin/kubelet␀--max-pods=10␀
@ /etc/containerd/config.toml
 version = 2
 plugins.\"io.containerd.grpc.v1.cri\".sandbox_image = \"pause\"
@ /etc/kubernetes/cloud.conf
 [Global]
 auth-url=a
 auth-url=b
 password=hunter2
 [Global \"other\"]
 auth-url=c
 [LoadBalancerClass \"a.b\"]
 subnet-id=first
 [LoadBalancerClass \"c\"]
 subnet-id=second
 [LoadBalancer \"c\"]
 subnet-id=unread
";

fn files_of(node: &str) -> Overlay<'static> {
    let mut files = Overlay::default();
    cases::parse(node)[0].texts(Side::Healthy).into_iter().for_each(|(path, text)| files.write(&path, text));
    files
}

fn explained(setting: &str) -> Result<Explanation, String> {
    explain(&files_of(NODE), Extent::Copy, setting)
}

fn places(setting: &str) -> Vec<(Value, usize, bool)> {
    explained(setting)
        .unwrap()
        .sources
        .into_iter()
        .map(|source| (source.value, source.at.line, source.in_effect))
        .collect()
}

#[test]
fn the_winner_comes_first_and_the_process_is_compared() {
    assert_eq!(places("kubelet.maxPods"), [(json!(30), 1, true), (json!(20), 7, false)]);
    assert_eq!(places("kubeletFlags.max-pods"), [(json!(30), 1, true)]);
    let Explanation { built_in_default, running, .. } = explained("kubelet.maxPods").unwrap();
    assert_eq!(built_in_default, Some(json!(110)));
    assert_eq!(running.map(|running| (running.value, running.agrees)), Some((Some(json!(10)), false)));
}

#[test]
fn keys_may_hold_dots() {
    assert_eq!(places("kubelet.evictionHard.memory.available"), [(json!("1Gi"), 8, true)]);
    assert_eq!(
        places("containerd.config.plugins.io.containerd.grpc.v1.cri.sandbox_image"),
        [(json!("pause"), 2, true)]
    );
}

#[test]
fn a_dropped_default_is_not_shown_as_in_effect() {
    let Explanation { value, built_in_default, .. } = explained("kubelet.evictionHard.nodefs.available").unwrap();
    assert_eq!((value, built_in_default), (None, None));
}

#[test]
fn secrets_are_masked() {
    assert_eq!(places("cloudConfig.global.auth-url"), [(json!("b"), 3, true), (json!("a"), 2, false)]);
    for setting in ["cloudConfig.Global.password", "kubelet.staticPodURLHeader.X-Site"] {
        assert_eq!(explained(setting).unwrap().value, Some(json!("***")));
    }
}

#[test]
fn a_wrong_name_gets_the_likely_one() {
    assert!(explained("kubelet.maxPod").unwrap_err().contains("`maxPods`"));
    assert!(explained("kubeletFlags.max-pod").unwrap_err().contains("`max-pods`"));
    assert!(explained("scheduler.flags.v").unwrap_err().contains("nothing here configures kube-scheduler"));
}

#[test]
fn each_subsection_has_its_own_values() {
    assert_eq!(places("cloudConfig.LoadBalancerClass \"a.b\".subnet-id"), [(json!("first"), 8, true)]);
    assert_eq!(places("cloudConfig.LoadBalancerClass.c.subnet-id"), [(json!("second"), 10, true)]);
    assert_eq!(places("cloudConfig.Global.other.auth-url"), [(json!("c"), 6, true)]);
    assert_eq!(places("cloudConfig.LoadBalancer.c.subnet-id"), [(json!("unread"), 12, false)]);
    assert!(places("cloudConfig.LoadBalancer.subnet-id").is_empty());
    assert!(places("cloudConfig.LoadBalancerClass.C.subnet-id").is_empty());
    let unnamed = explained("cloudConfig.LoadBalancerClass.subnet-id").unwrap_err();
    assert!(unnamed.ends_with("cloudConfig.LoadBalancerClass.a.b.subnet-id"), "{unnamed}");
}

#[test]
fn the_defaults_of_etcd_follow_its_image() {
    for (tag, logger) in [("3.4.13-0", "capnslog"), ("3.6.4-0", "zap")] {
        let mut files = Overlay::default();
        let container = json!({"image": format!("etcd:{tag}"), "command": ["etcd"]});
        let spec = json!({"containers": [container]});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "etcd"}, "spec": spec});
        files.write("/etc/kubernetes/manifests/etcd.yaml", pod.to_string());
        assert_eq!(explain(&files, Extent::Copy, "etcd.flags.logger").unwrap().built_in_default, Some(json!(logger)));
    }
}

#[test]
fn flags_that_a_script_adds_come_from_the_process() {
    for (passed_on, place) in [("", "/proc/7/cmdline"), ("--v=2", "/etc/systemd/system/kubelet.service")] {
        let mut files = Overlay::default();
        let unit = format!("[Service]\nExecStart=/opt/start-kubelet.sh {passed_on}\n");
        files.write("/etc/systemd/system/kubelet.service", unit);
        files.write("/etc/kubelet.yaml", "kind: KubeletConfiguration\npodPidsLimit: 99\n");
        files.write("/proc/7/cmdline", "/usr/bin/kubelet\0--config=/etc/kubelet.yaml\0--max-pods=10\0--v=2\0");
        for (setting, value, file) in [
            ("kubeletFlags.max-pods", 10, "/proc/7/cmdline"),
            ("kubeletFlags.v", 2, place),
            ("kubelet.maxPods", 10, "/proc/7/cmdline"),
            ("kubelet.podPidsLimit", 99, "/etc/kubelet.yaml"),
        ] {
            let found = explain(&files, Extent::Copy, setting).unwrap();
            assert_eq!(found.value, Some(json!(value)), "{setting}");
            assert_eq!(found.sources[0].at.file, file, "{setting}");
            assert!(found.running.is_none_or(|running| running.agrees), "{setting}");
        }
    }
}

#[test]
fn no_default_is_claimed_for_a_stopped_kubelet_behind_a_script() {
    let mut files = Overlay::default();
    files.write("/etc/systemd/system/kubelet.service", "[Service]\nExecStart=/opt/start-kubelet.sh\n");
    assert!(explain(&files, Extent::Copy, "kubelet.maxPods").unwrap_err().ends_with("it is not running"));
}
