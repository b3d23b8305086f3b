//! A scripted provider of `tls-certificates`, which signs each request and drops what is no longer asked for.

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result};
use rcgen::{
    BasicConstraints, CertificateParams, IsCa, Issuer, KeyPair, PKCS_ECDSA_P256_SHA256,
    PKCS_RSA_SHA256, PublicKeyData, SignatureAlgorithm,
};
use serde_json::{Value, json};
use x509_parser::{
    certification_request::X509CertificationRequest, pem::parse_x509_pem, prelude::FromDer,
    public_key::PublicKey,
};

use super::record::Bag;
use crate::x509;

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

    /// Issues a certificate for the request's key and names.
    fn sign(&self, request: &str) -> Result<String> {
        let (_, pem) = parse_x509_pem(request.as_bytes())
            .ok()
            .context("a request is not PEM")?;
        let (_, parsed) = X509CertificationRequest::from_der(&pem.contents)?;
        let info = parsed.certification_request_info;
        let mut params = CertificateParams::new(x509::names_in(request).unwrap_or_default())?;
        params.not_before = SystemTime::now().into();
        params.not_after = (SystemTime::now() + self.lifetime).into();
        let algorithm = match info.subject_pki.parsed()? {
            PublicKey::RSA(_) => &PKCS_RSA_SHA256,
            _ => &PKCS_ECDSA_P256_SHA256,
        };
        let key = RequestedKey(&info.subject_pki.subject_public_key.data, algorithm);
        Ok(params.signed_by(&key, &self.issuer)?.pem())
    }
}

struct RequestedKey<'a>(&'a [u8], &'static SignatureAlgorithm);

impl PublicKeyData for RequestedKey<'_> {
    fn der_bytes(&self) -> &[u8] {
        self.0
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        self.1
    }
}
