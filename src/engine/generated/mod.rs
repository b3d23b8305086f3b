//! Passwords, certificates and tokens that are made once for an application.
//!
//! [`values`] reads them from their vault, makes those that are missing or due, and stores those before it
//! returns any. A write is conditional, so two runs that race end with the same values.
//!
//! A value that was ever in use is made anew only when someone rotates it (`loss`), and one that the charm drops
//! stays. A rotated value keeps its predecessor for clients, until [`finish_rotation`].

mod certificate;
mod loss;
mod password;
mod token;

use jiff::Timestamp;
use password::evaluate;
use serde_json::{Map, Value, json};

use self::{certificate::Issued, token::Granted};
use super::{
    inventory::{
        Inventory,
        vault::{self, Vault},
    },
    model::{Application, Outcome, Problem, Result, retry_races},
    report::ObjectReport,
};
use crate::{
    charm::{Certificate, Expression, Generated, Password, Spec, Token},
    redact,
    render::{Inputs, Renderer},
    text,
};

/// What a run may do about a value that is missing or due.
#[derive(Clone, Copy, PartialEq)]
pub enum GenerateMode<'a> {
    Make,
    /// Some inputs may not be readable: make what is missing, unless it has an `initial` value.
    MakeUnseeded,
    /// Make only this one, anew.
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
    /// What each rotated value was, while whatever serves it may not have the new one.
    previous: Map<String, Value>,
}

/// The endings of a vault's keys. A password has none.
const CERTIFICATE: &str = ".certificate";
const TOKEN: &str = ".token";
const PREVIOUS: &str = ".previous";

impl Values {
    /// Gives the values to templates.
    pub fn add_to(&self, inputs: &mut Inputs) {
        inputs.generated = Some(self.by_name.clone());
        inputs.rotation = (!self.previous.is_empty()).then(|| self.version.clone());
    }

    /// The values that clients are still to have, if a rotation is under way.
    pub fn for_clients(&self) -> Option<Map<String, Value>> {
        let mut values = self.by_name.clone();
        let known = self.previous.iter().filter(|(_, value)| !value.is_null());
        values.extend(known.map(|(name, value)| (name.clone(), value.clone())));
        (!self.previous.is_empty()).then_some(values)
    }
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
    let mut maker = Maker {
        app,
        renderer,
        mode,
        vault: Vault::load(app, vault::GENERATED).await?,
    };
    let mut by_name = Map::new();
    let mut previous = Map::new();
    for (name, generated) in &renderer.charm.spec.generated {
        // Others may be lost too, and are then rotated in their turn.
        if matches!(mode, GenerateMode::Rotate(rotated) if rotated != name) {
            continue;
        }
        let value = maker.value(name, generated).await;
        let value = value.map_err(|problem| problem.about(format!("generated.{name}")))?;
        by_name.insert(name.clone(), value);
        if let Some(value) = maker.vault.json::<Value>(&format!("{name}{PREVIOUS}"))? {
            value.as_str().into_iter().for_each(redact::learn);
            redact::learn_by_name(&value);
            previous.insert(name.clone(), value);
        }
    }
    if !matches!(mode, GenerateMode::Read | GenerateMode::Pretend) {
        maker.vault.save().await?;
    }
    Ok(Values {
        by_name,
        version: maker.vault.version(),
        previous,
    })
}

/// Forgets what rotated values were, as whatever serves them now has the values of this `version`.
pub async fn finish_rotation(app: &Application, version: &str) -> Result<()> {
    let mut vault = Vault::load(app, vault::GENERATED).await?;
    if vault.version() != version {
        return Err(Problem::pending("a generated value has changed meanwhile"));
    }
    for key in vault.keys().iter().filter(|key| key.ends_with(PREVIOUS)) {
        vault.remove(key);
    }
    vault.save().await
}

