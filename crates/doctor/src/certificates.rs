//! The certificates of one PEM file. A question that they cannot answer gets `None`.

use std::net::IpAddr;

use x509_parser::extensions::{GeneralName, ParsedExtension};
use x509_parser::pem::Pem;
use x509_parser::prelude::{ASN1Time, X509Certificate};
use x509_parser::public_key::PublicKey;

pub struct Certificates(Vec<Pem>);

impl Certificates {
    pub fn read(pem: &[u8]) -> Self {
        Self(blocks(pem).filter(|block| block.label == "CERTIFICATE").collect())
    }

    fn parsed(&self) -> Vec<X509Certificate<'_>> {
        self.0.iter().filter_map(|block| block.parse_x509().ok()).collect()
    }

    /// Completes "the file ...". A bundle of CAs serves while any of them does.
    pub fn lapse(&self) -> Option<String> {
        let parsed = self.parsed();
        let first = parsed.first()?;
        let counted = if first.is_ca() { &parsed[..] } else { &parsed[..1] };
        let (validity, day) = (first.validity(), |time: ASN1Time| time.to_datetime().date());
        counted.iter().all(|it| !it.validity().is_valid()).then(|| match validity.not_before > ASN1Time::now() {
            true => format!("is not valid until {}", day(validity.not_before)),
            false => format!("expired on {}", day(validity.not_after)),
        })
    }

    /// RSA and EC key files hold the public part too, so it need not be computed.
    pub fn fits(&self, key: &[u8]) -> Option<bool> {
        let key =
            blocks(key).find(|block| block.label.ends_with("PRIVATE KEY") && !block.label.starts_with("ENC"))?.contents;
        let parsed = self.parsed();
        let public = match parsed.first()?.public_key().parsed().ok()? {
            PublicKey::RSA(rsa) => rsa.modulus.to_vec(),
            PublicKey::EC(point) if key.len() > point.data().len() + 32 => point.data().to_vec(),
            _ => return None,
        };
        Some(key.windows(public.len().max(1)).any(|window| window == public))
    }

    pub fn is_issued_by(&self, authorities: &Self) -> Option<bool> {
        let (chain, authorities) = (self.parsed(), authorities.parsed());
        let identifier = |certificate: &X509Certificate, is_own| {
            certificate.extensions().iter().find_map(|extension| match extension.parsed_extension() {
                ParsedExtension::SubjectKeyIdentifier(id) if is_own => Some(id.0.to_vec()),
                ParsedExtension::AuthorityKeyIdentifier(id) if !is_own => Some(id.key_identifier.as_ref()?.0.to_vec()),
                _ => None,
            })
        };
        let issues = |authority: &X509Certificate, certificate: &X509Certificate| {
            let identifiers = identifier(authority, true).zip(identifier(certificate, false));
            authority == certificate
                || authority.subject().as_raw() == certificate.issuer().as_raw()
                    && identifiers.is_none_or(|(own, named)| own == named)
        };
        chain.first().and(authorities.first())?;
        Some(chain.iter().any(|certificate| authorities.iter().any(|authority| issues(authority, certificate))))
    }

    pub fn has_address(&self, address: IpAddr) -> Option<bool> {
        let wanted = match address {
            IpAddr::V4(address) => address.octets().to_vec(),
            IpAddr::V6(address) => address.octets().to_vec(),
        };
        let parsed = self.parsed();
        let names = &parsed.first()?.subject_alternative_name().ok()??.value.general_names;
        Some(names.contains(&GeneralName::IPAddress(&wanted)))
    }
}

fn blocks(pem: &[u8]) -> impl Iterator<Item = Pem> {
    Pem::iter_from_buffer(pem).map_while(Result::ok)
}
