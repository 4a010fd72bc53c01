use kubeplumb_catalog::Component::ApiServer;
use kubeplumb_model::Node;
use kubeplumb_model::launch::Launch;
use kubeplumb_model::node::Reference;

use super::{Needs, Rule, can_bootstrap};
use crate::Findings;
use crate::certificates::Certificates;
use crate::pem::{self, Block, Wanted};
use crate::wording::{list, short};

pub const RULE: Rule = Rule {
    name: "key-file",
    summary: "A file of keys, certificates or tokens does not hold what its reader needs",
    explanation: "Go reads only PEM, and no key with a passphrase. Service-account tokens are refused unless the key \
        that signs them is among those that the API server verifies with. In a copy of a node, a file of one \
        short word is taken to be redacted.",
    needs: Needs::Node,
    check,
};

const VERIFYING: &str = "--service-account-key-file";
const SIGNING: [&str; 2] = ["--service-account-signing-key-file", "--service-account-private-key-file"];

fn check(node: &Node, found: &mut Findings) {
    let references = node.references();
    for reference @ Reference { launch, name, path, at, .. } in &references {
        let mut report = |fault: &str, wanted: &str| {
            let message = format!("{} {fault}, so {} cannot use it for {name}", short(path), launch.program());
            found.error(at, message, format!("it must hold {wanted}"));
        };
        let is_renewed = name.starts_with("client-") && can_bootstrap(node, launch);
        if let Some(wanted) = wanted_by(name).filter(|_| !is_renewed)
            && let Some(text) = node.contents(reference)
        {
            if let Some(fault) = wanted.lacking_in(text.as_bytes()) {
                report(fault, wanted.describe());
            } else if name.starts_with("--service-account")
                && pem::blocks(text.as_bytes()).iter().all(Block::is_ed25519)
            {
                report("holds an Ed25519 key", Wanted::PublicKey.describe());
            } else if name.starts_with("--cluster-signing")
                && wanted == Wanted::Certificate
                && signs_requests(launch)
                && pem::blocks(text.as_bytes()).iter().filter(|block| block.label == "CERTIFICATE").count() > 1
            {
                report("holds several certificates", "only the CA that signs; keep the bundle in another file");
            }
        } else if name == "--token-auth-file"
            && let Some((fault, line)) = node.contents(reference).and_then(|text| broken_record(&text))
        {
            report(&format!("has {fault} on line {line}"), "lines of TOKEN,USER,UID, and no comments");
        } else if name == "--authorization-policy-file"
            && let Some(line) = node.contents(reference).and_then(|text| broken_policy(&text))
        {
            report(&format!("has no whole JSON object on line {line}"), "one policy on each line");
        }
    }
    for signing in references.iter().filter(|it| SIGNING.contains(&it.name.as_str())) {
        check_signing(node, signing, &references, found);
    }
}

fn wanted_by(name: &str) -> Option<Wanted> {
    let plain = name.to_lowercase().replace('-', "");
    let ends = |ends: &[&str]| ends.iter().any(|end| plain.ends_with(end));
    match name {
        VERIFYING => Some(Wanted::PublicKey),
        _ if ends(&["keyfile", "clientkey"]) && !name.contains("ssh") => Some(Wanted::PrivateKey),
        _ => ends(&["certfile", "cafile", "certificate", "authority", "cabundle", "clientcert"])
            .then_some(Wanted::Certificate),
    }
}

fn signs_requests(launch: &Launch) -> bool {
    let listed: Vec<&str> = launch.line.occurrences("controllers").flat_map(|flag| flag.value.split(',')).collect();
    let named = listed.iter().find(|it| it.ends_with("csrsigning") || it.ends_with("-signing-controller"));
    named.map_or(listed.is_empty() || listed.contains(&"*"), |it| !it.starts_with('-'))
}

/// The first fault and its line. In Go's CSV, quotes go round a whole field, which may span lines.
fn broken_record(csv: &str) -> Option<(&'static str, usize)> {
    let (mut is_quoted, mut commas, mut start) = (false, 0, 0);
    for (line, number) in csv.lines().zip(1..).filter(|(line, _)| !line.is_empty()) {
        if !is_quoted {
            (commas, start) = (0, number);
        }
        let mut last = ',';
        for character in line.chars() {
            match (is_quoted, last, character) {
                (true, _, '"') | (false, ',' | '"', '"') => is_quoted = !is_quoted,
                (false, _, ',') => commas += 1,
                (false, '"', _) | (false, _, '"') => return Some(("a stray quote", number)),
                _ => {}
            }
            last = character;
        }
        if !is_quoted && commas < 2 {
            return Some(("fewer than three columns", start));
        }
    }
    is_quoted.then_some(("a quote that is not closed", start))
}

fn broken_policy(text: &str) -> Option<usize> {
    let is_broken = |line: &str| line.starts_with(['{', '[']) && !line.contains('}');
    Some(text.lines().map(str::trim).position(is_broken)? + 1)
}

fn check_signing(node: &Node, signing: &Reference, references: &[Reference], found: &mut Findings) -> Option<()> {
    let key = pem::blocks(node.contents(signing)?.as_bytes()).into_iter().find(Block::is_private_key)?;
    let is_verifying = |it: &&Reference| it.name == VERIFYING && it.launch.component == ApiServer && it.launch.complete;
    let verifying: Vec<_> = references.iter().filter(is_verifying).collect();
    let mut known = Vec::new();
    for reference in &verifying {
        let text = node.contents(reference)?;
        let keys = pem::blocks(text.as_bytes()).into_iter().filter(|block| block.label.ends_with(" KEY"));
        known.extend(keys.map(|block| block.der).chain(Certificates::read(text.as_bytes()).public_keys()));
    }
    if !known.is_empty() && known.iter().all(|other| key.pairs_with(other) == Some(false)) {
        let message = format!(
            "{} signs with {} ({}), whose public key is not in {}, so the API server refuses its tokens",
            signing.launch.program(),
            short(&signing.path),
            signing.name,
            list(verifying.iter().map(|it| short(&it.path)))
        );
        found.warning(&signing.at, message, format!("name the matching key, or add its public key as a {VERIFYING}"));
    }
    Some(())
}
