//! This unit's private key and certificate request for an endpoint, which it keeps in a Juju secret.
//!
//! An authority drops a certificate whose request has gone. So a request stays until its names change or
//! its certificate is due, and even then until the next one has been answered.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    engine::Problem,
    interfaces::plain_bag,
    juju::{
        context::Context,
        tools::{self, SecretOwner, ToolError, unless_gone},
    },
    redact,
    render::{InterfaceUse, Scope},
    text, x509,
};

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Request {
    key: String,
    csr: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    previous: String,
    /// The names to certify, joined by commas.
    names: String,
    /// Whether it is a replaced charm's, and so is not stored yet.
    #[serde(skip)]
    is_inherited: bool,
}

impl Request {
    /// Reads the unit's request, if it has one, and makes messages hide its key. Until it has stored one, that may
    /// be the one that a replaced charm made on the relation `id`.
    pub fn load(context: &Context, endpoint: &str, id: &str) -> Result<Option<Self>, ToolError> {
        let request = match tools::secret_labelled(&label(context, endpoint))? {
            Some(content) => serde_json::from_value(json!(content)).ok(),
            None => Self::inherit(context, id)?,
        };
        Ok(request.inspect(|request: &Self| redact::learn(&request.key)))
    }

    /// The request that the Python library has published, with its key. Someone may have signed that by hand.
    fn inherit(context: &Context, id: &str) -> Result<Option<Self>, ToolError> {
        let mut requests = requests_in(id, &context.unit, "certificate_signing_requests")?;
        // Only the leader could read a request that was made for the whole application.
        if let Some(remote) = unless_gone(tools::relation_app(id))? {
            requests.extend(requests_in(id, &remote, "certificates")?);
        }
        if requests.is_empty() {
            return Ok(None);
        }
        for secret in tools::secret_ids()? {
            if !tools::secret_with_uri(&secret)?
                .is_some_and(|each| each.label.contains("private-key"))
            {
                continue;
            }
            let content = tools::secret_get(&secret)?;
            let key = content
                .get("private-key")
                .and_then(Value::as_str)
                .unwrap_or_default();
            if let Some(csr) = requests.iter().find(|csr| x509::is_request_for(csr, key)) {
                return Ok(Some(Self {
                    key: key.into(),
                    csr: csr.trim().into(),
                    is_inherited: true,
                    ..Self::default()
                }));
            }
        }
        Ok(None)
    }

    /// The stored request, or a new one, which it stores, if the names have changed or the certificate is due.
    pub fn renew(context: &Context, used: InterfaceUse, scope: &Scope) -> Result<Self, Problem> {
        let first = used.relations().first().unwrap_or(&Value::Null);
        let arguments = used
            .arguments("args", scope, first)
            .map_err(Problem::in_charm)?;
        let names: Vec<_> = match arguments.get("names") {
            Some(Value::Array(names)) if !names.is_empty() => {
                names.iter().map(text::of_value).collect()
            }
            Some(Value::String(name)) => vec![name.clone()],
            _ => {
                return Err(Problem::blocked(
                    "`names` must give a name, or a list of them",
                ));
            }
        };
        let id = first["id"].as_str().unwrap_or_default();
        let mut request = Self::load(context, used.name, id)?.unwrap_or_default();
        let certified = x509::names_in(&request.csr).unwrap_or_default();
        if request.is_inherited && names.iter().all(|name| certified.contains(name)) {
            request.names = names.join(",");
            request.store(context, used.name)?;
        }
        let is_answered = first["data"]["csr"] == request.csr;
        if request.names == names.join(",") && !(is_answered && is_due(&first["data"]["crt"])) {
            return Ok(request);
        }

        if request.key.is_empty() {
            let key = match arguments.get("key-type").map(text::of_value).as_deref() {
                None | Some("rsa") => x509::new_rsa_key(),
                Some("ecdsa") => x509::new_ecdsa_key(),
                Some(_) => return Err(Problem::blocked("`key-type` must be rsa or ecdsa")),
            };
            request.key = key.map_err(Problem::in_charm)?;
        }
        let next = x509::new_request(&request.key, &names).map_err(Problem::in_charm)?;
        let last = std::mem::replace(&mut request.csr, next);
        if is_answered {
            request.previous = last;
        }
        request.names = names.join(",");
        request.store(context, used.name)?;
        Ok(request)
    }

    fn store(&self, context: &Context, endpoint: &str) -> Result<(), ToolError> {
        let content = plain_bag(json!(self).as_object().unwrap_or(&Default::default()));
        let label = label(context, endpoint);
        match tools::secret_with_label(&label)? {
            Some(stored) => tools::secret_set(&format!("secret:{}", stored.id), &content),
            None => tools::secret_add(SecretOwner::Unit, &label, &content).map(drop),
        }
    }
}

/// The requests that `owner` lists under `key` of its bag.
fn requests_in(id: &str, owner: &str, key: &str) -> Result<Vec<String>, ToolError> {
    let bag = unless_gone(tools::relation_get(id, owner))?.unwrap_or_default();
    let entries = bag
        .get(key)
        .and_then(|text| serde_json::from_str::<Vec<Value>>(text).ok());
    let entries = entries.unwrap_or_default().into_iter();
    Ok(entries
        .map(|entry| text::of_value(&entry["certificate_signing_request"]))
        .collect())
}

/// Whether the certificate has passed two thirds of its life.
fn is_due(certificate: &Value) -> bool {
    let validity = certificate.as_str().and_then(x509::validity);
    validity
        .is_some_and(|(start, end)| Timestamp::now().as_second() >= start + (end - start) * 2 / 3)
}

fn label(context: &Context, endpoint: &str) -> String {
    format!(
        "kubecharm.{endpoint}.request.{}",
        context.unit.replace('/', "-")
    )
}
