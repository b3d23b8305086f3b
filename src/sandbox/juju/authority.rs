//! A scripted provider of `tls-certificates`, which signs each request and drops what is no longer asked for.

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result};
use rcgen::{
    BasicConstraints, CertificateParams, IsCa, Issuer, KeyPair, PKCS_ECDSA_P256_SHA256,
    PublicKeyData, SignatureAlgorithm,
};
use serde_json::{Value, json};
use x509_parser::{
    certification_request::X509CertificationRequest, pem::parse_x509_pem, prelude::FromDer,
};

use super::record::Bag;

pub(in crate::sandbox) struct Authority {
    issuer: Issuer<'static, KeyPair>,
    pem: String,
    lifetime: Duration,
    /// The certificates issued so far, by the PEM text of their request.
    issued: BTreeMap<String, String>,
}

impl Authority {
    /// Makes a self-signed CA whose certificates are each valid for `lifetime`.
    pub fn new(lifetime: Duration) -> Result<Self> {
        let key = KeyPair::generate()?;
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Ok(Self {
            pem: params.self_signed(&key)?.pem(),
            issuer: Issuer::new(params, key),
            lifetime,
            issued: BTreeMap::new(),
        })
    }

    /// The application's bag that answers the requests in `bags`.
    pub fn answer<'a>(&mut self, bags: impl Iterator<Item = &'a Bag>) -> Result<Bag> {
        let mut entries = Vec::new();
        for text in bags.filter_map(|bag| bag.get("certificate_signing_requests")) {
            for entry in serde_json::from_str::<Vec<Value>>(text)? {
                let request = entry["certificate_signing_request"]
                    .as_str()
                    .unwrap_or_default();
                if !self.issued.contains_key(request) {
                    self.issued.insert(request.to_owned(), self.sign(request)?);
                }
                let certificate = &self.issued[request];
                entries.push(json!({
                    "certificate_signing_request": request,
                    "certificate": certificate,
                    "ca": self.pem,
                    "chain": [certificate, self.pem],
                }));
            }
        }
        let text = if entries.is_empty() {
            String::new()
        } else {
            json!(entries).to_string()
        };
        Ok(Bag::from([("certificates".into(), text)]))
    }

    /// Issues a certificate for the request's key and common name.
    fn sign(&self, request: &str) -> Result<String> {
        let (_, pem) = parse_x509_pem(request.as_bytes())
            .ok()
            .context("a request is not PEM")?;
        let (_, parsed) = X509CertificationRequest::from_der(&pem.contents)?;
        let info = parsed.certification_request_info;
        let names = info
            .subject
            .iter_common_name()
            .filter_map(|name| name.as_str().ok());
        let mut params = CertificateParams::new(names.map(str::to_owned).collect::<Vec<_>>())?;
        params.not_before = SystemTime::now().into();
        params.not_after = (SystemTime::now() + self.lifetime).into();
        let key = EcdsaKey(&info.subject_pki.subject_public_key.data);
        Ok(params.signed_by(&key, &self.issuer)?.pem())
    }
}

struct EcdsaKey<'a>(&'a [u8]);

impl PublicKeyData for EcdsaKey<'_> {
    fn der_bytes(&self) -> &[u8] {
        self.0
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        &PKCS_ECDSA_P256_SHA256
    }
}
