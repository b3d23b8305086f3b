//! Passwords, certificates and tokens that are made once for an application.
//!
//! [`values`] reads them from their Secret (`vault`), makes those that are missing or due, and stores
//! those before it returns any. A write is conditional, so two runs that race end with the same values.
//! A value is made anew only if a consistent read says that it is absent, and one that the charm drops stays.

mod certificate;
mod password;
mod token;
pub mod vault;

use jiff::Timestamp;
use password::evaluate;
use serde_json::{Map, Value, json};

use self::{certificate::Issued, token::Granted, vault::Vault};
use super::model::{Application, Problem, Result, retry_races};
use crate::{
    charm::{Expression, Generated, Spec},
    redact,
    render::Renderer,
    text,
};

/// What a run may do about a value that is missing or due.
#[derive(Clone, Copy, PartialEq)]
pub enum GenerateMode<'a> {
    Make,
    /// Some inputs may not be readable: make what is missing, unless it has an `initial` value.
    MakeUnseeded,
    /// Make them, and this one anew.
    Rotate(&'a str),
    /// Make them without storing any.
    Pretend,
    /// Take what is stored, and wait for what is not.
    Read,
}

pub struct Values {
    /// The value of `generated` in templates.
    pub by_name: Map<String, Value>,
    /// Changes whenever one of them does.
    pub version: String,
}

/// Reads the generated values, and makes and stores those that `mode` allows.
/// `renderer` evaluates the names and initial values, and so has no `generated` itself.
pub async fn values(
    app: &Application,
    renderer: &Renderer<'_>,
    mode: GenerateMode<'_>,
) -> Result<Values> {
    retry_races(async || attempt(app, renderer, mode).await).await
}

async fn attempt(
    app: &Application,
    renderer: &Renderer<'_>,
    mode: GenerateMode<'_>,
) -> Result<Values> {
    let spec = &renderer.charm.spec;
    let mut maker = Maker {
        app,
        renderer,
        mode,
        vault: Vault::load(app).await?,
    };
    let mut by_name = Map::new();
    for (name, generated) in &spec.generated {
        let value = maker.value(name, generated).await;
        let value = value.map_err(|problem| problem.about(format!("generated.{name}")))?;
        by_name.insert(name.clone(), value);
    }
    if !matches!(mode, GenerateMode::Read | GenerateMode::Pretend) {
        maker.vault.save(spec.has_storage()).await?;
    }
    Ok(Values {
        by_name,
        version: maker.vault.version(),
    })
}

/// What commands without a cluster take for the values.
pub fn placeholders(spec: &Spec) -> Option<Map<String, Value>> {
    let mut values = Map::new();
    for (name, generated) in &spec.generated {
        let pem =
            |label: &str| format!("-----BEGIN {label}-----\nZ2VuZXJhdGVk\n-----END {label}-----\n");
        let value = match generated {
            Generated::Certificate(_) => {
                json!({"ca": pem("CERTIFICATE"), "crt": pem("CERTIFICATE"), "key": pem("PRIVATE KEY")})
            }
            _ => json!(format!("generated-{name}")),
        };
        values.insert(name.clone(), value);
    }
    (!values.is_empty()).then_some(values)
}

struct Maker<'a> {
    app: &'a Application,
    renderer: &'a Renderer<'a>,
    mode: GenerateMode<'a>,
    vault: Vault,
}

impl Maker<'_> {
    async fn value(&mut self, name: &str, generated: &Generated) -> Result<Value> {
        let is_rotated = self.mode == GenerateMode::Rotate(name);
        let may_make = self.mode != GenerateMode::Read;
        // Names that lack an input would replace a good value.
        let may_renew =
            |is_stored: bool| may_make && !(is_stored && self.mode == GenerateMode::MakeUnseeded);
        let absent = || Problem::pending("it has yet to be made");
        match generated {
            Generated::Password(wish) => {
                let mut password = self.vault.text(name)?.filter(|_| !is_rotated);
                if password.is_none() && may_make {
                    let initial = wish.initial.as_ref().filter(|_| !is_rotated);
                    if initial.is_some() && self.mode == GenerateMode::MakeUnseeded {
                        return Err(Problem::pending("its initial value cannot be read yet"));
                    }
                    let made =
                        password::make(self.app, self.renderer, wish.length, initial).await?;
                    self.vault.set_text(name, &made);
                    password = Some(made);
                }
                let password = password.ok_or_else(absent)?;
                redact::learn(&password);
                Ok(password.into())
            }
            Generated::Certificate(wish) => {
                let key = format!("{name}.certificate");
                let mut issued: Option<Issued> = self.vault.json(&key)?;
                if may_renew(issued.is_some()) {
                    let service = self.texts(&wish.service)?;
                    let names = self.texts(&wish.names)?;
                    let names = certificate::names(&service, &self.app.owner.namespace, names)?;
                    let now = Timestamp::now().as_second();
                    let renewed = certificate::renew(issued, names, wish.lifetime, is_rotated, now);
                    let renewed = renewed.map_err(Problem::in_charm)?;
                    self.vault.set_json(&key, &renewed);
                    issued = Some(renewed);
                }
                Ok(issued.ok_or_else(absent)?.to_value())
            }
            Generated::Token(wish) => {
                let key = format!("{name}.token");
                let mut granted: Option<Granted> = self.vault.json(&key)?;
                if self.mode == GenerateMode::Pretend && granted.is_none() {
                    return Ok(format!("generated-{name}").into());
                }
                if may_renew(granted.is_some()) && self.mode != GenerateMode::Pretend {
                    let audiences = self.texts([&wish.audience])?;
                    let known = granted.filter(|_| !is_rotated);
                    let renewed = token::renew(self.app, known, audiences, wish.lifetime).await?;
                    self.vault.set_json(&key, &renewed);
                    granted = Some(renewed);
                }
                let token = granted.ok_or_else(absent)?.token;
                redact::learn(&token);
                Ok(token.into())
            }
        }
    }

    /// Evaluates the expressions into one list. Each gives a text, a list of them, or nothing.
    fn texts<'e>(
        &self,
        expressions: impl IntoIterator<Item = &'e Expression>,
    ) -> Result<Vec<String>> {
        let mut texts = Vec::new();
        for expression in expressions {
            match evaluate(self.renderer, expression)? {
                Value::Null => {}
                Value::Array(items) => texts.extend(items.iter().map(text::of_value)),
                value => texts.push(text::of_value(&value)),
            }
        }
        texts.retain(|text| !text.is_empty());
        Ok(texts)
    }
}
