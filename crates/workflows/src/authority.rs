//! New certificate authorities, as kubeadm would make them.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, KeyPair, KeyUsagePurpose, PKCS_RSA_SHA256};

pub fn new(common_name: &str) -> Result<(CertificateParams, KeyPair)> {
    let mut authority = CertificateParams::new([common_name.to_owned()])?;
    authority.distinguished_name.push(DnType::CommonName, common_name);
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.key_usages =
        vec![KeyUsagePurpose::DigitalSignature, KeyUsagePurpose::KeyEncipherment, KeyUsagePurpose::KeyCertSign];
    let (now, hour) = (SystemTime::now(), Duration::from_secs(3600));
    (authority.not_before, authority.not_after) = ((now - hour).into(), (now + hour * 24 * 3650).into());
    Ok((authority, KeyPair::generate_for(&PKCS_RSA_SHA256)?))
}
