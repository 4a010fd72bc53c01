use kubeplumb_catalog::Component::ApiServer;
use kubeplumb_model::Node;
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
            }
        } else if name == "--token-auth-file"
            && let Some(line) = node.contents(reference).and_then(|text| short_record(&text))
        {
            report(&format!("has fewer than three columns on line {line}"), "lines of TOKEN,USER,UID, and no comments");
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

/// A line with quotes may go on a field of several lines.
fn short_record(csv: &str) -> Option<usize> {
    let mut plain = csv.lines().take_while(|line| line.matches('"').count().is_multiple_of(2));
    Some(plain.position(|line| !line.is_empty() && line.matches(',').count() < 2)? + 1)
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
