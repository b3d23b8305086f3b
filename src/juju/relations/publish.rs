//! Our side's data.

use std::io;

use anyhow::{Context, Result};
use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Map, Value, json, ser::Formatter};

use super::{
    Relations, grafana, prometheus,
    read::{DATA, JUJUS_KEYS, VERSIONS},
    unless_vanished,
};
use crate::{
    charm::{Endpoint, Expression},
    engine::Problem,
    juju::{
        context::Unit,
        snapshot::juju_failed,
        tools::{self, Bag},
    },
    render::Renderer,
    yaml,
};

/// What one bag should hold.
#[derive(Default)]
struct Draft {
    bag: Bag,
    /// Whether a value could not be worked out yet, so that what is published must stay.
    is_partial: bool,
}

struct Publisher<'a> {
    renderer: &'a Renderer<'a>,
    unit: &'a Unit,
    /// Whether the charm lacks something, so that an expression may fail without being wrong.
    is_waiting: bool,
}

impl Relations {
    /// Brings our bags up to date, writing only what changed.
    pub fn publish(
        &self,
        renderer: &Renderer,
        unit: &Unit,
        is_leader: bool,
        is_waiting: bool,
    ) -> Result<(), Problem> {
        let publisher = Publisher {
            renderer,
            unit,
            is_waiting,
        };
        let outcomes = self.ids.iter().map(|(name, ids)| {
            let endpoint = &renderer.charm.spec.relations[name];
            let in_charm = |error: anyhow::Error| {
                Problem::from(error.context(format!("charm.yaml: relations.{name}")))
            };
            let of_app = if is_leader {
                publisher.application(endpoint).map_err(in_charm)?
            } else {
                None
            };
            let mut of_unit = publisher
                .templated(endpoint, &endpoint.publish_unit)
                .map_err(in_charm)?;
            if endpoint.scrape.is_some() {
                of_unit
                    .get_or_insert_default()
                    .bag
                    .extend(prometheus::unit_data(name, unit).map_err(juju_failed)?);
            }
            for (owner, draft) in [(&unit.app, of_app), (&unit.name, of_unit)] {
                for (id, draft) in ids.iter().filter_map(|id| Some(id).zip(draft.as_ref())) {
                    unless_vanished(write(id, owner, draft)).map_err(juju_failed)?;
                }
            }
            Ok(())
        });
        // One endpoint's failure does not keep the others from their data.
        outcomes.collect::<Vec<_>>().into_iter().collect()
    }
}

fn write(id: &str, owner: &str, draft: &Draft) -> Result<()> {
    let current = tools::relation_get(id, owner)?;
    let stale = current
        .keys()
        .filter(|key| !draft.is_partial && !JUJUS_KEYS.contains(&key.as_str()));
    let mut changes: Bag = stale.map(|key| (key.clone(), String::new())).collect();
    changes.extend(draft.bag.clone());
    changes.retain(|key, value| current.get(key).map_or("", String::as_str) != value);
    if changes.is_empty() {
        Ok(())
    } else {
        tools::relation_set(id, owner, &changes)
    }
}

impl Publisher<'_> {
    fn application(&self, endpoint: &Endpoint) -> Result<Option<Draft>> {
        let mut fixed = Bag::new();
        if let Some(scrape) = &endpoint.scrape {
            match prometheus::application_data(scrape, self.renderer, self.unit) {
                Err(_) if self.is_waiting => return Ok(None),
                data => fixed.extend(data?),
            }
        }
        if let Some(folder) = &endpoint.dashboards {
            fixed.insert(
                "dashboards".into(),
                grafana::dashboards(self.renderer.charm, folder, self.unit)?,
            );
        }
        fixed.extend(
            endpoint
                .links
                .as_ref()
                .map(|links| ("dashboard_links".to_owned(), python_json(links))),
        );
        fixed.extend(
            endpoint
                .serialized
                .as_ref()
                .map(|versions| (VERSIONS.to_owned(), yaml::to_string(&json!(versions)))),
        );
        let mut draft = self.templated(endpoint, &endpoint.publish)?;
        if !fixed.is_empty() {
            draft.get_or_insert_default().bag.extend(fixed);
        }
        Ok(draft)
    }

    fn templated(
        &self,
        endpoint: &Endpoint,
        expressions: &IndexMap<String, Expression>,
    ) -> Result<Option<Draft>> {
        if expressions.is_empty() {
            return Ok(None);
        }
        let (mut values, mut is_partial) = (Map::new(), false);
        for (key, expression) in expressions {
            match self
                .renderer
                .value(expression)
                .with_context(|| format!("`{key}`"))
            {
                Ok(Value::Null) => {}
                Ok(value) => drop(values.insert(key.clone(), value)),
                Err(_) if self.is_waiting => is_partial = true,
                Err(error) => return Err(error),
            }
        }
        let text = |value: Value| {
            value
                .as_str()
                .map_or_else(|| python_json(&value), str::to_owned)
        };
        let bag = match endpoint.serialized {
            // The other side checks the whole against a schema, so a part is worse than nothing.
            Some(_) if is_partial => Bag::new(),
            Some(_) => Bag::from([(DATA.to_owned(), yaml::to_string(&values.into()))]),
            None => values
                .into_iter()
                .map(|(key, value)| (key, text(value)))
                .collect(),
        };
        Ok(Some(Draft { bag, is_partial }))
    }
}

/// JSON spaced as Python's, so that after a refresh from a Python charm equal data is no change.
pub fn python_json(value: &impl Serialize) -> String {
    struct Spaced;
    impl Formatter for Spaced {
        fn begin_array_value<W: ?Sized + io::Write>(
            &mut self,
            out: &mut W,
            first: bool,
        ) -> io::Result<()> {
            out.write_all(if first { b"" } else { b", " })
        }

        fn begin_object_key<W: ?Sized + io::Write>(
            &mut self,
            out: &mut W,
            first: bool,
        ) -> io::Result<()> {
            self.begin_array_value(out, first)
        }

        fn begin_object_value<W: ?Sized + io::Write>(&mut self, out: &mut W) -> io::Result<()> {
            out.write_all(b": ")
        }
    }
    let mut bytes = Vec::new();
    // Neither plain data nor writing to memory can fail.
    let _ = value.serialize(&mut serde_json::Serializer::with_formatter(
        &mut bytes, Spaced,
    ));
    String::from_utf8_lossy(&bytes).into_owned()
}
