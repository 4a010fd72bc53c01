use crate::{check, printed};

#[test]
fn a_secret_is_refused_and_never_quoted() {
    for body in [
        "proxy: {http: 'http://me:hunter2@proxy'}",
        "proxy: {https: me:hunter2@proxy}",
        "proxy: {https: 'http://me:a@/ hunter2@proxy'}",
        "defaults: {kubelet: {staticPodURLHeader: {X-Key: [hunter2]}}}",
        "defaults: {kubeletFlags: {manifest-url-header: 'X-Key:hunter2'}}",
        "defaults: {containerd: {mirrors: {a.io: ['https://hunter2@b']}}}",
        "defaults: {containerd: {config: {plugins: {io.containerd.grpc.v1.cri: {registry: {configs: {a: {auth: {a: hunter2}}}}}}}}}",
        "controlPlane: {apiServer: {env: {HTTPS_PROXY: 'http://me:hunter2@proxy'}}}",
        "controlPlane: {apiServer: {env: {AWS_SECRET_ACCESS_KEY: hunter2}}}",
        "defaults: {files: {/a: {content: '-----BEGIN PRIVATE KEY----- hunter2'}}}",
        "signers: ['-----BEGIN OPENSSH PRIVATE KEY----- hunter2']",
    ] {
        let checked = check(body);
        assert_eq!(checked.findings.first().map(|finding| finding.rule), Some("secret-in-spec"), "{body}");
        assert!(!printed(&checked).contains("hunter2"), "{}", printed(&checked));
    }
}

#[test]
fn another_fault_on_a_secrets_line_does_not_quote_it() {
    for body in [
        "defaults: {kubelet: {maxPod: 1, staticPodUrlHeaders: {X-Key: [hunter2]}}}",
        "defaults: {files: {/a: {mode: 9, \"content\":\"hunter2\"}}}",
        "defaults: {files: {/a: {secretFrom: hunter2}}}",
        "defaults:\n  files:\n    /a:\n      content:\n        key: hunter2\n",
        "defaults:\n  kubelet:\n    staticPodURLHeader:\n      X-Key:\n      - \"hunter2\n",
        "defaults:\n  kubelet:\n    staticPodURLHeader:\n      X-Key: hunter2: a\n",
        "provider: {openstack: {password: hunter2}}",
        "defaults: {containerd: {mirrors: {'me:hunter2@a.io': ['https://b']}}}",
    ] {
        let checked = check(body);
        assert!(checked.spec.is_none() && !printed(&checked).contains("hunter2"), "{}", printed(&checked));
    }
}
