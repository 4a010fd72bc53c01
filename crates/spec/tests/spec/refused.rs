//! One fault at a time: each gives exactly one error, on its own line.

use crate::{check, only_error};

/// Puts each value in the place of `@`.
#[track_caller]
fn refuses(rule: &str, template: &str, values: &[&str]) {
    for value in values {
        let body = template.replace('@', value);
        let checked = check(&body);
        assert!(!checked.findings.is_empty(), "accepted {body}");
        let error = only_error(checked);
        assert_eq!((error.rule, error.at.line), (rule, 5), "{body}: {}", error.message);
    }
}

const GROUP: &str = "nodeGroups: {a: {@}}";
const PATH: &str = "defaults: {files: {\"@\": {content: x}}}";
const FILE: &str = "defaults: {files: {/a: {@}}}";
const CRI: &str = "defaults: {containerd: {config: {plugins: {io.containerd.grpc.v1.cri: {@}}}}}";

#[test]
fn what_kubeplumb_owns() {
    let owned = |template, values: &[&str]| refuses("owned-setting", template, values);
    owned(
        "defaults: {kubeletFlags: {@: x}}",
        &[
            "config",
            "config-dir",
            "kubeconfig",
            "bootstrap-kubeconfig",
            "node-ip",
            "hostname-override",
            "root-dir",
            "cert-dir",
        ],
    );
    owned(
        "defaults: {kubeletFlags: {@: x}}",
        &[
            "container-runtime-endpoint",
            "pod-infra-container-image",
            "register-with-taints",
            "pod-manifest-path",
            "client-ca-file",
        ],
    );
    owned(
        "defaults: {kubelet: {@: x}}",
        &[
            "staticPodPath",
            "address",
            "port",
            "healthzPort",
            "enableServer",
            "cgroupDriver",
            "clusterDomain",
            "registerNode",
            "kind",
        ],
    );
    owned(
        "controlPlane: {apiServer: {flags: {@: x}}}",
        &["etcd-servers", "tls-cert-file", "service-cluster-ip-range", "bind-address"],
    );
    owned(
        "controlPlane: {apiServer: {@}}",
        &[
            "flags: {disable-admission-plugins: [A, NodeRestriction]}",
            "flags: {authorization-mode: RBAC}",
            "flags: {authorization-mode: 'Node,RBAC,AlwaysAllow'}",
            "env: {KUBEPLUMB_INPUTS: x}",
        ],
    );
    owned(
        "controlPlane: {controllerManager: {flags: {@: x}}}",
        &["cluster-cidr", "node-cidr-mask-size-ipv4", "kubeconfig", "cluster-signing-key-file"],
    );
    owned(
        "controlPlane: {etcd: {flags: {@: x}}}",
        &["name", "data-dir", "listen-peer-urls", "initial-cluster-state", "peer-key-file"],
    );
    owned("controlPlane: {scheduler: {volumes: [{name: @, hostPath: /a}]}}", &["kubeplumb-a", "kubeconfig"]);
    owned(
        "defaults: {containerd: {config: {@}}}",
        &[
            "version: 3",
            "root: /a",
            "imports: [a]",
            "grpc: {address: a}",
            "disabled_plugins: [io.containerd.grpc.v1.cri]",
        ],
    );
    owned(
        CRI,
        &[
            "sandbox_image: a",
            "registry: {config_path: /a}",
            "containerd: {runtimes: {runc: {options: {SystemdCgroup: false}}}}",
        ],
    );
    owned(
        GROUP,
        &[
            "labels: {kubernetes.io/hostname: a}",
            "labels: {node-restriction.kubernetes.io/kubeplumb-group: a}",
            "taints: ['kubeplumb.io/a:NoSchedule']",
            "taints: ['node.kubernetes.io/not-ready:NoSchedule']",
            "kubeletFlags: {feature-gates: KubeletFineGrainedAuthz=false}",
        ],
    );
}

#[test]
fn what_is_not_built() {
    refuses("unsupported", "provider: @", &["ssh", "{ssh: {user: a}}", "{openstack: }", "{aws: {}}", "{gce: {}}"]);
    refuses("unsupported", "defaults: {@: x}", &["hosts", "zones", "machine", "autoscale", "emptyDirQuota"]);
    refuses(
        "unsupported",
        "@",
        &[
            "cloudConfig: {}",
            "images: {repository: a}",
            "network: {plugin: flannel}",
            "network: {podCIDR: 'fd00::/48'}",
            "controlPlane: {endpoint: a}",
            "controlPlane: {etcd: {volumes: []}}",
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
fn paths() {
    refuses(
        "invalid-path",
        PATH,
        &[
            "a",
            "/a/../b",
            "/..",
            "/a//b",
            "/a/./b",
            "/a\\nb",
            "/a/",
            "/",
            "/etc",
            "/etc/kubernetes",
            "/proc/sys/a",
            "/run/a",
            "/var/run/a",
            "/dev/a",
            "/sys",
        ],
    );
    refuses(
        "owned-path",
        PATH,
        &[
            "/etc/kubernetes/admin.conf",
            "/etc/kubernetes/pki/ca.crt",
            "/etc/kubernetes/manifests/a.yaml",
            "/var/lib/etcd/a",
            "/bin/kubelet",
            "/lib/systemd/system/kubelet.service",
            "/etc/systemd/system/kubeplumb-agent.service.d/a.conf",
        ],
    );
    refuses("invalid-path", FILE, &["from: ../a", "from: a/../../b", "from: /etc/hostname"]);
    refuses("conflict", GROUP, &["files: {/a: {content: x}, /a-b: {content: x}, /a/b/c: {content: x}}"]);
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
