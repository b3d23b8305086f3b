//! The ports that a charm wants on Juju's Service.

use std::{collections::BTreeMap, fmt};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::Renderer;
use crate::{charm, text};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Port {
    pub number: u16,
    /// `tcp` or `udp`.
    pub protocol: &'static str,
}

/// How the Service is to have one port.
#[derive(Clone, PartialEq)]
pub struct Route {
    /// The pod's port that it leads to.
    pub target: u16,
    pub name: Option<String>,
}

pub type Ports = BTreeMap<Port, Route>;

impl Route {
    /// Whether Juju can put it on the Service. It knows no name, and no target but the port itself.
    pub fn is_plain(&self, port: Port) -> bool {
        self.target == port.number && self.name.is_none()
    }
}

impl Port {
    /// Parses `8080` or `53/udp`. `None` for port 0, or a protocol other than TCP and UDP.
    pub fn parse(text: &str) -> Option<Self> {
        let (number, protocol) = text.trim().split_once('/').unwrap_or((text.trim(), "tcp"));
        Some(Self {
            number: number.parse().ok().filter(|number| *number > 0)?,
            protocol: ["tcp", "udp"]
                .into_iter()
                .find(|known| known.eq_ignore_ascii_case(protocol))?,
        })
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.number, self.protocol)
    }
}

/// Evaluates the charm's `ports`. Fails if a value is no port, or if one port has two targets.
pub fn wanted(renderer: &Renderer) -> Result<Ports> {
    let mut ports = Ports::new();
    for (position, declared) in renderer.charm.spec.ports.iter().enumerate() {
        add(renderer, declared, &mut ports)
            .with_context(|| format!("charm.yaml: ports[{position}]"))?;
    }
    Ok(ports)
}

fn add(renderer: &Renderer, declared: &charm::Port, ports: &mut Ports) -> Result<()> {
    let evaluate =
        |expression| listed_in(&renderer.optional_value_in(renderer.scope(), expression)?);
    let (outer, target, name) = match declared {
        charm::Port::Same(port) => (evaluate(port)?, None, None),
        charm::Port::Mapped { port, target, name } => {
            let target = target.as_ref().map(evaluate).transpose()?;
            (
                evaluate(port)?,
                target.unwrap_or_default().pop(),
                name.clone(),
            )
        }
    };
    for port in outer {
        if let Some(name) = &name {
            check_name(name)?;
            let mut others = ports.iter().filter(|(other, _)| **other != port);
            ensure!(
                others.all(|(_, route)| route.name.as_ref() != Some(name)),
                "two ports are named `{name}`"
            );
        }
        let route = Route {
            target: target.unwrap_or(port).number,
            name: name.clone(),
        };
        let earlier = ports.insert(port, route.clone());
        ensure!(
            earlier.is_none_or(|earlier| earlier == route),
            "{port} has two targets or two names"
        );
    }
    Ok(())
}

fn check_name(name: &str) -> Result<()> {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    ensure!(
        (1..=63).contains(&name.len())
            && name.chars().all(is_allowed)
            && name.trim_matches('-') == name,
        "the name `{name}` must be plain text of lower-case letters, digits and inner hyphens"
    );
    ensure!(
        !name.starts_with("juju-"),
        "Juju drops a port named `{name}`, as it takes it for its own"
    );
    Ok(())
}

fn listed_in(value: &Value) -> Result<Vec<Port>> {
    match value {
        Value::Null => Ok(Vec::new()),
        Value::String(text) if text.is_empty() => Ok(Vec::new()),
        Value::Array(items) => Ok(items
            .iter()
            .map(listed_in)
            .collect::<Result<Vec<_>>>()?
            .concat()),
        value => match Port::parse(&text::of_value(value)) {
            Some(port) => Ok(vec![port]),
            None => bail!("{value} is not a port from 1 to 65535, such as 8080 or \"53/udp\""),
        },
    }
}
