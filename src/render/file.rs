//! One template's output, and the way back from it to the template's lines.

use std::{collections::HashSet, io, sync::OnceLock};

use anyhow::{Result, anyhow, bail};
use minijinja::{Environment, ErrorKind, OutputSpanKind, Value};

use super::{
    jinja::{
        environment::describe,
        printing::{self, Printed},
    },
    manifest::{Manifest, manifests_with},
    watchdog,
};
use crate::{
    charm::Templates,
    text::MAX_BYTES,
    yaml::{self, Duplicates},
};

/// The name of a file is its path from `templates/`, so this starts those of the chart.
const BESIDE_TEMPLATES: &str = "../";

/// Whether Helm rendered the file of this name.
pub fn is_of_the_chart(name: &str) -> bool {
    name.starts_with(BESIDE_TEMPLATES)
}

/// The path in the charm of the file of this name.
pub fn path_of(name: &str) -> String {
    match name.strip_prefix(BESIDE_TEMPLATES) {
        Some(path) => path.to_owned(),
        None => format!("templates/{name}"),
    }
}

/// A template's output, not yet parsed.
pub struct RenderedFile {
    pub name: String,
    pub text: String,
    pub(super) printed: Printed,
    /// What it was rendered with.
    context: Value,
    /// This and `origins` are worked out when first needed, as only findings and errors need them.
    line_starts: OnceLock<Vec<usize>>,
    origins: OnceLock<Vec<Origin>>,
}

/// Where the output from `start` on comes from.
struct Origin {
    start: usize,
    template: String,
    line: usize,
    /// Whether it is the template's own text, and so has the template's lines.
    is_literal: bool,
}

impl RenderedFile {
    /// Renders the template `name`. Fails if its text needs more `room` than is left of the 64 MiB.
    pub(super) fn new(
        environment: &Environment,
        templates: &Templates,
        context: Value,
        room: usize,
        name: &str,
    ) -> Result<Self> {
        let _watched = watchdog::watch(format!("templates/{name}"));
        let (text, printed) =
            printing::recording(|| match plain_text(environment, templates, name) {
                Some(text) if text.len() <= room => Ok(text),
                _ => run_template(environment, context.clone(), name, room),
            });
        let mut text = text?;
        // Jinja drops the final newline, which a closing block scalar needs back.
        text.push('\n');
        Ok(Self {
            name: name.to_owned(),
            text,
            printed,
            context,
            line_starts: OnceLock::new(),
            origins: OnceLock::new(),
        })
    }

    /// What Helm rendered from the template at `path` in the charm.
    pub fn of_chart(path: &str, text: &str) -> Self {
        Self {
            name: format!("{BESIDE_TEMPLATES}{path}"),
            text: text.to_owned(),
            printed: Printed::default(),
            context: Value::UNDEFINED,
            line_starts: OnceLock::new(),
            origins: OnceLock::new(),
        }
    }

    /// The objects as the text has them, before any override.
    pub fn manifests(&self) -> Result<Vec<Manifest>, yaml::Error> {
        let duplicates = if is_of_the_chart(&self.name) {
            Duplicates::LastWins
        } else {
            Duplicates::Refused
        };
        manifests_with(&self.text, duplicates)
    }

    /// Renders the template again, with marks in place of its quoted texts and of the `unquoted`. It also returns
    /// what the marks stand for. `None` if the template goes on to use such a text, and fails on its mark.
    pub(super) fn marked(
        &self,
        environment: &Environment,
        unquoted: HashSet<String>,
    ) -> Option<(String, printing::Marks)> {
        let _watched = watchdog::watch(format!("templates/{}", self.name));
        let render = || run_template(environment, self.context.clone(), &self.name, 2 * MAX_BYTES);
        let (text, marks) = printing::marking(unquoted, render);
        Some((text.ok()? + "\n", marks))
    }

    /// The text from the start of a line on.
    pub fn text_from(&self, line: usize) -> &str {
        &self.text[self.offset_of(line)..]
    }

    /// The template and line that produced a line of output.
    pub(super) fn source_of(&self, environment: &Environment, line: usize) -> Option<String> {
        let offset = self.offset_of(line);
        let origins = self
            .origins
            .get_or_init(|| self.trace(environment).unwrap_or_default());
        let origin = origins[..origins.partition_point(|origin| origin.start <= offset)].last()?;
        let mut source_line = origin.line;
        if origin.is_literal {
            source_line += self.line_at(offset) - self.line_at(origin.start);
        }
        Some(format!("templates/{}:{source_line}", origin.template))
    }

    /// Renders the template again, to record which line of source gave each part of the output.
    fn trace(&self, environment: &Environment) -> Option<Vec<Origin>> {
        let template = environment.get_template(&self.name).ok()?;
        let (_, spans) = template.render_with_spans(self.context.clone()).ok()?;
        let origins = spans.iter().map(|span| Origin {
            start: span.output_range().start,
            template: span.name().to_owned(),
            line: span.line(),
            is_literal: span.kind() == OutputSpanKind::Raw,
        });
        Some(origins.collect())
    }

    fn offset_of(&self, line: usize) -> usize {
        let start = self.line_starts().get(line.saturating_sub(1));
        start.copied().unwrap_or(self.text.len())
    }

    fn line_at(&self, offset: usize) -> usize {
        self.line_starts().partition_point(|start| *start <= offset)
    }

    fn line_starts(&self) -> &[usize] {
        self.line_starts.get_or_init(|| {
            let later = self.text.match_indices('\n').map(|(at, _)| at + 1);
            [0].into_iter().chain(later).collect()
        })
    }
}

/// What a file without any Jinja gives. Large CRDs are such files, and this spares scanning and copying them.
fn plain_text(environment: &Environment, templates: &Templates, name: &str) -> Option<String> {
    if environment
        .templates()
        .any(|(compiled, _)| compiled == name)
    {
        return None;
    }
    let Ok(Some(mut text)) = templates.read(name) else {
        return None;
    };
    let mut after_braces = text.split('{').skip(1);
    if after_braces.any(|rest| rest.is_empty() || rest.starts_with(['%', '#'])) {
        return None;
    }
    if text.ends_with('\n') {
        text.pop();
    }
    Some(text)
}

fn run_template(
    environment: &Environment,
    context: Value,
    name: &str,
    room: usize,
) -> Result<String> {
    let template = match environment.get_template(name) {
        Ok(template) => template,
        Err(error) if error.line().is_some() => bail!(describe(&error)),
        Err(error) => return Err(anyhow!(describe(&error)).context(format!("templates/{name}"))),
    };
    let bytes = Vec::with_capacity(template.source().len() + 1);
    let mut output = BoundedOutput { bytes, room };
    if let Err(error) = template.render_captured_to(context, &mut output) {
        if error.kind() == ErrorKind::WriteFailure {
            bail!("templates/{name}: the rendered text passes the limit of 64 MiB");
        }
        bail!(describe(&error));
    }
    Ok(String::from_utf8(output.bytes)?)
}

struct BoundedOutput {
    bytes: Vec<u8>,
    room: usize,
}

impl io::Write for BoundedOutput {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.room = self
            .room
            .checked_sub(bytes.len())
            .ok_or(io::ErrorKind::FileTooLarge)?;
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
