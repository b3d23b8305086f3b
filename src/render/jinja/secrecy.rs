//! Passing secrecy on: what a filter or a method makes of a confidential text is confidential too.

use minijinja::{
    Environment, Error, State, Value, filters,
    value::{Rest, ValueOrKwargs},
};

use super::convert;
use crate::{json, redact};

/// Replaces those of minijinja's own filters that can change a text beyond recognition.
pub fn register(environment: &mut Environment) {
    for (name, filter) in [
        ("capitalize", Value::from_function(filters::capitalize)),
        ("lower", Value::from_function(filters::lower)),
        ("pprint", Value::from_function(filters::pprint)),
        ("replace", Value::from_function(replace)),
        ("reverse", Value::from_function(filters::reverse)),
        ("split", Value::from_function(filters::split)),
        ("title", Value::from_function(filters::title)),
        ("trim", Value::from_function(filters::trim)),
        ("upper", Value::from_function(filters::upper)),
        ("urlencode", Value::from_function(filters::urlencode)),
    ] {
        add_filter(environment, name, filter);
    }
}

/// minijinja's function of this name lacks the count that its filter takes.
fn replace(state: &mut State, arguments: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let arguments = arguments.into_values();
    if arguments.len() == 3 {
        return Value::from_function(filters::replace).call(state, &arguments);
    }
    Environment::new()
        .empty_state()
        .apply_filter("replace", &arguments)
}

/// Adds a filter that passes secrecy on.
pub fn add_filter(environment: &mut Environment, name: &'static str, filter: Value) {
    environment.add_filter(
        name,
        move |state: &mut State, arguments: Rest<ValueOrKwargs>| {
            let arguments = arguments.into_values();
            let output = filter.call(state, &arguments)?;
            if let Some(input) = arguments.first() {
                pass_on(input, &output);
            }
            Ok(output)
        },
    );
}

/// Learns the texts of `output`, if `input` held a confidential value that they no longer show.
pub fn pass_on(input: &Value, output: &Value) {
    if redact::knows_nothing() {
        return;
    }
    if let (Ok(input), Ok(output)) = (convert::to_json(input), convert::to_json(output)) {
        redact::learn_derived(&json::strings(&input), &json::strings(&output));
    }
}
