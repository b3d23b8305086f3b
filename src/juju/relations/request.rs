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
        tools::{self, SecretOwner, ToolError},
    },
    redact,
    render::InterfaceUse,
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
}

impl Request {
    /// Reads the unit's stored request, if it has one, and makes messages hide its key.
    pub fn load(context: &Context, endpoint: &str) -> Result<Option<Self>, ToolError> {
        let Some(content) = tools::secret_labelled(&label(context, endpoint))? else {
            return Ok(None);
        };
        let request: Self = serde_json::from_value(json!(content)).unwrap_or_default();
        redact::learn(&request.key);
        Ok(Some(request))
    }

    /// The stored request, or a new one, which it stores, if the names have changed or the certificate is due.
    pub fn renew(context: &Context, used: InterfaceUse) -> Result<Self, Problem> {
        let first = used.relations().first().unwrap_or(&Value::Null);
        let arguments = used.arguments("args", used.renderer.scope(), first);
        let names: Vec<_> = match arguments.map_err(Problem::in_charm)?.get("names") {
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
        let mut request = Self::load(context, used.name)?.unwrap_or_default();
        let is_answered = first["data"]["csr"] == request.csr;
        if request.names == names.join(",") && !(is_answered && is_due(&first["data"]["crt"])) {
            return Ok(request);
        }

        if request.key.is_empty() {
            request.key = x509::new_key().map_err(Problem::in_charm)?;
        }
        let next = x509::new_request(&request.key, &names).map_err(Problem::in_charm)?;
        let last = std::mem::replace(&mut request.csr, next);
        if is_answered {
            request.previous = last;
        }
        request.names = names.join(",");
        let content = plain_bag(json!(request).as_object().unwrap_or(&Default::default()));
        let label = label(context, used.name);
        match tools::secret_with_label(&label)? {
            Some(stored) => tools::secret_set(&format!("secret:{}", stored.id), &content)?,
            None => drop(tools::secret_add(SecretOwner::Unit, &label, &content)?),
        }
        Ok(request)
    }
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
