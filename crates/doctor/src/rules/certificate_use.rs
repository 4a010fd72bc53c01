use kubeplumb_catalog::Component::{ApiServer, Etcd};
use kubeplumb_model::Node;
use kubeplumb_model::node::Reference;
use kubeplumb_syntax::Severity;

use super::{Needs, Rule};
use crate::Findings;
use crate::addresses::host_of;
use crate::certificates::{Certificates, Usage};
use crate::constraints::Subject;
use crate::wording::short;

pub const RULE: Rule = Rule {
    name: "certificate-use",
    summary: "A certificate was not made for the use or the name that it is given",
    explanation: "A certificate that lists its usages serves for no other. etcd also signs in with its serving and \
        peer certificates. The front proxy's name must be among those allowed. An advertised address that a \
        certificate lacks is a note, unless something is known to dial it.",
    needs: Needs::Node,
    check,
};

fn check(node: &Node, found: &mut Findings) {
    for reference in node.references().iter().filter(|it| it.name.to_lowercase().contains("cert")) {
        let program = node.programs.iter().find(|program| std::ptr::eq(&program.launch, reference.launch));
        let settings = Subject { program, ..Subject::default() };
        let Some(text) = node.contents(reference) else { continue };
        let certificate = Certificates::read(text.as_bytes());
        for &usage in usages(reference, &settings).iter().filter(|&&it| certificate.allows(it) == Some(false)) {
            let (path, program, role) = (short(&reference.path), reference.launch.program(), usage.describe());
            let message = format!("{path} is not made for {role}, and {program} uses it so for {}", reference.name);
            found.warning(&reference.at, message, format!("issue it again, for use as {role}"));
        }
        check_names(reference, &certificate, &settings, found);
        if reference.name == "--proxy-client-cert-file" {
            check_front_proxy(reference, &certificate, &settings, found);
        }
    }
}

fn usages(Reference { launch, name, .. }: &Reference, settings: &Subject) -> &'static [Usage] {
    let is_set = |name: &str| settings.given(name).is_some_and(|it| !matches!(&*it.value, "" | "false"));
    // etcd asks for a client's certificate whenever it has a CA.
    let signs_in =
        |prefix| is_set(&format!("{prefix}trusted-ca-file")) && !is_set(&format!("{prefix}client-cert-file"));
    let has_gateway =
        || !is_set("--config-file") && settings.text("--enable-grpc-gateway").is_some_and(|it| it != "false");
    match name.as_str() {
        "--cert-file" if launch.component == Etcd && signs_in("--") && has_gateway() => &[Usage::Server, Usage::Client],
        "--peer-cert-file" if signs_in("--peer-") => &[Usage::Server, Usage::Client],
        "--cert-file" | "--peer-cert-file" | "--tls-cert-file" | "tlsCertFile" => &[Usage::Server],
        "--etcd-certfile" | "--kubelet-client-certificate" | "--proxy-client-cert-file" | "client-certificate" => {
            &[Usage::Client]
        }
        _ if name.starts_with("--cluster-signing") => &[Usage::Authority],
        _ => &[],
    }
}

fn check_names(reference: &Reference, certificate: &Certificates, settings: &Subject, found: &mut Findings) {
    let has_peers = || settings.text("--initial-cluster").is_some_and(|members| members.contains(','));
    let (flag, severity) = match (reference.launch.component, reference.name.as_str()) {
        (ApiServer, "--tls-cert-file") => ("--advertise-address", Severity::Note),
        (Etcd, "--cert-file") => ("--advertise-client-urls", Severity::Note),
        (Etcd, "--peer-cert-file") if has_peers() => ("--initial-advertise-peer-urls", Severity::Warning),
        (Etcd, "--peer-cert-file") => ("--initial-advertise-peer-urls", Severity::Note),
        _ => return,
    };
    let Some(advertised) = settings.given(flag) else { return };
    let places = advertised.value.split(',').filter(|it| it.starts_with("https://") || !it.contains('/'));
    for host in places.map(host_of).filter(|host| certificate.covers(host) == Some(false)) {
        let (path, host) = (short(&reference.path), short(host));
        let message = format!("{path} is not valid for {host}, which {flag} gives, so whatever dials that refuses it");
        found.add(severity, &advertised.at, message, "issue it again with that name or address");
    }
}

fn check_front_proxy(
    reference: &Reference,
    certificate: &Certificates,
    settings: &Subject,
    found: &mut Findings,
) -> Option<()> {
    let (allowed, name) = (settings.given("--requestheader-allowed-names")?, certificate.common_name()?);
    if !allowed.value.is_empty() && allowed.value.split(',').all(|it| it != name) {
        let message = format!(
            "{} is for `{}`, which --requestheader-allowed-names lacks, so aggregated APIs refuse the API server",
            short(&reference.path),
            short(&name)
        );
        found.warning(&allowed.at, message, "add that name to the flag");
    }
    Some(())
}
