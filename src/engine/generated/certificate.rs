//! A certificate, and the authorities behind it.
//!
//! Whatever trusts `ca` must accept whatever serves `crt`, although either may lag behind. So a new
//! authority joins `ca` long before it signs, and an old one stays there until it has expired.

use std::time::{Duration, UNIX_EPOCH};

use anyhow::Context;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    engine::model::{Problem, Result},
    redact,
};

/// How many lifetimes of a certificate an authority lasts, and how many of them it shares with the next.
const AUTHORITY_LIFETIMES: i64 = 10;
const OVERLAP_LIFETIMES: i64 = 3;
/// In seconds. Another machine's clock may be behind ours.
const BACKDATING: i64 = 3600;

/// A certificate as it is stored.
#[derive(Deserialize, Serialize)]
pub struct Issued {
    /// The oldest first.
    authorities: Vec<Pair>,
    leaf: Pair,
    names: Vec<String>,
}

/// A certificate and its key, as PEM. Times are in seconds since 1970.
#[derive(Clone, Deserialize, Serialize)]
struct Pair {
    crt: String,
    key: String,
    made: i64,
    expires: i64,
}

impl Issued {
    /// When the certificate ends, in seconds since 1970.
    pub fn expires(&self) -> i64 {
        self.leaf.expires
    }

    /// The `ca`, `crt` and `key` that templates see. From here on, the key is hidden in messages.
    pub fn to_value(&self) -> Value {
        redact::learn(&self.leaf.key);
        let ca: String = self.authorities.iter().map(|each| &*each.crt).collect();
        json!({"ca": ca, "crt": self.leaf.crt, "key": self.leaf.key})
    }
}

/// Every name by which the `services` are reached, and then the `others`.
pub fn names(services: &[String], namespace: &str, others: Vec<String>) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for service in services {
        let full = format!("{service}.{namespace}.svc");
        names.extend([full.clone(), format!("{full}.cluster.local")]);
        names.extend([format!("{service}.{namespace}"), service.clone()]);
    }
    names.extend(others);
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.*:".contains(c);
    if let Some(name) = names.iter().find(|name| !name.chars().all(is_allowed)) {
        return Err(Problem::blocked(format!(
            "{name:?} is neither a host name nor an address"
        )));
    }
    if names.is_empty() {
        return Err(Problem::blocked("a certificate needs at least one name"));
    }
    Ok(names)
}

/// `known` with whatever is due made anew. With `is_forced`, the certificate itself is due.
pub fn renew(
    known: Option<Issued>,
    names: Vec<String>,
    lifetime: Duration,
    is_forced: bool,
    now: i64,
) -> anyhow::Result<Issued> {
    let lifetime = i64::try_from(lifetime.as_secs())?;
    let (mut authorities, leaf) = match known {
        Some(known) => (
            known.authorities,
            (known.names == names).then_some(known.leaf),
        ),
        None => (Vec::new(), None),
    };
    authorities.retain(|authority| authority.expires > now);
    for authority in &mut authorities {
        // The lifetime has been raised. Under the same key and name, whoever trusts it goes on doing so.
        let expires = authority.made + AUTHORITY_LIFETIMES * lifetime;
        if authority.expires < expires {
            *authority = self_signed(&key_of(authority)?, authority.made, expires)?;
        }
    }
    let newest = authorities.last();
    if newest.is_none_or(|newest| newest.expires - now < OVERLAP_LIFETIMES * lifetime) {
        let expires = now + AUTHORITY_LIFETIMES * lifetime;
        authorities.push(self_signed(&KeyPair::generate()?, now, expires)?);
    }
    let is_current = |leaf: &Pair| {
        let span = (leaf.expires - leaf.made).min(lifetime);
        now < leaf.made + span * 2 / 3 && !is_forced
    };
    let leaf = match leaf.filter(is_current) {
        Some(leaf) => leaf,
        None => {
            let is_trusted = |authority: &&Pair| now - authority.made >= lifetime / 3;
            let signer = authorities
                .iter()
                .rfind(is_trusted)
                .unwrap_or(&authorities[0]);
            new_leaf(signer, &names, now, signer.expires.min(now + lifetime))?
        }
    };
    Ok(Issued {
        authorities,
        leaf,
        names,
    })
}

fn key_of(authority: &Pair) -> anyhow::Result<KeyPair> {
    KeyPair::from_pem(&authority.key).context("the authority's key is damaged")
}

fn self_signed(key: &KeyPair, made: i64, expires: i64) -> anyhow::Result<Pair> {
    Ok(Pair {
        crt: authority_params(made, expires).self_signed(key)?.pem(),
        key: key.serialize_pem(),
        made,
        expires,
    })
}

