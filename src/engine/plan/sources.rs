//! The rendered text of each step, as far as the lookups allow.

use std::sync::Arc;

use serde_json::{Map, Value};

use crate::engine::{Cause, Engine, Problem, digest::digest, problem::Result};
use crate::{
    charm::Step,
    cluster::{Class, Pick},
    render::{Rendered, RenderedFile, Renderer, Scope, Search},
};

/// A rendered file and the step that it belongs to.
pub struct Source<'a> {
    pub step: &'a Step,
    pub position: usize,
    pub file: Arc<RenderedFile>,
    /// Of everything but the policy on which its objects' bodies and traits depend.
    pub digest: String,
}

pub struct Sources<'a> {
    engine: &'a Engine,
    pub renderer: &'a Renderer<'a>,
    pub files: Vec<Source<'a>>,
    /// The scope before each step that was reached, and after the last that was rendered.
    scopes: Vec<Scope>,
    /// The first step that cannot be rendered yet, and why.
    pub gap: Option<(usize, Problem)>,
    /// Whether a lookup that finds nothing gives its stand-in, as in a preview of a first install.
    uses_stand_ins: bool,
    /// The names as far as rendering last got, even if it failed.
    pub reached: Scope,
}

impl<'a> Sources<'a> {
    /// With nothing rendered yet.
    pub fn new(engine: &'a Engine, renderer: &'a Renderer<'a>) -> Self {
        let reached = renderer.scope().clone();
        Self {
            engine,
            renderer,
            files: Vec::new(),
            scopes: vec![reached.clone()],
            gap: None,
            uses_stand_ins: false,
            reached,
        }
    }

    /// Renders all that can be rendered. Without lookups, this needs nothing from the cluster.
    pub async fn render(
        engine: &'a Engine,
        renderer: &'a Renderer<'a>,
        uses_stand_ins: bool,
    ) -> Result<Self> {
        let mut sources = Self {
            uses_stand_ins,
            ..Self::new(engine, renderer)
        };
        sources.render_from(0).await?;
        Ok(sources)
    }

    /// Reads the lookups of step `first` and of those after it again, and renders them again.
    pub async fn render_from(&mut self, first: usize) -> Result<()> {
        self.files.retain(|source| source.position < first);
        self.scopes.truncate(first + 1);
        self.gap = None;
        let mut scope = self.scope().clone();
        // The lookups that found nothing, but might once the steps before them have run.
        let mut premature = Vec::new();
        for (position, step) in self.renderer.steps.iter().enumerate().skip(first) {
            let rendered = match self.look_up(&scope, step).await {
                Ok(found) => {
                    let empty = step
                        .lookups
                        .iter()
                        .filter(|(name, lookup)| found[*name] == lookup.nothing());
                    premature.extend(empty.filter(|_| position > first).map(|(name, _)| name));
                    self.renderer
                        .step(&mut scope, step, found)
                        .map_err(|failure| {
                            let may_pass = !premature.is_empty()
                                && self.renderer.rests_on(&failure, position, &premature);
                            (Problem::from(failure.error), may_pass)
                        })
                }
                Err(problem) => Err((
                    problem.clone(),
                    !premature.is_empty() && problem.cause == Cause::Blocked,
                )),
            };
            self.reached = scope.clone();
            let why = match rendered {
                Ok(Rendered::Files(files)) => {
                    self.files.extend(
                        files
                            .into_iter()
                            .map(|file| Source {
                                digest: self.digest(step, position, &file),
                                step,
                                position,
                                file,
                            })
                            .collect::<Vec<_>>(),
                    );
                    self.scopes.push(scope.clone());
                    continue;
                }
                Ok(Rendered::Waiting(why)) => Problem::pending(why),
                Err((problem, true)) => problem,
                Err((problem, false)) => return Err(problem),
            };
            self.gap = Some((position, why));
            break;
        }
        self.reached.is_complete = self.gap.is_none();
        Ok(())
    }

