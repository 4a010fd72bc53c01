use std::net::IpAddr;

use ipnet::IpNet;
use kubeplumb_catalog::Component::{self, ApiServer, ControllerManager, Etcd, Kubelet, Scheduler};
use kubeplumb_model::Node;
use kubeplumb_model::node::Reference;
use kubeplumb_syntax::Location;

use super::{Needs, Rule, can_bootstrap};
use crate::Findings;
use crate::certificates::Certificates;
use crate::pem;
use crate::wording::short;

pub const RULE: Rule = Rule {
    name: "certificate",
    summary: "A certificate has expired, or does not fit its key, its CA or its address",
    explanation: "It judges the certificates that flags and kubeconfigs name, by this machine's clock. A CA is matched \
        by name and key identifier; signatures are not checked. An expired certificate of the kubelet's is \
        no fault while it has a bootstrap kubeconfig.",
    needs: Needs::Node,
    check,
};

/// A program, and its flag or key that names a file.
type Named = (Component, &'static str);

const KEYS: [(Component, &str, &str); 10] = [
    (ApiServer, "--tls-cert-file", "--tls-private-key-file"),
    (ApiServer, "--etcd-certfile", "--etcd-keyfile"),
    (ApiServer, "--kubelet-client-certificate", "--kubelet-client-key"),
    (ApiServer, "--proxy-client-cert-file", "--proxy-client-key-file"),
    (ControllerManager, "--cluster-signing-cert-file", "--cluster-signing-key-file"),
    (ControllerManager, "--tls-cert-file", "--tls-private-key-file"),
    (Scheduler, "--tls-cert-file", "--tls-private-key-file"),
    (Etcd, "--cert-file", "--key-file"),
    (Etcd, "--peer-cert-file", "--peer-key-file"),
    (Kubelet, "tlsCertFile", "tlsPrivateKeyFile"),
];
/// A certificate, and the CA with which the other side checks it.
const TRUST: [(Named, Named); 8] = [
    ((ApiServer, "--tls-cert-file"), (ControllerManager, "--root-ca-file")),
    ((ControllerManager, "--cluster-signing-cert-file"), (ApiServer, "--client-ca-file")),
    ((ApiServer, "--etcd-certfile"), (Etcd, "--trusted-ca-file")),
    ((Etcd, "--cert-file"), (ApiServer, "--etcd-cafile")),
    ((Etcd, "--peer-cert-file"), (Etcd, "--peer-trusted-ca-file")),
    ((ApiServer, "--kubelet-client-certificate"), (Kubelet, "clientCAFile")),
    ((ApiServer, "--proxy-client-cert-file"), (ApiServer, "--requestheader-client-ca-file")),
    ((Kubelet, "client-certificate"), (ApiServer, "--client-ca-file")),
];

fn check(node: &Node, found: &mut Findings) {
    let references = node.references();
    let text = |reference: &Reference| node.contents(reference);
    let named = |(component, name): Named| {
        let reference = references.iter().find(|it| it.launch.component == component && it.name == name)?;
        Some((reference, text(reference)?))
    };
    for reference in &references {
        let (name, launch) = (reference.name.to_lowercase(), reference.launch);
        let can_renew = can_bootstrap(node, launch);
        let mut judge = |pem: &[u8], at: &Location, what: &str, is_client: bool| {
            if let Some(lapse) = Certificates::read(pem).lapse().filter(|_| !(is_client && can_renew)) {
                let message = format!("{what} {lapse}, and {} needs it for {}", launch.program(), reference.name);
                found.error(
                    at,
                    message,
                    "issue a new one, or set the clock; `kubeadm certs renew` renews kubeadm's own",
                );
            }
        };
        if let Some(file) = node.kubeconfig(reference).filter(|_| name != "--bootstrap-kubeconfig") {
            if let Some(user) = file.in_use("user")
                && let Some(pem) = user.get("client-certificate-data").and_then(|data| pem::base64(data.as_str()?))
            {
                judge(&pem, &user.at, &format!("the client certificate in {}", short(&reference.path)), true);
            }
        } else if ["cert", "ca-file", "cafile"].iter().any(|part| name.contains(part)) && !name.contains("dir") {
            let pem = text(reference).unwrap_or_default();
            judge(pem.as_bytes(), &reference.at, &short(&reference.path), name == "client-certificate");
        }
    }
    for (component, certificate, key) in KEYS {
        if let Some(((certificate, pem), (key, secret))) = named((component, certificate)).zip(named((component, key)))
            && Certificates::read(pem.as_bytes()).fits(secret.as_bytes()) == Some(false)
        {
            let (key_path, path) = (short(&key.path), short(&certificate.path));
            let message = format!("{key_path} is not the key of {path}, so {} cannot use them", component.program());
            found.error(&key.at, message, "name the key that the certificate was made for");
        }
    }
    for (shown, trusted) in TRUST {
        if let Some(((shown, pem), (trusted, authority))) = named(shown).zip(named(trusted))
            && (shown.name != "--tls-cert-file" || shown.launch.line.given("tls-sni-cert-key").is_none())
            && Certificates::read(pem.as_bytes()).is_issued_by(&Certificates::read(authority.as_bytes())) == Some(false)
        {
            let (path, authority, judge) = (short(&shown.path), short(&trusted.path), trusted.launch.program());
            let judge = if trusted.name == "--root-ca-file" { "each pod" } else { judge };
            let message =
                format!("{path} is not from the CA in {authority}, so {judge} refuses it for {}", trusted.name);
            found.warning(&shown.at, message, "have that CA issue it, or add its own CA to that file");
        }
    }
    if let Some((reference, pem)) = named((ApiServer, "--tls-cert-file")) {
        check_service_address(reference, &Certificates::read(pem.as_bytes()), found);
    }
}

fn check_service_address(
    Reference { launch, path, at, .. }: &Reference,
    served: &Certificates,
    found: &mut Findings,
) -> Option<()> {
    let range = launch.line.given("service-cluster-ip-range").map(|flag| flag.value.as_str());
    let range =
        range.or(launch.complete.then_some("10.0.0.0/24")).filter(|_| launch.line.given("tls-sni-cert-key").is_none());
    let address: IpAddr = match range?.split(',').next()?.parse().ok()? {
        IpNet::V4(range) => range.hosts().next()?.into(),
        IpNet::V6(range) => range.hosts().nth(1)?.into(),
    };
    if !served.covers(&address.to_string())? {
        let message = format!(
            "{} is not valid for {address}, the address of the Service `kubernetes`, so pods cannot reach the API",
            short(path)
        );
        found.warning(
            at,
            message,
            "issue it with that address, or set --service-cluster-ip-range to the range that it was made for",
        );
    }
    Some(())
}
