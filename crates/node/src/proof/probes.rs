//! One way of looking for each kind of setting. Evidence opens with its grade.

use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use kubeplumb_protocol::compare::{equivalent, is_zero};
use kubeplumb_protocol::{Observation, Probe, Reader, Setting, Taint, paths, plain};
use serde_json::Value;
use x509_parser::extensions::GeneralName;

use super::{Seen, cloud, containerd};
use crate::certificates;
use crate::disk::{Disk, Tree};
use crate::live::data_folder;
use crate::live::{Live, Running, leader_elected, mask_secrets, served_certificate, sysctl};
use crate::state::Applied;

pub fn observe(live: &mut Live, applied: &Applied, setting: &Setting) -> Observation {
    match look(live, applied, setting) {
        // What overrides a setting may have come from a secret file.
        Ok(mut seen) if !seen.holds && applied.bundle.has_secrets() => {
            let masked = mask_secrets(plain(&seen.observed), &applied.bundle);
            if masked != plain(&seen.observed) {
                seen.observed = masked.into();
            }
            seen.against(&setting.declared)
        }
        Ok(seen) => seen.against(&setting.declared),
        Err(error) => Observation::unknown(&setting.declared, format!("{error:#}")),
    }
}

fn look(live: &mut Live, applied: &Applied, setting: &Setting) -> Result<Seen> {
    let declared = &setting.declared;
    Ok(match &setting.probe {
        Probe::KubeletField { path, omits_zero } => kubelet_field(live, declared, path, *omits_zero)?,
        Probe::Flag { reader, name } => flag_of(live.process(reader)?, &reader.to_string(), declared, name)?,
        Probe::Env { reader, name } => {
            let running = live.process(reader)?;
            Seen::exactly(
                declared,
                running.variable(name)?,
                format!("in the environment of {reader} (pid {})", running.pid),
            )
        }
        Probe::Mount { component, host_path, mount_path, read_only } => {
            let running = live.process(&Reader::StaticPod(*component))?;
            let found = running.mounts(host_path, mount_path)?;
            let access = found.map(|read_only| if read_only { "read-only" } else { "writable" });
            Seen {
                observed: access.map(|access| format!("{host_path} at {mount_path}, {access}")).into(),
                holds: found == Some(*read_only),
                evidence: format!("enforced: the mounts of {} (pid {})", component.program(), running.pid),
            }
        }
        Probe::Containerd { path } => containerd::key(live, declared, path)?,
        Probe::Mirror { path } => match file(live, applied, setting, path)? {
            Seen { holds: true, .. } => containerd::mirror(live, declared, path)?,
            differing => differing,
        },
        Probe::Sysctl { name } => {
            let observed = sysctl::read(name)?;
            let holds = declared.as_str().is_some_and(|declared| sysctl::normal(declared) == observed);
            Seen { observed: observed.into(), holds, evidence: "enforced: read from the kernel".into() }
        }
        Probe::File { path } => file(live, applied, setting, path)?,
        Probe::Image { name, archive } => {
            let is_there =
                live.cri.has_image(name)? && Tree::node().exists(&format!("{}/{archive}", paths::ARCHIVE_RECEIPTS));
            let evidence = "reported by containerd's CRI, which was given that archive".into();
            Seen::exactly(declared, is_there.then(|| declared.clone()), evidence)
        }
        Probe::ServedName { name } => served_name(live, declared, name)?,
        Probe::ImageTag { component } => {
            let containers = live.cri.static_pod(*component, &live.identity.name)?;
            let running = containers.iter().find(|container| container.is_running()).context("it is not running")?;
            let image = live.cri.details(running)?.image;
            Seen::exactly(declared, image.rsplit(':').next(), format!("reported by containerd's CRI: {image}"))
        }
        Probe::EmptyDirQuota { bytes } => super::quota::limit(live, declared, *bytes)?,
        Probe::Rotation(rotation) => match crate::rotation::proof::stage(live, &applied.bundle, rotation)? {
            Ok(evidence) => Seen::exactly(declared, declared.clone(), evidence),
            Err(evidence) => Seen::exactly(declared, "another stage", evidence),
        },
        Probe::EncryptedSecrets => super::secrets::stored_as(live, *declared == true)?,
        Probe::KernelModule { name } => {
            let observed = crate::prerequisites::kernel_modules::is_loaded(name).then(|| declared.clone());
            Seen::exactly(declared, observed, "enforced: read from the kernel".into())
        }
        Probe::DataVolume => {
            let evidence = format!("enforced: the kernel's mount at {}", paths::KUBELET_ROOT);
            Seen::exactly(declared, crate::live::data_volume::mounted(), evidence)
        }
        Probe::DataFolder { program } => {
            let is_mounted = data_folder::is_mounted(program, declared.as_str().unwrap_or_default());
            let evidence = format!("enforced: the kernel's mount at {}", data_folder::usual(program));
            Seen::exactly(declared, is_mounted.then(|| declared.clone()), evidence)
        }
        Probe::VirtualIp => super::network::virtual_address(live, declared)?,
        Probe::Ipv6Address => super::network::ipv6_address(live, declared)?,
        Probe::Ipv6Pods => super::network::ipv6_pods(live, declared)?,
        Probe::KubeProxy => {
            let containers = live.cri.kube_proxy()?;
            let runs = containers.iter().any(|container| container.is_running());
            ensure!(runs || *declared == false, "kube-proxy is not running");
            Seen::exactly(declared, runs, "reported by containerd's CRI".into())
        }
        Probe::KubeProxyField { path } => super::kube_proxy::field(live, declared, path)?,
        Probe::ContainerdVersion => super::runtime::containerd(live, declared)?,
        Probe::RuncVersion => super::runtime::runc(live, declared)?,
        Probe::Version => version(live, declared, applied.bundle.is_control_plane())?,
        Probe::CertificateValidity { seconds } => {
            let expiry = certificates::served_expiry(live)?;
            let remaining = expiry.as_second() - jiff::Timestamp::now().as_second();
            let holds = u64::try_from(remaining).is_ok_and(|remaining| remaining <= seconds + 60);
            let evidence = "reported: the certificates that kube-apiserver and etcd serve".into();
            Seen { observed: format!("until {expiry}").into(), holds, evidence }
        }
        Probe::ProviderId(_) => cloud::provider_id(live)?,
        Probe::PodMetadata => cloud::pod_metadata(declared)?,
        Probe::CloudController(probe) => cloud::controller(live, applied, declared, probe)?,
        Probe::AddOn { container } => cloud::add_on(live, declared, container)?,
        Probe::Label { key } => {
            let observed = live.node()?.metadata.labels.and_then(|mut labels| labels.remove(key));
            Seen::exactly(declared, observed, "enforced: on the Node".into())
        }
        Probe::Taint { key, effect } => {
            let taints = live.node()?.spec.and_then(|spec| spec.taints).unwrap_or_default();
            let found = taints.into_iter().find(|taint| taint.key == *key && taint.effect == *effect);
            let observed =
                found.map(|taint| Taint { key: taint.key, value: taint.value, effect: taint.effect }.to_string());
            let observed = observed.or_else(|| (declared == Taint::ABSENT).then(|| Taint::ABSENT.into()));
            Seen::exactly(declared, observed, "enforced: on the Node".into())
        }
    })
}

