//! Certificate requests, and what an issued certificate says.

use std::{collections::BTreeSet, net::IpAddr};

use anyhow::Result;
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair, PublicKeyData};
use rsa::{
    pkcs1::DecodeRsaPrivateKey,
    pkcs8::{EncodePrivateKey, LineEnding},
};
use x509_parser::{
    certification_request::X509CertificationRequest,
    extensions::{GeneralName, ParsedExtension},
    pem::parse_x509_pem,
    prelude::FromDer,
    x509::X509Name,
};

/// The longest common name that X.509 allows.
pub const LONGEST_COMMON_NAME: usize = 64;

/// What tells two requests apart, as RSA signs the same text alike.
const UNIQUE_IDENTIFIER: [u64; 4] = [2, 5, 4, 45];

/// Generates an RSA key, as PEM. Some authorities, such as Vault, sign no other kind unless they are told to.
pub fn new_rsa_key() -> Result<String> {
    let key = rsa::PrivateKey::new(&mut getrandom::SysRng, 2048)?;
    Ok(key.to_pkcs8_pem(LineEnding::LF)?.to_string())
}

/// Generates an ECDSA key, as PEM.
pub fn new_ecdsa_key() -> Result<String> {
    Ok(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?.serialize_pem())
}

/// Reads a key in PKCS #8, or in the PKCS #1 that Python charms have.
fn key_pair(key: &str) -> Result<KeyPair> {
    if key.contains("BEGIN RSA PRIVATE KEY") {
        let key = rsa::PrivateKey::from_pkcs1_pem(key.trim())?;
        return Ok(KeyPair::from_pem(&key.to_pkcs8_pem(LineEnding::LF)?)?);
    }
    Ok(KeyPair::from_pem(key)?)
}

/// A request to certify `key` for `names`, as PEM. No two are alike.
pub fn new_request(key: &str, names: &[String]) -> Result<String> {
    let mut params = CertificateParams::new(names)?;
    let first = names.first().map_or("", String::as_str);
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(
        DnType::CommonName,
        &first[..first.floor_char_boundary(LONGEST_COMMON_NAME)],
    );
    let unique = format!("{:032x}", fastrand::u128(..));
    params
        .distinguished_name
        .push(DnType::CustomDnType(UNIQUE_IDENTIFIER.into()), unique);
    let request = params.serialize_request(&key_pair(key)?)?;
    Ok(request.pem()?.trim().to_owned())
}

/// Whether `certificate` is valid PEM for the public half of `key`. Its dates and issuer are not checked.
pub fn certifies(certificate: &str, key: &str) -> bool {
    let (Ok((_, pem)), Ok(key)) = (parse_x509_pem(certificate.as_bytes()), key_pair(key)) else {
        return false;
    };
    pem.parse_x509()
        .is_ok_and(|parsed| *parsed.public_key().subject_public_key.data == *key.der_bytes())
}

/// When it starts and ceases to be valid, in seconds since 1970.
pub fn validity(certificate: &str) -> Option<(i64, i64)> {
    let (_, pem) = parse_x509_pem(certificate.as_bytes()).ok()?;
    let parsed = pem.parse_x509().ok()?;
    let validity = parsed.validity();
    Some((
        validity.not_before.timestamp(),
        validity.not_after.timestamp(),
    ))
}

/// Whether `request` asks to certify the public half of `key`.
pub fn is_request_for(request: &str, key: &str) -> bool {
    let (Ok((_, pem)), Ok(key)) = (parse_x509_pem(request.as_bytes()), key_pair(key)) else {
        return false;
    };
    X509CertificationRequest::from_der(&pem.contents).is_ok_and(|(_, parsed)| {
        *parsed
            .certification_request_info
            .subject_pki
            .subject_public_key
            .data
            == *key.der_bytes()
    })
}

/// The host names and addresses that a request or a certificate is for, or else its common name. They are sorted.
pub fn names_in(pem: &str) -> Option<Vec<String>> {
    let (_, pem) = parse_x509_pem(pem.as_bytes()).ok()?;
    if let Ok(certificate) = pem.parse_x509() {
        let extensions = certificate
            .extensions()
            .iter()
            .map(|each| each.parsed_extension());
        return Some(names_of(certificate.subject(), extensions));
    }
    let (_, request) = X509CertificationRequest::from_der(&pem.contents).ok()?;
    let extensions = request.requested_extensions().into_iter().flatten();
    Some(names_of(
        &request.certification_request_info.subject,
        extensions,
    ))
}

fn names_of<'a>(
    subject: &X509Name,
    extensions: impl Iterator<Item = &'a ParsedExtension<'a>>,
) -> Vec<String> {
    let mut names = BTreeSet::new();
    for extension in extensions {
        let ParsedExtension::SubjectAlternativeName(alternatives) = extension else {
            continue;
        };
        for name in &alternatives.general_names {
            names.extend(match *name {
                GeneralName::DNSName(host) => Some(host.to_owned()),
                GeneralName::IPAddress(&[a, b, c, d]) => {
                    Some(IpAddr::from([a, b, c, d]).to_string())
                }
                GeneralName::IPAddress(bytes) => <[u8; 16]>::try_from(bytes)
                    .ok()
                    .map(|bytes| IpAddr::from(bytes).to_string()),
                _ => None,
            });
        }
    }
    if names.is_empty() {
        names.extend(
            subject
                .iter_common_name()
                .filter_map(|name| name.as_str().ok().map(String::from)),
        );
    }
    names.into_iter().collect()
}

/// Whether it is the certificate of an authority.
pub fn is_authority(certificate: &str) -> bool {
    parse_x509_pem(certificate.as_bytes())
        .is_ok_and(|(_, pem)| pem.parse_x509().is_ok_and(|parsed| parsed.is_ca()))
}

/// The name of the authority that signed it, which for an authority may be its own.
pub fn issuer_of(certificate: &str) -> Option<String> {
    let (_, pem) = parse_x509_pem(certificate.as_bytes()).ok()?;
    Some(pem.parse_x509().ok()?.issuer().to_string())
}
