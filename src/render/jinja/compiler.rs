//! Compiles each expression once. A controller evaluates the same few in every pass, on many threads.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use minijinja::{Environment, Error, Expression, Value, value::Serde};
use self_cell::self_cell;

use super::{convert, rewrite};

/// The compiled expressions, by source. They all come from the charm, so their number is bounded.
type Known<'e> = Mutex<HashMap<String, Arc<Compiled<'e>>>>;

struct Compiled<'e> {
    expression: Expression<'e, 'static>,
    /// Whether it may give a list or a map that `.append()` and the like can change.
    may_be_mutable: bool,
}

self_cell!(
    /// An environment, and the expressions that it has compiled.
    pub struct Compiler {
        owner: Environment<'static>,
        #[not_covariant]
        dependent: Known,
    }
);

impl Compiler {
    /// A compiler that owns `environment`, and has compiled nothing yet.
    pub fn with(environment: Environment<'static>) -> Self {
        Self::new(environment, |_| Known::default())
    }

    pub fn environment(&self) -> &Environment<'static> {
        self.borrow_owner()
    }

    /// Evaluates `source`, compiling it on first use. No template can change a list or a map that it returns.
    pub fn evaluate(&self, source: &str, context: Value) -> Result<Value, Error> {
        self.with_dependent(|environment, known| {
            let compiled = compile(environment, known, source)?;
            let value = compiled.expression.eval(context)?;
            // Every template shares the result, and in a controller so does every parent.
            if compiled.may_be_mutable && value.as_object().is_some() {
                return Ok(Serde(convert::to_json(&value)?).into());
            }
            Ok(value)
        })
    }
}

fn compile<'e>(
    environment: &'e Environment<'static>,
    known: &Known<'e>,
    source: &str,
) -> Result<Arc<Compiled<'e>>, Error> {
    let mut known = known.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(compiled) = known.get(source) {
        return Ok(compiled.clone());
    }
    let rewritten = rewrite::expression(source)?;
    let compiled = Arc::new(Compiled {
        // Only `.copy()` makes those, and the `_mutable` that `rewrite` puts in.
        may_be_mutable: rewritten.contains("_mutable") || rewritten.contains("copy"),
        expression: environment.compile_expression_owned(rewritten)?,
    });
    known.insert(source.to_owned(), compiled.clone());
    Ok(compiled)
}

#[cfg(test)]
mod tests {
    use minijinja::context;

    use super::{super::environment, *};

    #[test]
    fn an_expression_keeps_nothing_from_one_evaluation_to_the_next() {
        let compiler = Compiler::with(environment::bare());
        for (source, values) in [("[7, 8].pop() + n", [9, 10]), ("n * 3", [3, 6])] {
            for (n, value) in (1..).zip(values) {
                let found = compiler.evaluate(source, context!(n)).unwrap();
                assert_eq!(found, Value::from(value), "{source}");
            }
        }
    }
}