fn version(live: &mut Live, declared: &Value, control_plane: bool) -> Result<Seen> {
    let mut asked = Vec::new();
    for reader in [Reader::Kubelet].into_iter().chain(Reader::OF_CERTIFICATES.into_iter().filter(|_| control_plane)) {
        let version = match live.version(&reader) {
            // No change fails for this. A survey says if one stays away.
            Err(_) if leader_elected::ALL.map(Reader::StaticPod).contains(&reader) => continue,
            other => other?,
        };
        if *declared != version {
            return Ok(Seen::exactly(declared, version, format!("reported by the running {reader}")));
        }
        asked.push(reader.to_string());
    }
    Ok(Seen::exactly(declared, declared.clone(), format!("reported by the running {}", asked.join(", "))))
}

fn kubelet_field(live: &mut Live, declared: &Value, path: &[String], omits_zero: bool) -> Result<Seen> {
    let observed = path.iter().fold(live.kubelet_config()?, |value, key| &value[key]).clone();
    let evidence = format!("reported by the kubelet's /configz (pid {})", live.process(&Reader::Kubelet)?.pid);
    if observed.is_null() && omits_zero && is_zero(declared) {
        return Ok(Seen::exactly(declared, declared.clone(), format!("{evidence}, which leaves out zero values")));
    }
    Ok(Seen { holds: equivalent(declared, &observed), observed, evidence })
}