    /// The names after the last step that was rendered.
    fn scope(&self) -> &Scope {
        self.scopes.last().unwrap_or(self.renderer.scope())
    }

    /// Why the step cannot be rendered yet, if it cannot.
    pub fn gap_at(&self, position: usize) -> Option<&Problem> {
        self.gap
            .as_ref()
            .filter(|(at, _)| *at <= position)
            .map(|(_, why)| why)
    }

    fn digest(&self, step: &Step, position: usize, file: &RenderedFile) -> String {
        let Step {
            name,
            keep,
            create_only,
            ..
        } = step;
        let salt = format!(
            "{} {} {position} {keep} {create_only} {name}",
            env!("CARGO_PKG_VERSION"),
            self.engine.under_juju
        );
        digest(
            [
                &salt,
                &self.renderer.overrides.fingerprint,
                &file.name,
                &file.text,
            ]
            .map(String::as_bytes),
        )
    }

    async fn look_up(&self, scope: &Scope, step: &Step) -> Result<Map<String, Value>> {
        let mut found = Map::new();
        for (name, lookup) in &step.lookups {
            let about = |problem: Problem| {
                problem.about(format_args!("lookup `{name}` of step `{}`", step.name))
            };
            if !self
                .renderer
                .holds_in(scope, lookup.when.as_ref())
                .map_err(|error| about(error.into()))?
            {
                found.insert(name.clone(), lookup.nothing());
                continue;
            }
            if let Some(result) = self
                .renderer
                .pinned(scope, name, lookup)
                .map_err(|error| about(error.into()))?
            {
                found.insert(name.clone(), result);
                continue;
            }
            let search = self
                .renderer
                .search(scope, lookup)
                .map_err(|error| about(error.into()))?;
            let result = self.engine.search(&search).await.map_err(about)?;
            let stands_in = self.uses_stand_ins && result == lookup.nothing();
            found.insert(
                name.clone(),
                if stands_in {
                    self.renderer.stand_in(name, lookup)
                } else {
                    result
                },
            );
        }
        Ok(found)
    }
}

impl Engine {
    /// One object or null, or a list in the order of names. A kind that is not served has no objects.
    async fn search(
        &self,
        Search {
            lookup,
            namespace,
            name,
            selector,
        }: &Search<'_>,
    ) -> Result<Value> {
        let (group, version) = lookup
            .api_version
            .split_once('/')
            .unwrap_or(("", &lookup.api_version));
        let discovery = self.cluster.discovery().await?;
        let Some(resource) = discovery.exact(group, version, &lookup.kind) else {
            // "Not there" could prune something, so it must not rest on a server that did not answer.
            let is_unknown = discovery.stale_groups().contains(group);
            return if is_unknown {
                Err(Problem::pending(format!(
                    "the API group {group} does not answer"
                )))
            } else {
                Ok(lookup.nothing())
            };
        };
        let found = match name.as_deref() {
            Some("" | "." | "..") => Ok(Vec::new()),
            name => {
                self.cluster
                    .find(
                        resource,
                        namespace.as_deref(),
                        name.map_or(
                            Pick::Narrowed {
                                labels: selector,
                                fields: &lookup.fields,
                            },
                            Pick::Named,
                        ),
                    )
                    .await
            }
        };
        let mut objects = match found {
            Err(error)
                if error.class == Class::NotServed
                    && self.is_undefined(&resource.plural, group).await? =>
            {
                Vec::new()
            }
            found => found?,
        };
        objects.sort_by(|a, b| {
            (&a.metadata.namespace, &a.metadata.name)
                .cmp(&(&b.metadata.namespace, &b.metadata.name))
        });
        let mut objects = objects.iter().map(|live| {
            let mut object = live.to_json();
            // The items of a list come without these.
            (object["apiVersion"], object["kind"]) = (
                lookup.api_version.as_str().into(),
                lookup.kind.as_str().into(),
            );
            object
        });
        Ok(if name.is_some() {
            objects.next().unwrap_or_default()
        } else {
            objects.collect()
        })
    }
}
