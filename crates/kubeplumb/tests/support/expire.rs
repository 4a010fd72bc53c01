use std::fs;

use super::{Cluster, eventually};

impl Cluster {
    /// Leaves kubeadm's configuration for that in /tmp/short.
    pub fn shorten_certificates(&self, control_plane: &str, validity: &str) {
        let own = r#"{"apiVersion": "kubeadm.k8s.io/v1beta4", "kind": "InitConfiguration", "localAPIEndpoint": {"advertiseAddress": "%s"}}"#;
        let script = format!(
            "cp /etc/kubernetes/kubeplumb/cluster-configuration.yaml /tmp/short
             printf 'certificateValidityPeriod: {validity}\\n---\\n{own}' $(hostname -i) >>/tmp/short
             kubeadm certs renew all --config /tmp/short"
        );
        self.sh(control_plane, &script);
    }

    /// Gives the control plane, these kubelets and the operator certificates that last a second.
    pub fn expire_certificates(&self, name: &str, control_plane: &str, workers: &[&str]) {
        // The hold keeps the agent from repairing its own node.
        self.sh(control_plane, "kubeplumb hold");
        self.shorten_certificates(control_plane, "1s");
        for node in [control_plane].iter().chain(workers) {
            let issue = format!(
                "kubeadm kubeconfig user --config /tmp/short --org system:nodes --client-name system:node:{node}"
            );
            let pem = self.sh(
                control_plane,
                &format!("{issue} | awk '/client-.*-data/ {{system(\"echo \" $2 \" | base64 -d\")}}'"),
            );
            self.sh(node, &format!("echo '{pem}' >/var/lib/kubelet/pki/kubelet-client-current.pem"));
        }
        fs::write(
            self.path(&format!("home/clusters/{name}/admin.conf")),
            self.sh(control_plane, "cat /etc/kubernetes/admin.conf"),
        )
        .unwrap();
        eventually("they have expired", || self.run(&["status"]).stderr.contains("kubeplumb renew"));
    }
}
