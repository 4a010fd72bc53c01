//! The certificates of one PEM file. A question that they cannot answer gets `None`.

use std::net::IpAddr;

use x509_parser::extensions::{GeneralName, ParsedExtension};
use x509_parser::prelude::{ASN1Time, FromDer, X509Certificate};
use x509_parser::public_key::PublicKey;

use crate::pem::{Block, blocks};

pub struct Certificates(Vec<Block>);

#[derive(Clone, Copy)]
pub enum Usage {
    Server,
    Client,
    Authority,
}

impl Usage {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Server => "a server",
            Self::Client => "a client",
            Self::Authority => "a CA",
        }
    }
}

impl Certificates {
    pub fn read(pem: &[u8]) -> Self {
        Self(blocks(pem).into_iter().filter(|block| block.label == "CERTIFICATE").collect())
    }

    fn parsed(&self) -> Vec<X509Certificate<'_>> {
        self.0.iter().filter_map(|block| Some(X509Certificate::from_der(&block.der).ok()?.1)).collect()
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
        let key = blocks(key).into_iter().find(Block::is_private_key)?.der;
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

    /// Go looks only at the alternative names.
    pub fn covers(&self, host: &str) -> Option<bool> {
        let octets = host.parse().ok().map(|address| match address {
            IpAddr::V4(address) => address.octets().to_vec(),
            IpAddr::V6(address) => address.octets().to_vec(),
        });
        let (parsed, host) = (self.parsed(), host.trim_end_matches('.').to_lowercase());
        let wildcard = host.split_once('.').map(|(_, domain)| format!("*.{domain}"));
        let names = parsed.first()?.subject_alternative_name().ok()?;
        Some(names.iter().flat_map(|names| &names.value.general_names).any(|name| match (name, &octets) {
            (GeneralName::IPAddress(own), Some(octets)) => own.ends_with(octets),
            (GeneralName::DNSName(own), None) => own.to_lowercase() == host || Some(own.to_lowercase()) == wildcard,
            _ => false,
        }))
    }

    pub fn allows(&self, usage: Usage) -> Option<bool> {
        let parsed = self.parsed();
        let listed = || Some(parsed.first()?.extended_key_usage().ok()??.value);
        match usage {
            Usage::Server => listed().map(|it| it.any || it.server_auth),
            Usage::Client => listed().map(|it| it.any || it.client_auth),
            Usage::Authority => Some(parsed.first()?.basic_constraints().ok()??.value.ca),
        }
    }

    pub fn common_name(&self) -> Option<String> {
        Some(self.parsed().first()?.subject().iter_common_name().last()?.as_str().ok()?.to_owned())
    }

    pub fn public_keys(&self) -> Vec<Vec<u8>> {
        self.parsed().iter().map(|certificate| certificate.public_key().raw.to_vec()).collect()
    }
}
