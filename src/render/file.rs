//! One template's output, and the way back from it to the template's lines.

use std::io;

use anyhow::{Result, anyhow, bail};
use minijinja::{Environment, ErrorKind, OutputSpanKind, Value};

use super::{Scope, jinja::environment::describe};
use crate::{
    charm::Templates,
    text::{self, MAX_BYTES},
};

/// A template's output, not yet parsed.
pub struct RenderedFile {
    pub name: String,
    pub text: String,
    /// What it was rendered with.
    context: Value,
}

impl RenderedFile {
    pub(super) fn new(
        environment: &Environment,
        templates: &Templates,
        scope: &Scope,
        name: &str,
    ) -> Result<Self> {
        let room = MAX_BYTES.saturating_sub(scope.rendered_bytes());
        let mut text = match plain_text(environment, templates, name) {
            Some(text) if text.len() <= room => text,
            _ => run_template(environment, scope, name, room)?,
        };
        // Jinja drops the final newline, which a closing block scalar needs back.
        text.push('\n');
        Ok(Self {
            name: name.to_owned(),
            text,
            context: scope.context.clone(),
        })
    }

    /// The template and line that produced a line of output. It renders again, so it is for errors.
    pub(super) fn source_of(&self, environment: &Environment, line: usize) -> Option<String> {
        let lines_before = self.text.split_inclusive('\n').take(line.saturating_sub(1));
        let offset: usize = lines_before.map(str::len).sum();
        let template = environment.get_template(&self.name).ok()?;
        let (_, spans) = template.render_with_spans(self.context.clone()).ok()?;
        let span = spans
            .iter()
            .rfind(|span| span.output_range().start <= offset)?;
        let mut source_line = span.line();
        if span.kind() == OutputSpanKind::Raw {
            source_line += text::count_lines(
                self.text
                    .as_bytes()
                    .get(span.output_range().start..offset)?,
            );
        }
        Some(format!("templates/{}:{source_line}", span.name()))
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
    scope: &Scope,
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
    if let Err(error) = template.render_captured_to(scope.context.clone(), &mut output) {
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
