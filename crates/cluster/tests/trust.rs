use std::collections::BTreeSet;

use kubeplumb_protocol::format::Document;
use kubeplumb_protocol::{
    Envelope, Program, Refusal, Release, ReleaseFormat, Signed, Signer, SignerChange, SigningKey, Trust,
};

fn keys<const N: usize>() -> [SigningKey; N] {
    std::array::from_fn(|_| SigningKey::generate().unwrap())
}

fn signers(keys: &[&SigningKey]) -> BTreeSet<Signer> {
    keys.iter().map(|key| key.signer()).collect()
}

fn release(sequence: u64, signer_changes: &[SignerChange]) -> Release {
    Release { cluster: "id".into(), sequence, signer_changes: signer_changes.to_vec(), ..Release::default() }
}

#[test]
fn a_node_never_goes_backwards() {
    let [key] = keys();
    let second = release(2, &[]).sign(&key).unwrap();
    let (_, trust) = Trust::initial("id", signers(&[&key])).accept(&second).unwrap();
    assert_eq!(trust.accept(&second).unwrap().1, trust);
    assert!(matches!(trust.accept(&release(1, &[]).sign(&key).unwrap()), Err(Refusal::Replayed { .. })));
    let twin = Release { author: "another".into(), ..release(2, &[]) };
    assert!(matches!(trust.accept(&twin.sign(&key).unwrap()), Err(Refusal::Reused(2))));
}

#[test]
fn a_node_that_was_away_follows_the_chain_and_then_refuses_the_revoked() {
    let [first, second, third] = keys();
    let chain = [
        SignerChange::new("id", 2, signers(&[&first, &second]), &first).unwrap(),
        SignerChange::new("id", 5, signers(&[&second, &third]), &second).unwrap(),
    ];
    let (_, trust) =
        Trust::initial("id", signers(&[&first])).accept(&release(9, &chain).sign(&third).unwrap()).unwrap();
    assert_eq!(trust.signers, signers(&[&second, &third]));

    let comeback = SignerChange::new("id", 10, signers(&[&first]), &first).unwrap();
    for chain in [&[][..], &chain[..1], &[chain[0].clone(), comeback]] {
        assert!(matches!(trust.accept(&release(10, chain).sign(&first).unwrap()), Err(Refusal::UnknownSigner(_))));
    }
}

#[test]
fn a_change_of_signers_holds_only_for_its_own_cluster_and_content() {
    let [owner, stranger] = keys();
    let trust = Trust::initial("id", signers(&[&owner]));
    let elsewhere = SignerChange::new("other", 1, signers(&[&stranger]), &owner).unwrap();
    let mut edited = SignerChange::new("id", 1, signers(&[&owner]), &owner).unwrap();
    edited.signers.insert(stranger.signer());
    for change in [elsewhere, edited] {
        assert!(matches!(
            trust.accept(&release(1, &[change]).sign(&stranger).unwrap()),
            Err(Refusal::UnknownSigner(_))
        ));
    }
}

#[test]
fn a_key_opens_however_it_was_saved() {
    let [key] = keys();
    let saved = format!("\u{feff}\n{}\n", key.to_openssh().unwrap()).replace('\n', "\r\n");
    assert_eq!(SigningKey::parse(&saved, || unreachable!()).unwrap().signer(), key.signer());
    assert_eq!(format!("{} a comment\r\n", key.signer()).parse::<Signer>().unwrap(), key.signer());
}

#[test]
fn the_envelope_is_accepted_whatever_its_body_is_and_only_with_that_body() {
    let [key] = keys();
    let trust = Trust::initial("id", signers(&[&key]));
    let agent = Program { version: "9.0.0".into(), digests: ["digest".into()].into() };
    let offer = Release { programs: [(Release::AGENT.into(), agent.clone())].into(), ..release(1, &[]) };
    let later = Signed::new(Envelope::new(&offer, "a later body").encode(), "a later body".into(), &key).unwrap();
    let (envelope, pinned) = trust.accept(&later).unwrap();
    assert_eq!((envelope.agent, pinned.sequence), (Some(agent), 1));
    assert!(later.open().is_err());
    for body in [String::new(), offer.encode()] {
        let swapped = Signed { body, ..later.clone() };
        assert!([&trust, &pinned].iter().all(|trust| matches!(trust.accept(&swapped), Err(Refusal::Altered))));
    }
}

#[test]
fn a_body_beside_a_plain_release_is_ignored() {
    let [key] = keys();
    let plain = Release { format: ReleaseFormat::Plain, ..release(1, &[]) };
    let padded = Signed { body: release(7, &[]).encode(), ..plain.sign(&key).unwrap() };
    assert_eq!(padded.open().unwrap(), plain);
}
