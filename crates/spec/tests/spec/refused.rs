//! One fault at a time: each gives exactly one error, on its own line.

use crate::{CRI, FILE, GROUP, check, only_error, refuses};

#[test]
fn what_local_nodes_have_no_use_for() {
    let foreign = ["hosts: [a]", "machine: {dataVolume: /dev/vdb}", "emptyDirQuota: {perFSGroup: 1Gi}"];
    refuses("unsupported", "defaults: {@}", &[&foreign[..], &["zones: x", "autoscale: {max: 1}"]].concat());
    refuses(
        "unsupported",
        "@",
        &[
            "cloudConfig: {}",
            "images: {repository: a}",
            "network: {plugin: flannel}",
            "network: {podCIDR: 'fd00::/48'}",
            "controlPlane: {endpoint: a}",
            "images: {etcdTag: 3.6.5-0}",
        ],
    );
}

#[test]
fn what_another_version_has() {
    for (body, when) in [
        ("defaults: {kubeletFlags: {network-plugin: cni}}", "removed in 1.24"),
        ("defaults: {kubelet: {featureGates: {DynamicKubeletConfig: true}}}", "removed in 1.26"),
        ("controlPlane: {apiServer: {flags: {tls-curve-preferences: 23}}}", "added in 1.36"),
        ("controlPlane: {etcd: {flags: {feature-gates: A=true}}}", "added in 3.6"),
    ] {
        let message = only_error(check(body)).message;
        assert!(message.ends_with(when), "{message}");
    }
}

#[test]
fn files() {
    refuses(
        "invalid-value",
        "defaults: {files: {/a: {content: x, mode: @}}}",
        &["0888", "rw", "17777", "6", "416", "+644"],
    );
    refuses("conflict", FILE, &["content: x, secretFrom: {env: A}", "secretFrom: {env: A, file: b}"]);
    refuses("missing-key", FILE, &["", "mode: 0644", "secretFrom: {}"]);
    refuses("owned-setting", FILE, &["content: x, restart: [kubeplumb-agent]"]);
    refuses(
        "invalid-value",
        "nodeGroups: {a: {files: {/a: {content: x, restart: ['@']}}}}",
        &["etcd", "--now", "a b", "reboot.target", "kube-proxy", "*"],
    );
}

#[test]
fn sysctls() {
    let template = "defaults: {sysctls: {'@': 1}}";
    refuses(
        "global-sysctl",
        template,
        &[
            "vm.swappiness",
            "kernel.panic",
            "fs.file-max",
            "net.core.rmem_max",
            "net.netfilter.nf_conntrack_max",
            "net.ipv4.neigh.default.gc_thresh1",
            "net.ipv4.tcp_mem",
        ],
    );
    refuses(
        "invalid-value",
        template,
        &["net", "net/core/rmem_max", "net.//.vm.swappiness", "net..a", "net.ipv4.conf.*.a", "-net.a"],
    );
    refuses("invalid-value", "defaults: {sysctls: {net.core.somaxconn: \"@\"}}", &["1\\nvm.swappiness = 0", ""]);
}

#[test]
fn values_that_would_not_take_effect() {
    refuses(
        "replaced-by-default",
        "defaults: {kubelet: {@}}",
        &[
            "maxPods: 0",
            "imageMinimumGCAge: 0s",
            "syncFrequency: 0",
            "podLogsDir: ''",
            "authentication: {webhook: {cacheTTL: 0m}}",
        ],
    );
    refuses("conflict", GROUP, &["kubelet: {maxPods: 1}, kubeletFlags: {max-pods: 1}"]);
    refuses(
        "duplicate-key",
        GROUP,
        &[
            "taints: [a=1:NoSchedule, a=2:NoSchedule]",
            "labels: {a: b, 'a': b}",
            "kubeletFlags: {feature-gates: 'AllBeta=1,AllBeta=0'}",
        ],
    );
    refuses("missing-key", "@", &["proxy: {noProxy: a}", "defaults: {containerd: {runtimes: {a: {}}}}"]);
    refuses("missing-value", "@", &["defaults: {labels: {a: }}", "nodeGroups: {a: null}", "rollout: {timeout: }"]);
    refuses("unknown-key", CRI, &["containerd: {runtimes: {runc: {options: {systemdCgroup: true}}}}"]);
}

#[test]
fn types_and_ranges() {
    refuses(
        "wrong-type",
        "defaults: {kubelet: {@}}",
        &[
            "maxPods: 1.5",
            "maxPods: [1]",
            "failSwapOn: 'true'",
            "evictionHard: a",
            "allowedUnsafeSysctls: a",
            "allowedUnsafeSysctls: [~]",
        ],
    );
    refuses(
        "invalid-value",
        "defaults: {kubelet: {@}}",
        &[
            "maxPods: 4294967296",
            "imageMinimumGCAge: 90",
            "imageMinimumGCAge: 1d",
            "evictionHard: {memory.available: 101%}",
        ],
    );
    refuses(
        "invalid-value",
        "controlPlane: {apiServer: {flags: {@}}}",
        &[
            "profiling: maybe",
            "audit-log-maxage: 1.5",
            "goaway-chance: a",
            "feature-gates: AllBeta",
            "service-account-issuer: []",
        ],
    );
    refuses(
        "invalid-value",
        GROUP,
        &[
            "count: -1",
            "labels: {a b: c}",
            "labels: {a: -b}",
            "taints: [a=b]",
            "containerd: {mirrors: {'../a': 'http://b'}}",
            "containerd: {mirrors: {a: b}}",
        ],
    );
    refuses(
        "invalid-value",
        "@",
        &[
            "controlPlane: {count: 0}",
            "rollout: {maxUnavailable: 0}",
            "rollout: {maxUnavailable: 101%}",
            "rollout: {timeout: 0s}",
            "rollout: {soak: 25h}",
            "rollout: {checks: [{}]}",
            "rollout: {checks: [{workload: shop/web}]}",
            "rollout: {checks: [{workload: shop/Job/web}]}",
            "rollout: {checks: [{workload: shop/deployment/../secrets}]}",
            "rollout: {checks: [{http: web.shop}]}",
            "rollout: {checks: [{http: 'http://web.shop:99999/'}]}",
            "rollout: {checks: [{http: 'http://web.shop/a b'}]}",
            "signers: []",
            "signers: [ssh-ed25519 AAAA]",
            "nodeGroups: {A: {}}",
        ],
    );
    refuses("invalid-value", "network: {podCIDR: @}", &["10.0.0.0", "10.0.0.0/25", "010.0.0.0/16"]);
    refuses(
        "conflict",
        "@",
        &[
            "network: {podCIDR: 10.77.0.0/16}",
            "network: {serviceCIDR: 10.244.8.0/24}",
            "nodeGroups: {control-plane: {}}",
        ],
    );
    refuses("too-large", GROUP, &["count: 200"]);
}

#[test]
fn a_nul_anywhere() {
    refuses(
        "invalid-value",
        "controlPlane: {@}",
        &[
            r#"files: {/a: {content: "a\0"}}"#,
            r#"files: {"/a\0": {content: a}}"#,
            r#"kubelet: {resolvConf: "a\0"}"#,
            r#"scheduler: {env: {A: "\0"}}"#,
            r#"containerd: {config: {debug: {a: ["\0"]}}}"#,
        ],
    );
}