/// An authority's parameters. A stored one signs by these, so its name and usages must stay as they are.
fn authority_params(made: i64, expires: i64) -> CertificateParams {
    let mut params = CertificateParams::default();
    describe(
        &mut params,
        &format!("kubecharm authority {made}"),
        made,
        expires,
    );
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    params
}

fn new_leaf(signer: &Pair, names: &[String], made: i64, expires: i64) -> anyhow::Result<Pair> {
    let mut params = CertificateParams::new(names)?;
    let longest_common_name = names[0].floor_char_boundary(crate::x509::LONGEST_COMMON_NAME);
    describe(&mut params, &names[0][..longest_common_name], made, expires);
    params.is_ca = IsCa::ExplicitNoCa;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![
        ExtendedKeyUsagePurpose::ServerAuth,
        ExtendedKeyUsagePurpose::ClientAuth,
    ];
    params.use_authority_key_identifier_extension = true;
    let issuer = Issuer::new(
        authority_params(signer.made, signer.expires),
        key_of(signer)?,
    );
    let key = KeyPair::generate()?;
    Ok(Pair {
        crt: params.signed_by(&key, &issuer)?.pem(),
        key: key.serialize_pem(),
        made,
        expires,
    })
}

fn describe(params: &mut CertificateParams, name: &str, made: i64, expires: i64) {
    let at = |seconds: i64| UNIX_EPOCH + Duration::from_secs(seconds.unsigned_abs());
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params.not_before = at(made - BACKDATING).into();
    params.not_after = at(expires).into();
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use tokio_rustls::rustls::{
        RootCertStore,
        client::{WebPkiServerVerifier, danger::ServerCertVerifier},
        crypto::ring,
        pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
    };

    use super::*;

    const DAY: i64 = 24 * 3600;

    fn trusts(truster: &Value, server: &Value, now: i64) -> bool {
        let pem = |value: &Value| value.as_str().unwrap().as_bytes().to_vec();
        let mut roots = RootCertStore::empty();
        for authority in CertificateDer::pem_slice_iter(&pem(&truster["ca"])) {
            roots.add(authority.unwrap()).unwrap();
        }
        #[allow(deprecated, reason = "no key is exchanged here")]
        let provider = Arc::new(ring::default_provider());
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider);
        let leaf = CertificateDer::from_pem_slice(&pem(&server["crt"])).unwrap();
        let name = ServerName::try_from("web.shop.svc").unwrap();
        let now = UnixTime::since_unix_epoch(Duration::from_secs(now.unsigned_abs()));
        let verifier = verifier.build().unwrap();
        verifier
            .verify_server_cert(&leaf, &[], &name, &[], now)
            .is_ok()
    }

    #[test]
    fn either_side_may_lag_by_one_run_through_every_renewal() {
        let mut rng = fastrand::Rng::with_seed(5);
        let names = names(&["web".into()], "shop", Vec::new()).unwrap();
        let lifetime = Duration::from_secs(90 * DAY.unsigned_abs());
        let mut now = 1_800_000_000;
        let mut issued = renew(None, names.clone(), lifetime, false, now).unwrap();
        let first = issued.to_value();
        while now < 1_800_000_000 + 2000 * DAY {
            let before = issued.to_value();
            now += rng.i64(1..25 * DAY);
            issued = renew(
                Some(issued),
                names.clone(),
                lifetime,
                rng.u8(..10) == 0,
                now,
            )
            .unwrap();
            let after = issued.to_value();
            assert!(trusts(&after, &after, now));
            assert!(trusts(&before, &after, now) && trusts(&after, &before, now));
            assert!(issued.authorities.len() <= 2);
        }
        assert!(!trusts(&first, &issued.to_value(), now));
    }

    #[test]
    fn a_raised_lifetime_holds_from_the_next_renewal_and_old_clients_trust_it() {
        let names = names(&["web".into()], "shop", Vec::new()).unwrap();
        let now = 1_800_000_000;
        let first = renew(None, names.clone(), Duration::from_secs(3), false, now).unwrap();
        let before = first.to_value();
        let year = Duration::from_secs(365 * DAY.unsigned_abs());
        let second = renew(Some(first), names, year, false, now + 2).unwrap();
        assert_eq!(second.expires(), now + 2 + 365 * DAY);
        let after = second.to_value();
        assert!(trusts(&before, &after, now + 2) && trusts(&after, &after, now + 364 * DAY));
    }

    #[test]
    fn new_names_get_a_new_certificate_from_the_same_authority() {
        let lifetime = Duration::from_secs(3600);
        let of =
            |known, name: &str| renew(known, vec![name.into()], lifetime, false, 1_800_000_000);
        let first = of(None, "a").unwrap();
        let before = first.to_value();
        let same = of(Some(first), "a").unwrap();
        assert_eq!(same.to_value(), before);
        let after = of(Some(same), "10.0.0.1").unwrap().to_value();
        assert!(after["ca"] == before["ca"] && after["crt"] != before["crt"]);
    }
}
