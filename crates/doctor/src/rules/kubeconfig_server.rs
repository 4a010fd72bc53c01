use kubeplumb_catalog::Component::{ApiServer, Kubelet};
use kubeplumb_model::Node;
use kubeplumb_model::files::{join, parent};
use kubeplumb_model::host::addresses_of;
use kubeplumb_model::kubeconfig::Kubeconfig;
use kubeplumb_model::node::Reference;
use kubeplumb_syntax::yaml;

use super::{Needs, Rule, kubeconfig};
use crate::Findings;
use crate::addresses::{host_of, is_loopback, port_of};
use crate::certificates::{Certificates, Usage};
use crate::constraints::Subject;
use crate::pem;
use crate::redact::mask;
use crate::wording::short;

pub const RULE: Rule = Rule {
    name: "kubeconfig-server",
    summary: "A kubeconfig does not fit the API server that it names",
    explanation: "The API server speaks only https. Where a kubeconfig leads to the one on this node, its CA must have \
        issued the serving certificate, which must name that host, and its client certificate must be from \
        `--client-ca-file`. A kubelet's certificate must be for its node's name.",
    needs: Needs::Node,
    check,
};

fn check(node: &Node, found: &mut Findings) {
    for (reference, file) in kubeconfig::in_use(node).iter().filter(|(it, _)| it.name.ends_with("kubeconfig")) {
        let is_overridden = reference.launch.line.given("master").is_some();
        if let Some((fault, help)) = fault(node, reference, file).filter(|_| !is_overridden) {
            let at = file.in_use("cluster").map_or(file.0.start(), |cluster| cluster.at.clone());
            found.warning(&at, format!("{fault}, so {} cannot use the API", reference.launch.program()), help);
        }
    }
}

fn fault(node: &Node, reference: &Reference, file: &Kubeconfig) -> Option<(String, &'static str)> {
    let api = Subject { program: node.program(ApiServer), ..Subject::default() };
    let server = kubeconfig::server(file)?;
    let (host, port) = (host_of(server), port_of(server).map(|port| port.to_string()));
    let is_own = |host: &str| is_loopback(host) || api.text("--advertise-address").is_some_and(|own| own == host);
    let leads_here = || {
        let addresses = addresses_of(node.files, host);
        !addresses.is_empty() && addresses.iter().all(|address| is_own(address))
    };
    let is_local = port.is_some() && api.text("--secure-port") == port && (is_own(host) || leads_here());
    if !server.to_lowercase().starts_with("https://") {
        let is_secure_port = is_local || matches!(port.as_deref(), Some("443" | "6443"));
        return is_secure_port
            .then(|| (format!("the server {} is not https", short(&mask(server))), "start it with https://"));
    }

    let setting =
        |part, key: &str| file.in_use(part)?.get(key).and_then(yaml::Node::as_str).filter(|it| !it.is_empty());
    let held = |part, key: &str| match setting(part, &format!("{key}-data")) {
        Some(data) => Some(Certificates::read(&pem::base64(data)?)),
        None => {
            let path = join(parent(&reference.path), setting(part, key)?);
            Some(Certificates::read(node.contents(&Reference { path, ..reference.clone() })?.as_bytes()))
        }
    };
    let references = if is_local { node.references() } else { Vec::new() };
    let of_api = |name| {
        let file = references.iter().find(|it| it.launch.component == ApiServer && it.name == name)?;
        Some((Certificates::read(node.contents(file)?.as_bytes()), short(&file.path)))
    };
    if let Some(((served, path), trusted)) = of_api("--tls-cert-file").zip(held("cluster", "certificate-authority"))
        && api.text("--tls-sni-cert-key").is_some_and(|others| others.is_empty())
    {
        let name = setting("cluster", "tls-server-name").unwrap_or(host);
        if served.is_issued_by(&trusted) == Some(false) {
            return Some((format!("its certificate-authority did not issue {path}"), "give it the cluster's CA"));
        } else if served.covers(name) == Some(false) {
            let help = "use a name that the certificate has, or issue it again";
            return Some((format!("{path} is not valid for the server {}", short(name)), help));
        }
    }
    let own = held("user", "client-certificate")?;
    if let Some((_, path)) = of_api("--client-ca-file").filter(|(it, _)| own.is_issued_by(it) == Some(false)) {
        return Some((format!("its client certificate is not from the CA in {path}"), "have that CA issue it"));
    } else if own.allows(Usage::Client) == Some(false) {
        return Some(("its certificate is not made for a client".into(), "issue it again, for use as a client"));
    }
    other_node(reference, &own)
}

/// An in-tree cloud provider names the node itself.
fn other_node(Reference { launch, .. }: &Reference, own: &Certificates) -> Option<(String, &'static str)> {
    let is_free = launch.line.given("cloud-provider").is_none_or(|flag| flag.value == "external");
    let name = &launch.line.given("hostname-override").filter(|_| launch.component == Kubelet && is_free)?.value;
    let certified = own.common_name()?.strip_prefix("system:node:")?.to_owned();
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c));
    (is_plain && !certified.eq_ignore_ascii_case(name)).then(|| {
        let (certified, name) = (short(&certified), short(name));
        let fault = format!("its certificate is for the node `{certified}`, and --hostname-override is `{name}`");
        (fault, "keep the node's name, or join it again under the new one")
    })
}
