//! The short way in which scenarios name an object.

use std::{fmt, str::FromStr};

use anyhow::{Error, Result, bail};
use serde::Deserialize;

/// `Kind/name` or `Kind/namespace/name`. `Kind.group` tells apart kinds of one name.
#[derive(Clone, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[serde(try_from = "String")]
pub struct ObjectRef {
    pub kind: String,
    pub group: Option<String>,
    /// `None` for the model's namespace, and for cluster-scoped objects.
    pub namespace: Option<String>,
    pub name: String,
}

impl ObjectRef {
    /// Whether this reference from a scenario matches `other`. If it gives no group, any group matches.
    pub(super) fn names(&self, other: &Self) -> bool {
        (&self.kind, &self.namespace, &self.name) == (&other.kind, &other.namespace, &other.name)
            && (self.group.is_none() || self.group == other.group)
    }
}

impl FromStr for ObjectRef {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parts: Vec<_> = text.split('/').collect();
        let (kind, namespace, name) = match parts[..] {
            _ if parts.contains(&"") => bail!("`{text}` has an empty part"),
            [kind, name] => (kind, None, name),
            [kind, namespace, name] => (kind, Some(namespace.into()), name),
            _ => bail!("`{text}` is neither Kind/name nor Kind/namespace/name"),
        };
        let (kind, group) = kind
            .split_once('.')
            .map_or((kind, None), |(k, g)| (k, Some(g.into())));
        Ok(Self {
            kind: kind.into(),
            group,
            namespace,
            name: name.into(),
        })
    }
}

impl TryFrom<String> for ObjectRef {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{}/{namespace}/{}", self.kind, self.name),
            None => write!(f, "{}/{}", self.kind, self.name),
        }
    }
}