/// Every occurrence counts, because a later one overrides or adds to ours.
pub(super) fn flag_of(running: Running, reader: &str, declared: &Value, name: &str) -> Result<Seen> {
    let observed = occurrences(&running.arguments()?, name);
    let mut expected: Vec<&str> = match declared {
        Value::Array(values) => values.iter().filter_map(Value::as_str).collect(),
        value => value.as_str().into_iter().collect(),
    };
    let mut found: Vec<&str> = observed.iter().map(String::as_str).collect();
    // kubeadm sorts the occurrences of a flag.
    expected.sort_unstable();
    found.sort_unstable();
    let holds = found == expected;
    let observed = one_or_list(observed);
    Ok(Seen { observed, holds, evidence: format!("in the arguments of {reader} (pid {})", running.pid) })
}

pub(super) fn one_or_list(values: Vec<String>) -> Value {
    if values.len() > 1 { values.into() } else { values.into_iter().next().into() }
}

fn occurrences(arguments: &[String], name: &str) -> Vec<String> {
    let mut found = Vec::new();
    let mut words = arguments.iter().peekable();
    while let Some(word) = words.next() {
        let (flag, value) = word.split_once('=').map_or((word.as_str(), None), |(flag, value)| (flag, Some(value)));
        if flag.starts_with('-') && flag.trim_start_matches('-').replace('_', "-") == name {
            let value = value.or_else(|| words.next_if(|next| !next.starts_with('-')).map(String::as_str));
            found.push(value.unwrap_or("true").to_owned());
        }
    }
    found
}

fn file(live: &mut Live, applied: &Applied, setting: &Setting, path: &str) -> Result<Seen> {
    let differs = |observed: &str, evidence| Ok(Seen { observed: observed.into(), holds: false, evidence });
    match Tree::node().read(path)? {
        None => return differs("missing", format!("on disk: {path} does not exist")),
        Some(entry) if applied.managed.get(path) != Some(&entry.fingerprint()) => {
            return differs("edited", format!("on disk: {path} has another content or mode"));
        }
        Some(_) => {}
    }
    for reader in &setting.readers {
        if !live.process(reader)?.started_after_change_to(path)? {
            return differs("not loaded", format!("{reader} started before {path} was last written"));
        }
    }
    let readers: Vec<String> = setting.readers.iter().map(Reader::to_string).collect();
    let evidence = match readers.as_slice() {
        [] => "on disk: content and mode match".into(),
        _ => format!("loaded: unchanged since {} started", readers.join(" and ")),
    };
    Ok(Seen::exactly(&setting.declared, setting.declared.clone(), evidence))
}

fn served_name(live: &mut Live, declared: &Value, name: &str) -> Result<Seen> {
    let served = served_certificate((live.identity.address, 6443).into())?;
    let (_, certificate) = x509_parser::parse_x509_certificate(&served)?;
    let names = certificate.subject_alternative_name()?.context("the certificate has no names")?;
    let listed = names.value.general_names.iter().any(|entry| match (entry, name.parse()) {
        (GeneralName::DNSName(listed), _) => listed.eq_ignore_ascii_case(name),
        (GeneralName::IPAddress(bytes), Ok(IpAddr::V4(address))) => *bytes == address.octets(),
        (GeneralName::IPAddress(bytes), Ok(IpAddr::V6(address))) => *bytes == address.octets(),
        _ => false,
    });
    Ok(Seen::exactly(
        declared,
        listed.then(|| declared.clone()),
        "reported: in the certificate that kube-apiserver serves".into(),
    ))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_flag_is_found_however_it_is_spelt() {
        let arguments = ["kubelet", "--v=2", "--vmodule=x=1", "-v", "4", "--max_pods=5", "--v"].map(String::from);
        assert_eq!(super::occurrences(&arguments, "v"), ["2", "4", "true"]);
        assert_eq!(super::occurrences(&arguments, "max-pods"), ["5"]);
    }
}
