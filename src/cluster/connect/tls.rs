//! TLS that takes the certificates which Go's takes, and rustls by default does not.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use kube::{Config, client::ConfigExt, config::AuthInfo};
use secrecy::ExposeSecret;
use tokio_rustls::rustls::{
    self,
    CertificateError::{ExpiredContext, NotValidYetContext},
    ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    crypto::{CryptoProvider, ring},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
    sign::{CertifiedKey, SingleCertAndKey},
};

/// The TLS settings for the config's authorities and client certificate. Fails if either is unusable.
pub fn settings(config: &Config) -> Result<ClientConfig> {
    prefer_fast_key_exchange();
    let mut anonymous = config.clone();
    anonymous.auth_info = AuthInfo::default();
    let mut tls = anonymous
        .rustls_client_config()
        .context("cannot use the certificate authority")?;
    let provider = tls.crypto_provider().clone();
    if let Some(authorities) = config.root_cert.as_ref().filter(|all| !all.is_empty())
        && !config.accept_invalid_certs
        && config.root_cert_file.is_none()
    {
        tls.dangerous()
            .set_certificate_verifier(Arc::new(Authorities::new(authorities, provider.clone())?));
    }
    let identity = identity(&config.auth_info, &provider);
    if let Some(identity) = identity.context("cannot use the client certificate")? {
        tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(identity));
    }
    Ok(tls)
}

/// Wraps `connector` in TLS. `server_name` is the name to expect in the certificate, if not the address's.
pub fn around<C>(
    connector: C,
    tls: ClientConfig,
    server_name: Option<&str>,
) -> Result<HttpsConnector<C>> {
    let mut builder = HttpsConnectorBuilder::new()
        .with_tls_config(tls)
        .https_or_http();
    if let Some(name) = server_name {
        let name = name
            .to_owned()
            .try_into()
            .context("tls-server-name is no host's name")?;
        builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    Ok(builder.enable_http1().wrap_connector(connector))
}

/// The certificate is only passed on, as rustls cannot parse one of version 1, which MicroK8s issues.
fn identity(user: &AuthInfo, provider: &CryptoProvider) -> Result<Option<CertifiedKey>> {
    let certificate = read(
        user.client_certificate_data.as_deref(),
        user.client_certificate.as_deref(),
    )?;
    let key_data = user
        .client_key_data
        .as_ref()
        .map(ExposeSecret::expose_secret);
    let (certificate, key) = match (certificate, read(key_data, user.client_key.as_deref())?) {
        (Some(certificate), Some(key)) => (certificate, key),
        (None, _) => return Ok(None),
        (Some(_), None) => bail!("it has no client-key"),
    };
    let chain: Vec<_> = CertificateDer::pem_slice_iter(&certificate).collect::<Result<_, _>>()?;
    if chain.is_empty() {
        bail!("it is not in PEM");
    }
    let key = PrivateKeyDer::from_pem_slice(&key).context("its key is not in PEM")?;
    Ok(Some(CertifiedKey::new(
        chain,
        provider.key_provider.load_private_key(key)?,
    )))
}

fn read(data: Option<&str>, file: Option<&str>) -> Result<Option<Vec<u8>>> {
    if let Some(data) = data.filter(|data| !data.is_empty()) {
        return Ok(Some(
            BASE64_STANDARD.decode(data.split_whitespace().collect::<String>())?,
        ));
    }
    match file.filter(|file| !file.is_empty()) {
        Some(file) => Ok(Some(
            std::fs::read(file).with_context(|| format!("cannot read {file}"))?,
        )),
        None => Ok(None),
    }
}

/// Also takes a server whose own certificate is listed as an authority.
#[derive(Debug)]
struct Authorities {
    certificates: Vec<Vec<u8>>,
    usual: Arc<WebPkiServerVerifier>,
}

impl Authorities {
    fn new(certificates: &[Vec<u8>], provider: Arc<CryptoProvider>) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates.iter().map(|der| der.as_slice().into()));
        Ok(Self {
            certificates: certificates.to_vec(),
            usual: WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build()?,
        })
    }
}

impl ServerCertVerifier for Authorities {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let verdict = self
            .usual
            .verify_server_cert(own, intermediates, name, ocsp, now);
        // Its dates are checked before anything else, so any other fault means that they hold.
        let is_out_of_date = matches!(
            verdict,
            Err(rustls::Error::InvalidCertificate(
                ExpiredContext { .. } | NotValidYetContext { .. }
            ))
        );
        if verdict.is_ok()
            || is_out_of_date
            || !self.certificates.iter().any(|der| der == own.as_ref())
        {
            return verdict;
        }
        verify_server_name(&ParsedCertificate::try_from(own)?, name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.usual
            .verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.usual
            .verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}

/// rustls offers P-384 first, which costs each connection about 4 ms. With X25519 it is a tenth of that.
#[expect(
    deprecated,
    reason = "it warns that ring has no post-quantum key exchange; kube would choose ring anyway"
)]
fn prefer_fast_key_exchange() {
    let kx_groups = vec![
        ring::kx_group::X25519,
        ring::kx_group::SECP256R1,
        ring::kx_group::SECP384R1,
    ];
    // It only fails if an earlier connection has done the same.
    let _ = CryptoProvider {
        kx_groups,
        ..ring::default_provider()
    }
    .install_default();
}
