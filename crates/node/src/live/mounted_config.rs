//! Which text of their ConfigMaps the pods of kube-proxy and CoreDNS were started on.

use std::collections::BTreeMap;

use anyhow::Result;
use kubeplumb_protocol::sha256;

use super::cri::{Container, Cri};

const FILES: [(&str, &str); 2] =
    [("kube-proxy", "/var/lib/kube-proxy/config.conf"), ("coredns", "/etc/coredns/Corefile")];

/// Its digest, by the pod's name. It is empty where the kubelet has replaced the file since.
pub fn digests(cri: &Cri) -> BTreeMap<String, String> {
    let of_part = |(name, file)| {
        let containers = cri.system_containers("io.kubernetes.container.name", name).into_iter().flatten();
        containers.filter(Container::is_running).filter_map(move |it| {
            Some((it.labels.get("io.kubernetes.pod.name")?.clone(), digest(cri, &it, file).ok()?))
        })
    };
    FILES.into_iter().flat_map(of_part).collect()
}

fn digest(cri: &Cri, container: &Container, file: &str) -> Result<String> {
    let path = format!("/proc/{}/root{file}", cri.details(container)?.pid);
    let text = fs_err::read(&path)?;
    Ok(if fs_err::metadata(path)?.modified()? <= container.created() { sha256(text) } else { String::new() })
}
