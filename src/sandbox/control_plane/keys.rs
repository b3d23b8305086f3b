//! The random credentials of one control plane.

use std::{fs, path::Path, sync::Arc};

use anyhow::{Result, anyhow};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{ServerConfig, crypto::ring, pki_types::PrivatePkcs8KeyDer},
};

use super::endpoint::Authority;

pub(super) struct Keys {
    pub authority: Arc<Authority>,
    pub admin_token: String,
    /// Presents the API server's own certificate, for proxies.
    pub acceptor: TlsAcceptor,
}

impl Keys {
    /// Makes the keys, and writes into `dir` the files that the servers' flags name.
    pub fn generate(dir: &Path) -> Result<Self> {
        let mut ca = CertificateParams::default();
        ca.distinguished_name
            .push(DnType::CommonName, "kubecharm sandbox");
        ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let ca = CertifiedIssuer::self_signed(ca, new_key()?)?;

        let mut serving = CertificateParams::new(["127.0.0.1".into(), "localhost".into()])?;
        serving.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Python's default checks insist on it.
        serving.use_authority_key_identifier_extension = true;
        let serving_key = new_key()?;
        let serving = serving.signed_by(&serving_key, &ca)?;

        let signing_key = new_key()?;
        let mut random = [0; 16];
        getrandom::fill(&mut random).map_err(|error| anyhow!("no random numbers: {error}"))?;
        let admin_token = format!("{:032x}", u128::from_le_bytes(random));

        for (name, content) in [
            ("ca.crt", ca.pem()),
            ("serving.crt", serving.pem()),
            ("serving.key", serving_key.serialize_pem()),
            ("service-accounts.key", signing_key.serialize_pem()),
            ("service-accounts.pub", signing_key.public_key_pem()),
            (
                "tokens.csv",
                format!("{admin_token},admin,admin,system:masters\n"),
            ),
        ] {
            fs::write(dir.join(name), content)?;
        }

        #[allow(
            deprecated,
            reason = "it lacks post-quantum key exchange, which loopback does not need"
        )]
        let provider = ring::default_provider();
        let tls = ServerConfig::builder_with_provider(Arc::new(provider))
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(
                vec![serving.der().clone()],
                PrivatePkcs8KeyDer::from(serving_key.serialize_der()).into(),
            )?;
        Ok(Self {
            authority: Arc::new(Authority {
                pem: ca.pem(),
                der: ca.der().to_vec(),
            }),
            admin_token,
            acceptor: Arc::new(tls).into(),
        })
    }
}

/// P-256, as real clusters use if they do not use RSA. rcgen's own P-384 adds milliseconds to every connection.
fn new_key() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)
}
