use ssh_key::{Algorithm, PublicKey};

use crate::findings::{Findings, Problem};
use crate::formats::Format;
use crate::shape::Shape;
use crate::tree::Item;

const EXAMPLE: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f ops";

const KEY: Format = Format::new("an OpenSSH public key", EXAMPLE, |_| true).vetted(|text| {
    let copy = "paste the one line of the key's `.pub` file";
    match key(text).map(|key| key.algorithm()) {
        _ if text.contains("PRIVATE KEY") => Some(Problem::new("secret-in-spec", "is a private key", copy)),
        None => Some(Problem::invalid("is not an OpenSSH public key", copy)),
        Some(Algorithm::Dsa | Algorithm::Other(_)) => {
            Some(Problem::invalid("is of a kind that cannot sign releases", "use an Ed25519, ECDSA or RSA key"))
        }
        Some(_) => None,
    }
});

pub fn shape() -> Shape {
    Shape::one_or_list(Shape::Text(&KEY))
}

pub fn read(signers: &Item, findings: &mut Findings) -> Vec<String> {
    if signers.items().is_empty() {
        let help = "list at least one key, or remove `signers` to keep the cluster's present ones";
        findings.refuse("signers", &signers.at, Problem::invalid("is empty, so nobody could publish a release", help));
    }
    signers.texts().map(|text| text.trim().to_owned()).collect()
}

fn key(text: &str) -> Option<PublicKey> {
    // A second line would pass for the first key's comment.
    PublicKey::from_openssh(text.trim()).ok().filter(|_| !text.trim().contains('\n'))
}
