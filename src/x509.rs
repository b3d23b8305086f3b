//! Certificate requests, and what an issued certificate says.

use anyhow::Result;
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair, PublicKeyData};
use x509_parser::pem::parse_x509_pem;

/// The longest common name that X.509 allows.
pub const LONGEST_COMMON_NAME: usize = 64;

/// Generates a private key, as PEM.
pub fn new_key() -> Result<String> {
    Ok(KeyPair::generate()?.serialize_pem())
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
    let request = params.serialize_request(&KeyPair::from_pem(key)?)?;
    Ok(request.pem()?.trim().to_owned())
}

/// Whether `certificate` is valid PEM for the public half of `key`. Its dates and issuer are not checked.
pub fn certifies(certificate: &str, key: &str) -> bool {
    let (Ok((_, pem)), Ok(key)) = (
        parse_x509_pem(certificate.as_bytes()),
        KeyPair::from_pem(key),
    ) else {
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
