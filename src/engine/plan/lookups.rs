//! Reading the live objects that a step asks for.

use serde_json::{Map, Value};

use crate::{
    charm::{Lookup, Step},
    cluster::{Class, Cluster, Live, Pick, Resource, group_of, kinds},
    engine::{
        model::{Problem, Result},
        observe::definitions,
    },
    json,
    render::{Renderer, Scope, Search},
    text,
};

pub struct Lookups<'a> {
    pub cluster: &'a Cluster,
    pub renderer: &'a Renderer<'a>,
    /// Whether one that finds nothing gives its stand-in, as in a preview of a first install.
    pub uses_stand_ins: bool,
}

impl Lookups<'_> {
    /// What each of the step's lookups finds, by name.
    pub async fn of_step(&self, scope: &Scope, step: &Step) -> Result<Map<String, Value>> {
        let mut found = Map::new();
        for (name, lookup) in &step.lookups {
            let result = self.one(scope, name, lookup).await.map_err(|mut problem| {
                problem.lookup = Some(name.clone());
                problem.about(format_args!("lookup `{name}` of step `{}`", step.name))
            })?;
            found.insert(name.clone(), result);
        }
        Ok(found)
    }

    async fn one(&self, scope: &Scope, name: &str, lookup: &Lookup) -> Result<Value> {
        let renderer = self.renderer;
        if !renderer
            .holds_in(scope, lookup.when.as_ref())
            .map_err(Problem::in_charm)?
        {
            return Ok(lookup.nothing());
        }
        if let Some(pinned) = renderer
            .pinned(scope, name, lookup)
            .map_err(Problem::in_charm)?
        {
            return Ok(pinned);
        }
        let search = Search::new(renderer, scope, lookup).map_err(Problem::in_charm)?;
        let result = self.search(&search).await?;
        if self.uses_stand_ins && result == lookup.nothing() {
            return Ok(renderer.stand_in(name, lookup));
        }
        Ok(result)
    }

    /// One object or null, or a list in the order of names. A kind that is not served has no objects.
    async fn search(&self, search: &Search<'_>) -> Result<Value> {
        let lookup = search.lookup;
        let discovery = self.cluster.discovery().await?;
        let Some(resource) = discovery.resolve(&lookup.api_version, &lookup.kind) else {
            // "Not there" could prune something, so it must not rest on a server that did not answer.
            let group = group_of(&lookup.api_version);
            if discovery.stale_groups().contains(group) {
                return Err(Problem::pending(format!(
                    "the API group {group} does not answer"
                )));
            }
            if let Some(served) = discovery.preferred(group, &lookup.kind) {
                return Err(Problem::blocked(format!(
                    "the cluster serves {} only in another version, such as {}",
                    lookup.kind, served.version
                )));
            }
            // Kubernetes has kinds that a cluster may lack, but none so close to another's name.
            let known = discovery
                .group(group)
                .map(|resource| resource.kind.as_str());
            let hint = text::did_you_mean(&lookup.kind, known);
            if kinds::is_built_in(group) && !hint.is_empty() {
                return Err(Problem::blocked(format!(
                    "there is no kind {}{hint}",
                    lookup.kind
                )));
            }
            return Ok(lookup.nothing());
        };
        let mut found = self.find(resource, search).await?;
        found.sort_by_key(|live| (live.metadata.namespace.clone(), live.metadata.name.clone()));
        let mut objects = Vec::new();
        for live in found {
            let mut object = live.to_json();
            // The items of a list come without these.
            object["apiVersion"] = lookup.api_version.as_str().into();
            object["kind"] = lookup.kind.as_str().into();
            json::cut(&mut object, json::SHOWN_LEVELS);
            objects.push(object);
        }
        if search.name.is_some() {
            // Taking the first would let anyone who has a namespace supply the result.
            if let [one, other, ..] = objects.as_slice() {
                let [one, other] = [one, other].map(|each| &each["metadata"]["namespace"]);
                return Err(Problem::blocked(format!(
                    "the namespaces {one} and {other} both have one of that name; name a namespace"
                )));
            }
            return Ok(objects.into_iter().next().unwrap_or_default());
        }
        Ok(objects.into())
    }

    async fn find(&self, resource: &Resource, search: &Search<'_>) -> Result<Vec<Live>> {
        if search.is_aimless() {
            return Ok(Vec::new());
        }
        let fields = &search.lookup.fields;
        let pick = match (&search.name, &search.about) {
            (Some(name), _) => Pick::Named(name),
            (None, Some(name)) => Pick::About { name, fields },
            (None, None) => Pick::Narrowed {
                labels: search.selector.as_deref().unwrap_or_default(),
                fields,
            },
        };
        let found = self
            .cluster
            .find(resource, search.namespace.as_deref(), pick)
            .await;
        if found
            .as_ref()
            .is_err_and(|error| error.class == Class::NotServed)
            && definitions::is_undefined(self.cluster, &resource.plural, &resource.group).await?
        {
            return Ok(Vec::new());
        }
        Ok(found?)
    }
}
