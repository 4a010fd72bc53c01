use std::collections::BTreeSet;

use kubeplumb_catalog::Component::Kubelet;
use kubeplumb_model::Node;
use kubeplumb_model::kubeconfig::Kubeconfig;
use kubeplumb_model::node::Reference;
use kubeplumb_syntax::Location;

use super::{Needs, Rule, can_bootstrap, is_known_missing};
use crate::Findings;
use crate::certificates::Certificates;
use crate::constraints::{self, Subject};
use crate::pem::{self, Wanted};
use crate::wording::{list, short};

pub const RULE: Rule = Rule {
    name: "kubeconfig",
    summary: "A program or a webhook cannot use its kubeconfig",
    explanation: "A client follows `current-context` to one cluster and one user, and exits if they are missing or \
        contradict themselves. The kubelet replaces a broken kubeconfig while it has a bootstrap one. No line \
        of a kubeconfig is shown.",
    needs: Needs::Node,
    check,
};

const EMBEDDED: [(&str, &str, Wanted); 3] = [
    ("cluster", "certificate-authority-data", Wanted::Certificate),
    ("user", "client-certificate-data", Wanted::Certificate),
    ("user", "client-key-data", Wanted::PrivateKey),
];

/// A place, what is wrong there, and the fix.
type Fault = (Location, String, String);

fn check(node: &Node, found: &mut Findings) {
    for (reference, file) in in_use(node) {
        let reader = reference.launch.program();
        let has_master = reference.launch.line.given("master").is_some() && !reference.name.starts_with("--auth");
        let fault = unreadable(&file).or_else(|| dangling(&file, has_master)).or_else(|| embedded(&file));
        if let Some((at, fault, help)) = fault {
            found.error(&at, format!("{fault}, so {reader} cannot use this kubeconfig"), help);
            continue;
        }
        for part in ["cluster", "user"].into_iter().filter(|part| !has_master || *part == "user") {
            let Some(settings) = file.in_use(part) else { continue };
            let subject = Subject { reader, minor: node.minor, document: Some(settings), ..Subject::default() };
            constraints::check(&format!("kubeconfig-{part}"), &subject, found);
        }
        let is_webhook = !reference.name.ends_with("kubeconfig");
        if let Some(user) = file.chosen("user").filter(|it| !it.is_empty() && !is_webhook)
            && file.in_use("user").is_none()
            && server(&file).is_some_and(|url| url.starts_with("https://"))
        {
            let message = format!("the context's user `{}` is not defined, so {reader} is anonymous", short(user));
            found.warning(&place(&file, "users"), message, choices(&file, "user"));
        }
    }
}

/// The kubelet reads its bootstrap kubeconfig only while it has no other that works.
pub fn in_use<'a>(node: &'a Node) -> Vec<(Reference<'a>, Kubeconfig)> {
    let counts = |Reference { launch, name, .. }: &Reference| match name.as_str() {
        "--bootstrap-kubeconfig" => launch.line.given("kubeconfig").is_some_and(|it| is_known_missing(node, &it.value)),
        _ => launch.component != Kubelet || !can_bootstrap(node, launch),
    };
    node.references().into_iter().filter(counts).filter_map(|it| node.kubeconfig(&it).map(|file| (it, file))).collect()
}

pub fn server(file: &Kubeconfig) -> Option<&str> {
    file.in_use("cluster")?.get("server")?.as_str()
}

fn place(file: &Kubeconfig, key: &str) -> Location {
    file.0.root.as_ref().and_then(|root| root.entry(key)).map_or(file.0.start(), |entry| entry.key_at.clone())
}

fn choices(file: &Kubeconfig, part: &str) -> String {
    match list(file.all(part).iter().filter(|(name, _)| !name.is_empty()).map(|(name, _)| format!("`{}`", short(name))))
    {
        names if names.is_empty() => format!("define a {part}, and name it"),
        names => format!("name a {part} of this file, which has {names}"),
    }
}

/// The whole file is decoded, and not only what is in use.
fn unreadable(file: &Kubeconfig) -> Option<Fault> {
    if let Some(error) = &file.0.error {
        // The parser's own message could quote a key.
        return Some((error.at.clone(), "it is not valid YAML".into(), "check the indentation and quotes".into()));
    }
    for (key, wanted) in [("kind", "Config"), ("apiVersion", "v1")] {
        if file.0.text(&[key]).is_some_and(|stated| !stated.is_empty() && stated != wanted) {
            return Some((place(file, key), format!("its {key} is not `{wanted}`"), "name a kubeconfig".into()));
        }
    }
    for part in ["cluster", "user", "context"] {
        let (key, mut seen) = (format!("{part}s"), BTreeSet::new());
        if file.0.get(&[&key]).is_some_and(|it| !it.is_null() && it.kind() != "a list") {
            return Some((place(file, &key), format!("`{key}` is not a list"), "start each item with `- `".into()));
        }
        if let Some((name, again)) = file.all(part).into_iter().find(|(name, _)| !seen.insert(*name)) {
            return Some((again.at.clone(), format!("two {key} are named `{}`", short(name)), "keep one".into()));
        }
    }
    EMBEDDED.into_iter().find_map(|(part, key, _)| {
        let mut values = file.all(part).into_iter().filter_map(|(_, settings)| settings.get(key));
        let bad = values.find(|value| value.as_str().is_some_and(|it| pem::base64(it).is_none() && !is_omitted(it)))?;
        let help = format!("write the output of `base64 -w0`, or a path as {}", key.trim_end_matches("-data"));
        Some((bad.at.clone(), format!("{key} is not base64"), help))
    })
}

/// What a tool that copies a node leaves in the place of data.
fn is_omitted(data: &str) -> bool {
    data == "REDACTED" || data.starts_with("***")
}

fn dangling(file: &Kubeconfig, has_master: bool) -> Option<Fault> {
    let (key, fault, part) = match (file.current(), file.chosen("cluster")) {
        ("", None) if !has_master => ("current-context", "current-context is not set".into(), "context"),
        (name, None) if !name.is_empty() => {
            ("current-context", format!("current-context is `{}`, which is not defined", short(name)), "context")
        }
        (_, Some(name)) if !has_master && file.in_use("cluster").is_none() => {
            ("clusters", format!("the context's cluster `{}` is not defined", short(name)), "cluster")
        }
        _ => return None,
    };
    Some((place(file, key), fault, choices(file, part)))
}

/// Over plain http, none of it is read.
fn embedded(file: &Kubeconfig) -> Option<Fault> {
    server(file).filter(|url| url.starts_with("https://"))?;
    let [authority, certificate, key] = EMBEDDED.map(|(part, key, wanted)| {
        let value = file.in_use(part)?.get(key)?;
        let data = pem::base64(value.as_str().filter(|it| !it.is_empty() && !is_omitted(it))?)?;
        Some((key, wanted, &value.at, data))
    });
    // A key without a certificate is not read either.
    let key = key.filter(|_| certificate.is_some());
    for (key, wanted, at, data) in [&authority, &certificate, &key].into_iter().flatten() {
        if let Some(fault) = wanted.lacking_in(data) {
            return Some(((*at).clone(), format!("{key} {fault}"), format!("encode {}, once", wanted.describe())));
        }
    }
    let ((.., certificate), (name, _, at, key)) = certificate.zip(key)?;
    let help = "embed the key that the certificate was made for";
    (!Certificates::read(&certificate).fits(&key)?)
        .then(|| (at.clone(), format!("{name} is not the key of client-certificate-data"), help.into()))
}
