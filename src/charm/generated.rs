//! The entries of `generated` in `charm.yaml`.

use std::time::Duration;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Expression;

/// A value that is made once for the application, and kept in the cluster.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Generated {
    /// Random letters and digits.
    Password(Password),
    /// A map with `ca`, `crt` and `key`, as PEM.
    Certificate(Certificate),
    /// A token of the application's service account.
    Token(Token),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Password {
    #[serde(default = "password_length")]
    pub length: usize,
    /// Where to take the first value from, if there is one, in place of a random one.
    pub initial: Option<Initial>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "an expression, or a map with `secret` and `key`"
)]
pub enum Initial {
    /// An expression, such as `juju.published.db.password`.
    Value(Expression),
    /// A key of a Kubernetes Secret in the application's namespace. `secret` is an expression for its name.
    Secret { secret: Expression, key: String },
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Certificate {
    /// An expression for the name of a Service in the application's namespace.
    pub service: Option<Expression>,
    /// Expressions, each for a host name or an address, or for a list of them.
    #[serde(default)]
    pub names: Vec<Expression>,
    /// How long it is valid, such as `90d`. It is renewed after two thirds of that.
    #[serde(default = "certificate_lifetime", with = "humantime_serde")]
    #[schemars(with = "String")]
    pub lifetime: Duration,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Token {
    /// An expression for whom the token is meant for.
    pub audience: Expression,
    /// How long it is valid, such as `24h`. It is renewed after half of that.
    #[serde(default = "token_lifetime", with = "humantime_serde")]
    #[schemars(with = "String")]
    pub lifetime: Duration,
}

const DAY: u64 = 24 * 3600;

fn password_length() -> usize {
    32
}

fn certificate_lifetime() -> Duration {
    Duration::from_secs(365 * DAY)
}

fn token_lifetime() -> Duration {
    Duration::from_secs(DAY)
}

impl Generated {
    /// The entry's expressions, each with its key within the entry, such as `token.audience`.
    pub fn expressions(&self) -> Vec<(&'static str, &Expression)> {
        match self {
            Self::Password(Password { initial, .. }) => match initial {
                Some(Initial::Value(value) | Initial::Secret { secret: value, .. }) => {
                    vec![("password.initial", value)]
                }
                None => Vec::new(),
            },
            Self::Certificate(Certificate { service, names, .. }) => {
                let service = service.iter().map(|name| ("certificate.service", name));
                let names = names.iter().map(|name| ("certificate.names", name));
                service.chain(names).collect()
            }
            Self::Token(token) => vec![("token.audience", &token.audience)],
        }
    }

    /// Fails if `name` is unfit for a Secret's key, a setting is out of range, or a certificate names nothing.
    pub(super) fn check(&self, name: &str) -> Result<()> {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
        ensure!(
            !name.is_empty() && name.len() <= 200 && name.chars().all(is_allowed),
            "its name must be letters, digits, `-` and `_`"
        );
        match self {
            Self::Password(password) => ensure!(
                (8..=1024).contains(&password.length),
                "`length` must be from 8 to 1024"
            ),
            Self::Certificate(certificate) => {
                ensure!(
                    certificate.service.is_some() || !certificate.names.is_empty(),
                    "a certificate needs a `service` or `names`"
                );
                ensure!(
                    (3..=20 * 366 * DAY).contains(&certificate.lifetime.as_secs()),
                    "`lifetime` must be from 3 seconds to 20 years"
                );
            }
            Self::Token(token) => ensure!(
                (600..=366 * DAY).contains(&token.lifetime.as_secs()),
                "`lifetime` must be from 10 minutes to a year"
            ),
        }
        Ok(())
    }
}
