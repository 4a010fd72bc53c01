//! The settings and paths that a spec must leave alone.

use crate::{CRI, FILE, GROUP, refuses};

const PATH: &str = "defaults: {files: {\"@\": {content: x}}}";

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
fn a_pod_is_not_given_the_root_folder() {
    let flags = ["audit-log-path: /audit.log", "audit-policy-file: /"];
    refuses("owned-setting", "controlPlane: {apiServer: {flags: {@}}}", &flags);
}
