//! The rendered text of each step, as far as the lookups allow.

use std::sync::Arc;

use super::lookups::Lookups;
use crate::{
    charm::Step,
    engine::{
        chart::{self, ChartRelease},
        model::{Application, Cause, Host, Problem, Result, digest},
    },
    render::{
        RenderedFile, Renderer, Scope,
        steps::{Rendered, StepRenderer},
    },
};

/// A rendered file and the step that it belongs to.
pub struct Source<'a> {
    pub step: &'a Step,
    pub position: usize,
    pub file: Arc<RenderedFile>,
    /// A digest of everything but the policy on which its objects' bodies and records depend.
    pub digest: String,
}

impl<'a> Source<'a> {
    /// Digests a file of the step at `position`, together with the step, the overrides and this build.
    pub fn new(
        renderer: &Renderer<'a>,
        host: &Host,
        position: usize,
        file: Arc<RenderedFile>,
    ) -> Self {
        let step = &renderer.steps[position];
        let salt = format!(
            "{} {} {position} {} {} {}",
            env!("KUBECHARM_BUILD"),
            host.is_juju(),
            step.keep,
            step.create_only,
            step.name
        );
        let parts = [
            &salt,
            &renderer.overrides.fingerprint,
            &file.name,
            &file.text,
        ];
        Self {
            step,
            position,
            digest: digest(parts.map(String::as_bytes)),
            file,
        }
    }
}

/// A step that cannot be rendered yet.
pub struct Unrendered {
    pub position: usize,
    pub why: Problem,
}

pub struct Sources<'a> {
    app: &'a Application,
    pub renderer: &'a Renderer<'a>,
    pub files: Vec<Source<'a>>,
    /// The scope before each step that was reached, and after the last that was rendered.
    scopes: Vec<Scope>,
    pub first_unrendered: Option<Unrendered>,
    /// Whether a lookup that finds nothing gives its stand-in, as in a preview of a first install.
    pub uses_stand_ins: bool,
    /// The names as far as rendering last got, even if it failed.
    pub reached: Scope,
    /// That of the chart, once its step is rendered and if that is on.
    pub release: Option<ChartRelease>,
}

impl<'a> Sources<'a> {
    /// Starts with nothing rendered; [`Self::render_from`] does that.
    pub fn new(app: &'a Application, renderer: &'a Renderer<'a>) -> Self {
        Self {
            app,
            renderer,
            files: Vec::new(),
            scopes: vec![renderer.scope().clone()],
            first_unrendered: None,
            uses_stand_ins: false,
            reached: renderer.scope().clone(),
            release: None,
        }
    }

    /// Whether every step is rendered.
    pub fn is_complete(&self) -> bool {
        self.first_unrendered.is_none()
    }

    /// Why the step cannot be rendered yet, if it cannot.
    pub fn why_unrendered(&self, position: usize) -> Option<&Problem> {
        match &self.first_unrendered {
            Some(first) if first.position <= position => Some(&first.why),
            _ => None,
        }
    }

    /// Reads the lookups of step `first` and of those after it, and renders all that can be rendered.
    /// Without lookups, this needs nothing from the cluster.
    pub async fn render_from(&mut self, first: usize) -> Result<()> {
        self.files.retain(|source| source.position < first);
        self.scopes.truncate(first + 1);
        if self
            .renderer
            .steps
            .iter()
            .skip(first)
            .any(|step| step.chart.is_some())
        {
            self.release = None;
        }
        self.first_unrendered = None;
        self.reached = self.scopes.last().unwrap_or(self.renderer.scope()).clone();
        // The lookups that found nothing, but might once the steps before them have run.
        let mut premature = Vec::new();
        for position in first..self.renderer.steps.len() {
            if let Some(why) = self
                .render_step(position, position > first, &mut premature)
                .await?
            {
                self.first_unrendered = Some(Unrendered { position, why });
                break;
            }
            self.scopes.push(self.reached.clone());
        }
        self.reached.is_complete = self.is_complete();
        Ok(())
    }

    /// Returns why the step has to wait, if it does. A failure that an earlier step may yet cure is
    /// such a reason too.
    async fn render_step(
        &mut self,
        position: usize,
        is_ahead_of_turn: bool,
        premature: &mut Vec<&'a String>,
    ) -> Result<Option<Problem>> {
        let renderer = self.renderer;
        let step = &renderer.steps[position];
        let lookups = Lookups {
            cluster: &self.app.cluster,
            renderer,
            uses_stand_ins: self.uses_stand_ins,
        };
        let found = match lookups.of_step(&self.reached, step).await {
            Ok(found) => found,
            Err(problem) if problem.cause == Cause::Blocked && !premature.is_empty() => {
                return Ok(Some(problem));
            }
            Err(problem) => return Err(problem),
        };
        for (name, lookup) in &step.lookups {
            if is_ahead_of_turn && found[name] == lookup.nothing() {
                premature.push(name);
            }
        }
        let step_renderer = StepRenderer {
            renderer,
            step,
            scope: &mut self.reached,
        };
        match step_renderer.render(found) {
            Ok(Rendered::Files(files)) => {
                for file in files {
                    self.files
                        .push(Source::new(renderer, &self.app.host, position, file));
                }
                self.render_chart(position, is_ahead_of_turn).await
            }
            Ok(Rendered::Waiting(why)) => Ok(Some(Problem::pending(why))),
            Err(failure)
                if !premature.is_empty() && failure.rests_on(premature, renderer, position) =>
            {
                Ok(Some(Problem::in_charm(failure.error)))
            }
            Err(failure) => Err(Problem::in_charm(failure.error)),
        }
    }

    /// Adds the files of the step's chart, if it has one. Returns why the step has to wait, if it does.
    async fn render_chart(
        &mut self,
        position: usize,
        is_ahead_of_turn: bool,
    ) -> Result<Option<Problem>> {
        let (app, renderer) = (self.app, self.renderer);
        let step = &renderer.steps[position];
        let Some((chart, values)) = step.chart.as_ref().zip(self.reached.chart.take()) else {
            return Ok(None);
        };
        let request = chart::Request {
            app,
            renderer,
            chart,
            values,
        };
        let release = match Box::pin(chart::release_for(&request)).await {
            Ok(release) => release,
            // Before a first install, its `lookup` may need what an earlier step has yet to create.
            Err(problem)
                if is_ahead_of_turn
                    && problem.cause == Cause::Blocked
                    && !ChartRelease::load(app).await?.record.is_installed() =>
            {
                return Ok(Some(problem));
            }
            Err(problem) => return Err(problem),
        };
        for file in release.record.rendered_files().map(Arc::new) {
            StepRenderer {
                renderer,
                step,
                scope: &mut self.reached,
            }
            .add(file.clone());
            self.files
                .push(Source::new(renderer, &app.host, position, file));
        }
        self.release = Some(release);
        Ok(None)
    }
}
