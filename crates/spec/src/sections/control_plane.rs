//! What only the control plane's group has.

use std::collections::BTreeMap;

use kubeplumb_catalog::Component;

use super::groups::{Origins, listed, texts};
use super::{flags, volumes};
use crate::findings::{Findings, Problem};
use crate::formats::{Format, TEXT, VARIABLE, is_dns_name, is_host, move_to_secret_file, seconds};
use crate::mask::is_secret_name;
use crate::shape::{Record, Shape};
use crate::target::Target;
use crate::tree::Item;
use crate::{ComponentSettings, Group, KUBELET_CA_FLAG, SERVING_CERTIFICATES};

const SERVED_NAME: Format = Format::new("an IP address or a lower-case DNS name", "api.example.com", |name| {
    is_host(name) || name.strip_prefix("*.").is_some_and(is_dns_name)
});
const ENDPOINT: Format = Format::new("`host[:port]`, with no scheme", "api.example.com:6443", |text| {
    let (host, port) = text.split_once(':').unwrap_or((text, "6443"));
    is_dns_name(host) && port.parse::<u16>().is_ok_and(|number| number != 0 && number.to_string() == port)
});
const VALIDITY: Format = Format::new("a duration from 3m to 87600h, with its unit", "2160h", |text| {
    seconds(text).is_some_and(|seconds| (180.0..=87_600.0 * 3600.0).contains(&seconds))
});
const ENV_NAME: Format = VARIABLE.vetted(|name| match name {
    "KUBEPLUMB_INPUTS" => Some(Problem::owned("remove it: it restarts the pod when a file that it reads changes")),
    _ => is_secret_name(name).then(move_to_secret_file),
});

pub fn shape(group: Record, target: Target) -> Record {
    let group = group
        .described("certSANs", Shape::one_or_list(Shape::Text(&SERVED_NAME)), "More names for the API's certificate.")
        .described("certificateValidity", Shape::Text(&VALIDITY), "How long certificates last. A year by default.")
        .described("encryptSecrets", Shape::Bool, "Whether Secrets are encrypted in etcd. On for a new cluster.")
        .described("virtualIP", Shape::Text(&super::virtual_ip::ADDRESS), "An address that one healthy host holds.")
        .described("endpoint", Shape::Text(&ENDPOINT), "Where the nodes reach the API: a load balancer or a DNS name.");
    Component::CONTROL_PLANE.into_iter().fold(group, |group, component| {
        let settings = Record::new(&format!("a key of `{}`", component.key()))
            .described("flags", flags::shape(component, target), "Its flags, without their dashes.")
            .described("env", Shape::map(&ENV_NAME, Shape::Text(&TEXT)), "Its environment variables.")
            .described("volumes", volumes::shape(), "Paths of the node to mount in its pod.");
        group.key(component.key(), settings)
    })
}

pub fn endpoint(group: &Item, origins: &mut Origins) -> Option<String> {
    let item = group.get("endpoint")?;
    origins.insert("endpoint".into(), item.origin());
    item.text().map(|text| if text.contains(':') { text.into() } else { format!("{text}:6443") })
}

pub fn encrypt_secrets(group: &Item, origins: &mut Origins, findings: &mut Findings) -> Option<bool> {
    let item = group.get("encryptSecrets")?;
    if let Some(own) = group.find(&["apiServer", "flags", "encryption-provider-config"]) {
        let cause = format!("has no effect beside `encryption-provider-config`, on line {}", own.at.line);
        findings.refuse("encryptSecrets", &item.at, Problem::new("conflict", cause, "keep one of the two"));
    }
    origins.insert("encryptSecrets".into(), item.origin());
    group.bool_of("encryptSecrets")
}

pub fn certificate_validity(group: &Item, origins: &mut Origins) -> Option<(String, u64)> {
    let item = group.get("certificateValidity")?;
    origins.insert("certificateValidity".into(), item.origin());
    Some((item.text()?.to_owned(), seconds(item.text()?)? as u64))
}

/// Returns the certificate's names, and each component's settings.
pub fn read(
    group: &Item,
    origins: &mut Origins,
    findings: &mut Findings,
) -> (Vec<String>, BTreeMap<Component, ComponentSettings>) {
    let names = listed(group, "certSANs", origins);
    let components = Component::CONTROL_PLANE.map(|component| {
        let key = component.key();
        let part = |part| group.find(&[key, part]);
        let settings = ComponentSettings {
            flags: flags::read(component, part("flags"), &format!("{key}.flags"), origins, findings),
            env: texts(part("env"), &format!("{key}.env"), origins),
            volumes: volumes::read(part("volumes"), &format!("{key}.volumes"), origins, findings),
        };
        (component, settings)
    });
    (names, components.into())
}

/// The API server can check kubelets' certificates only if all of them come from the cluster's CA.
pub fn verify_kubelets(components: &mut BTreeMap<Component, ComponentSettings>, groups: &mut [Group]) {
    if groups.iter().all(|group| group.kubelet.get("serverTLSBootstrap").is_some_and(|on| on == true))
        && let Some(api_server) = components.get_mut(&Component::ApiServer)
    {
        api_server.flags.insert(KUBELET_CA_FLAG.into(), vec!["/etc/kubernetes/pki/ca.crt".into()]);
        let origin = groups[0].origins.get(SERVING_CERTIFICATES).cloned();
        groups[0].origins.extend(origin.map(|origin| (format!("apiServer.flags.{KUBELET_CA_FLAG}"), origin)));
    }
}