/// The vault with its problem, if a value in use is lost or has expired.
pub async fn examine(app: &Application, inventory: &Inventory) -> Result<Option<ObjectReport>> {
    if inventory.generated.is_empty() {
        return Ok(None);
    }
    let vault = Vault::load(app, vault::GENERATED).await?;
    let now = Timestamp::now().as_second();
    for (name, _) in inventory
        .generated
        .iter()
        .filter(|(_, is_in_use)| **is_in_use)
    {
        let certificate: Option<Issued> = vault.json(&format!("{name}{CERTIFICATE}"))?;
        let token: Option<Granted> = vault.json(&format!("{name}{TOKEN}"))?;
        let expires = match (certificate, token, vault.text(name)?) {
            (_, _, Some(_)) => continue,
            (Some(certificate), ..) => Some(certificate.expires()),
            (_, Some(token), _) => token.expires,
            _ => {
                let problem = loss::lost(&vault, name).about(format!("generated.{name}"));
                return Ok(Some(
                    ObjectReport::new(&vault.id, Outcome::Missing).with_problem(problem),
                ));
            }
        };
        if expires.is_some_and(|expires| expires <= now) {
            let problem = Problem::blocked(format!(
                "generated.{name} has expired; the next reconcile renews it"
            ));
            return Ok(Some(
                ObjectReport::new(&vault.id, Outcome::Unchanged).with_problem(problem),
            ));
        }
    }
    Ok(None)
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
        let value = match generated {
            Generated::Password(wish) => self.password(name, wish).await?,
            Generated::Certificate(wish) => self.certificate(name, wish).await?,
            Generated::Token(wish) => self.token(name, wish).await?,
        };
        value.ok_or_else(|| Problem::pending("it has yet to be made"))
    }

    async fn password(&mut self, name: &str, wish: &Password) -> Result<Option<Value>> {
        let mut password = self.stored(name, self.vault.text(name))?;
        if self.is_rotated(name) {
            self.keep_previous(name, password.take().into());
            password = Some(password::make(self.app, self.renderer, wish.length, None).await?);
        } else if password.is_none() && self.mode != GenerateMode::Read {
            loss::check_never_made(self.app, &self.vault, name).await?;
            if wish.initial.is_some() && self.mode == GenerateMode::MakeUnseeded {
                return Err(Problem::pending("its initial value cannot be read yet"));
            }
            password = Some(
                password::make(self.app, self.renderer, wish.length, wish.initial.as_ref()).await?,
            );
        }
        if let Some(password) = &password {
            self.vault.set_text(name, password);
            redact::learn(password);
        }
        Ok(password.map(Value::from))
    }

    async fn certificate(&mut self, name: &str, wish: &Certificate) -> Result<Option<Value>> {
        let key = format!("{name}{CERTIFICATE}");
        let mut issued: Option<Issued> = self.stored(name, self.vault.json(&key))?;
        let is_rotated = self.is_rotated(name);
        if is_rotated {
            self.keep_previous(name, issued.as_ref().map(Issued::to_value).into());
        } else if issued.is_none() && self.mode != GenerateMode::Read {
            loss::check_never_made(self.app, &self.vault, name).await?;
        }
        if self.may_renew(issued.is_some()) {
            let service = self.texts(&wish.service)?;
            let names = self.texts(&wish.names)?;
            let names = certificate::names(&service, &self.app.owner.namespace, names)?;
            let now = Timestamp::now().as_second();
            let renewed = certificate::renew(issued, names, wish.lifetime, is_rotated, now);
            let renewed = renewed.map_err(Problem::in_charm)?;
            self.vault.set_json(&key, &renewed);
            issued = Some(renewed);
        }
        Ok(issued.as_ref().map(Issued::to_value))
    }

    /// A lost token is simply requested again, as the old one stays valid beside it.
    async fn token(&mut self, name: &str, wish: &Token) -> Result<Option<Value>> {
        let key = format!("{name}{TOKEN}");
        let mut granted: Option<Granted> = self.stored(name, self.vault.json(&key))?;
        if self.mode == GenerateMode::Pretend && granted.is_none() {
            return Ok(Some(format!("generated-{name}").into()));
        }
        if self.is_rotated(name) {
            self.keep_previous(name, granted.take().map(|granted| granted.token).into());
        }
        if self.may_renew(granted.is_some()) && self.mode != GenerateMode::Pretend {
            let audiences = self.texts([&wish.audience])?;
            let renewed = token::renew(self.app, granted, audiences, wish.lifetime).await?;
            self.vault.set_json(&key, &renewed);
            granted = Some(renewed);
        }
        Ok(granted.map(|granted| {
            redact::learn(&granted.token);
            granted.token.into()
        }))
    }

    fn is_rotated(&self, name: &str) -> bool {
        self.mode == GenerateMode::Rotate(name)
    }

    /// Names that lack an input would replace a good value.
    fn may_renew(&self, is_stored: bool) -> bool {
        self.mode != GenerateMode::Read && !(is_stored && self.mode == GenerateMode::MakeUnseeded)
    }

    /// What was `read` of the value. A damaged one counts as absent only when it is rotated.
    fn stored<T>(&self, name: &str, read: Result<Option<T>>) -> Result<Option<T>> {
        match read {
            Err(_) if self.is_rotated(name) => Ok(None),
            Err(damage) => Err(Problem::blocked(format!(
                "{damage}, or run the action `rotate name={name}`"
            ))),
            read => read,
        }
    }

    /// Stores what clients have. If a rotation is under way already, they still have what came before that.
    fn keep_previous(&mut self, name: &str, value: Value) {
        let key = format!("{name}{PREVIOUS}");
        if !matches!(self.vault.text(&key), Ok(Some(_))) {
            self.vault.set_json(&key, &value);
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
