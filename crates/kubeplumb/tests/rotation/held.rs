//! What a former operator may have copied, tried with curl.

use std::collections::BTreeMap;

use crate::support::Cluster;
use crate::{FIRST, WORKER};

pub fn copy(cluster: &Cluster) {
    let script = r#"rm -rf /root/held; cp -a /etc/kubernetes/pki /root/held; cd /root/held
        export KUBECONFIG=/etc/kubernetes/admin.conf
        cp -L /var/lib/kubelet/pki/kubelet-client-current.pem kubelet.pem
        sed -n 's/.*client-.*-data: //p' $KUBECONFIG | while read -r part; do echo "$part" | base64 -d; done >admin.pem
        kubectl create token default --duration=100h >token; kubeadm token create >join-token"#;
    cluster.sh(FIRST, script);
}

/// For each copy, whether it still gets in. The old CA is what each client trusts.
pub fn accepted(cluster: &Cluster) -> BTreeMap<&'static str, bool> {
    let address = |node| cluster.sh(node, "jq -r .address /var/lib/kubeplumb/identity.json");
    let api = format!("--cacert ca.crt https://{}:6443/api", address(FIRST));
    let pair = |name| format!("--cert {name}.crt --key {name}.key");
    let status = |words: String| {
        cluster.try_sh(FIRST, &format!("cd /root/held; curl -sm 20 -o /dev/null -w '%{{http_code}}' {words}")).stdout
    };
    let tries = [
        ("admin", format!("--cert admin.pem {api}")),
        ("node", format!("--cert kubelet.pem {api}")),
        ("front proxy", format!("{} -H 'X-Remote-User: anyone' {api}", pair("front-proxy-client"))),
        ("token", format!(r#"-H "Authorization: Bearer $(cat token)" {api}"#)),
        ("join token", format!(r#"-H "Authorization: Bearer $(cat join-token)" {api}"#)),
        ("kubelet", format!("{} -k https://{}:10250/pods", pair("apiserver-kubelet-client"), address(WORKER))),
        ("etcd", format!("{} -k https://127.0.0.1:2379/version", pair("etcd/peer"))),
    ];
    let verdict = |(name, words)| {
        let (status, refusal) = (status(words), if name == "etcd" { "000" } else { "401" });
        assert!(status == "200" || status == refusal, "{name}: {status}");
        (name, status == "200")
    };
    tries.into_iter().map(verdict).collect()
}

/// No private key on the first node is one that was copied.
pub fn assert_no_key_is_left(cluster: &Cluster) {
    let script = r#"cd /etc/kubernetes/pki; for file in *.key etcd/*.key encryption-*; do
        if cmp -s $file /root/held/$file; then echo "kept $file"; else echo new; fi; done"#;
    let found = cluster.sh(FIRST, script);
    assert!(found.lines().count() > 11 && !found.contains("kept"), "{found}");
}
