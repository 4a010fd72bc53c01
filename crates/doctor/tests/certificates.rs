//! Certificates are made here, since those in a case file would expire.

use base64::prelude::{BASE64_STANDARD, Engine};
use kubeplumb_model::{Extent, Overlay};
use rcgen::{BasicConstraints, CertificateParams, IsCa, Issuer, KeyPair, date_time_ymd};

/// With its certificate.
fn authority() -> (Issuer<'static, KeyPair>, String) {
    let (mut terms, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
    terms.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let certificate = terms.self_signed(&key).unwrap().pem();
    (Issuer::new(terms, key), certificate)
}

/// A certificate and its key.
fn issue(issuer: &Issuer<KeyPair>, last_year: i32) -> [String; 2] {
    let (mut terms, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
    (terms.not_after, terms.use_authority_key_identifier_extension) = (date_time_ymd(last_year, 1, 2), true);
    [terms.signed_by(&key, issuer).unwrap().pem(), key.serialize_pem()]
}

fn messages(command: &str, contents: &[(&str, &str)]) -> Vec<String> {
    let mut files = Overlay::default();
    files.write("/etc/systemd/system/kubelet.service", format!("[Service]\nExecStart=/bin/{command}\n"));
    contents.iter().for_each(|(path, text)| files.write(path, *text));
    let findings = kubeplumb_doctor::examine(&files, Extent::Copy, Some(34)).findings;
    assert!(findings.iter().all(|finding| !finding.render(false).contains("PRIVATE")));
    findings
        .into_iter()
        .filter(|finding| matches!(finding.rule, "certificate" | "key-file"))
        .map(|finding| finding.message)
        .collect()
}

#[test]
fn a_certificate_must_be_current_and_fit_its_key_and_its_ca() {
    let ((own, trusted), (other, _)) = (authority(), authority());
    let judge = |[certificate, key]: [String; 2]| {
        let command = "etcd --peer-cert-file=/crt --peer-key-file=/key --peer-trusted-ca-file=/ca";
        messages(command, &[("/crt", &certificate), ("/key", &key), ("/ca", &trusted)]).concat()
    };
    assert_eq!(judge(issue(&own, 2999)), "");
    assert_eq!(judge(issue(&own, 2999).map(|pem| pem.replace('\n', "\r\n"))), "");
    assert_eq!(judge(issue(&own, 2020)), "/crt expired on 2020-01-02, and etcd needs it for --peer-cert-file");
    assert!(judge(issue(&other, 2999)).starts_with("/crt is not from the CA in /ca"));
    let ([certificate, _], [_, key]) = (issue(&own, 2999), issue(&own, 2999));
    assert!(judge([certificate, key]).starts_with("/key is not the key of /crt"));
}

#[test]
fn a_kubelet_that_can_bootstrap_again_may_have_an_expired_one() {
    let [certificate, _] = issue(&authority().0, 2020);
    let data = BASE64_STANDARD.encode(certificate);
    let kubeconfig = format!("contexts: [{{context: {{}}}}]\nusers: [{{user: {{client-certificate-data: {data}}}}}]");
    let command = "kubelet --kubeconfig=/own --bootstrap-kubeconfig=/first";
    assert!(messages(command, &[("/own", &kubeconfig)]).concat().contains("in /own expired"));
    assert_eq!(messages(command, &[("/own", &kubeconfig), ("/first", "")]), [""; 0]);
}

#[test]
fn tokens_must_be_signed_with_a_key_that_verifies_them() {
    let judge = |signing: &KeyPair, verifying: String| {
        let command = "kube-apiserver --service-account-signing-key-file=/key --service-account-key-file=/pub";
        messages(command, &[("/key", &signing.serialize_pem()), ("/pub", &verifying)]).concat()
    };
    let [own, other] = [(); 2].map(|()| KeyPair::generate().unwrap());
    assert_eq!(judge(&own, other.public_key_pem() + &own.public_key_pem()), "");
    assert_eq!(judge(&own, own.serialize_pem()), "");
    assert!(judge(&own, other.public_key_pem()).contains("whose public key is not in /pub"));
    assert!(judge(&own, other.serialize_pem()).contains("whose public key is not in /pub"));
}
