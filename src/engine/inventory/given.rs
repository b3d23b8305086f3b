//! Remembering what the command line gave, and showing it.

use std::{collections::HashSet, sync::LazyLock};

use regex::Regex;
use serde_json::Value;

use super::{
    Inventory, Store,
    vault::{self, Vault},
};
use crate::{
    cluster::kinds::SECRET,
    engine::model::{
        Application, Given, GivenResource, POLICY_OPTION, Problem, Result, Shown, Target,
    },
    json, redact,
    render::{Renderer, options_near_secrets},
    text,
};

const KEY: &str = "given.json";
/// A Secret holds 1 MiB.
const MOST_BYTES: usize = 1_000_000;
const LONGEST_VALUE: usize = 50;
const MASK: &str = "***";
const A_FILE: &str = "(a file)";

/// What an application remembers.
pub struct Recalled {
    /// What is stored.
    pub stored: Given,
    /// If nothing is stored although something was given: what the inventory shows of that in full.
    pub recovered: Given,
    /// The names of the rest.
    pub lost: Vec<String>,
}

/// Reads what the application was given.
pub async fn recall(app: &Application) -> Result<Recalled> {
    let (vault, store) = tokio::join!(Vault::load(app, vault::GIVEN), Store::read(app));
    let stored: Option<Given> = vault?.json(KEY)?;
    let mut recalled = Recalled {
        stored: stored.clone().unwrap_or_default(),
        recovered: Given::default(),
        lost: Vec::new(),
    };
    let inventory = store?.inventory;
    if stored.is_some() || inventory.torn_down {
        return Ok(recalled);
    }
    let Shown {
        options,
        resources,
        stand_ins,
    } = inventory.given;
    for (name, shown) in options {
        if is_whole(&shown) {
            recalled.recovered.options.insert(name, shown.into());
        } else {
            recalled.lost.push(name);
        }
    }
    for (name, shown) in resources {
        if is_whole(&shown) {
            recalled
                .recovered
                .resources
                .insert(name, GivenResource::Image(shown));
        } else {
            recalled.lost.push(name);
        }
    }
    recalled.lost.extend(stand_ins);
    Ok(recalled)
}

/// Whether a value is sure to be shown as it was given.
fn is_whole(shown: &str) -> bool {
    shown != MASK && !shown.contains([' ', '…'])
}

/// Stores what this run was given, if it is the command line's. Fails if another run has given something else
/// since this one recalled it, as this one would undo that.
pub async fn save(app: &Application) -> Result<()> {
    match &app.memory {
        Some(memory) => store(app, &memory.after).await,
        None => Ok(()),
    }
}

/// Stores only a change of the removal policy, which takes effect even if the rest is refused.
pub async fn save_policy(app: &Application, inventory: &Inventory) -> Result<()> {
    let Some(memory) = &app.memory else {
        return Ok(());
    };
    let changed = with_new_policy(&memory.before, &memory.after);
    if changed == memory.before {
        return Ok(());
    }
    // Once anything is stored, the rest is no longer recovered from the inventory.
    let is_recovered = memory.before == Given::default() && inventory.given != Shown::default();
    store(
        app,
        if is_recovered {
            &memory.after
        } else {
            &changed
        },
    )
    .await
}

fn with_new_policy(before: &Given, after: &Given) -> Given {
    let mut given = before.clone();
    given.options.shift_remove(POLICY_OPTION);
    let policy = after.options.get(POLICY_OPTION).cloned();
    given
        .options
        .extend(policy.map(|policy| (POLICY_OPTION.into(), policy)));
    given
}

async fn store(app: &Application, given: &Given) -> Result<()> {
    let Some(memory) = &app.memory else {
        return Ok(());
    };
    let mut vault = Vault::load(app, vault::GIVEN).await?;
    let stored: Given = vault.json(KEY)?.unwrap_or_default();
    let given = &without_large_files(given);
    if stored == *given {
        return Ok(());
    }
    if stored != memory.before && stored != with_new_policy(&memory.before, &memory.after) {
        return Err(Problem::raced(
            "another run is giving this application other options",
        ));
    }
    let content = serde_json::json!(given).to_string();
    if content.len() > MOST_BYTES {
        return Err(Problem::blocked(
            "the options and stand-ins pass the limit of 1 MB that an application remembers",
        ));
    }
    vault.set_text(KEY, &content);
    vault.save().await
}

/// Leaves out the content of the largest files, until the rest fits.
fn without_large_files(given: &Given) -> Given {
    let size = |resource: &GivenResource| match resource {
        GivenResource::File(content) => content.len(),
        _ => 0,
    };
    let mut given = given.clone();
    while serde_json::json!(given).to_string().len() > MOST_BYTES {
        let files = given
            .resources
            .values_mut()
            .filter(|resource| size(resource) > 0);
        match files.max_by_key(|resource| size(resource)) {
            Some(largest) => *largest = GivenResource::TooLarge,
            None => break,
        }
    }
    given
}

/// Learns the given values that `shown` masks.
pub async fn learn_secrets(app: &Application, shown: &Shown) -> Result<()> {
    if *shown == Shown::default() {
        return Ok(());
    }
    let stored = Vault::load(app, vault::GIVEN).await?.json(KEY);
    let given: Given = stored.ok().flatten().unwrap_or_default();
    for (name, value) in &given.options {
        if shown.options.get(name).is_some_and(|shown| shown == MASK) {
            json::strings(value)
                .into_iter()
                .for_each(redact::learn_written);
        }
    }
    redact::learn_by_name(&given.relations.into());
    Ok(())
}

/// As much of what this run was given as anyone may see. `targets` are what it gave rise to.
pub fn show(app: &Application, renderer: &Renderer, targets: &[Target]) -> Shown {
    let mut shown = Shown::default();
    let Some(given) = app.memory.as_ref().map(|memory| &memory.after) else {
        return shown;
    };
    let mut near_secrets = HashSet::new();
    if given.options.values().any(Value::is_string) {
        near_secrets = options_near_secrets(renderer.charm);
    }
    for name in given.options.keys() {
        // An option that the charm has dropped is kept for its return, and has no effect.
        let Some(value) = renderer.config.get(name) else {
            continue;
        };
        let text = text::of_value(value);
        let may_be_secret = looks_secret(name, &text)
            || (near_secrets.contains(name) && !is_public(&text, targets));
        // In quotes, as a very short value is only recognised so.
        let is_masked = value.is_object()
            || (value.is_string() && may_be_secret)
            || redact::is_in(&format!("\"{text}\""));
        let text = if is_masked {
            MASK.into()
        } else {
            // What has lost its padding must not pass for the whole value.
            let line = text::one_line(&text, LONGEST_VALUE);
            if line == text || !is_whole(&line) {
                line
            } else {
                format!("{line}…")
            }
        };
        shown.options.insert(name.clone(), text);
    }
    for (name, resource) in &given.resources {
        let text = match resource {
            GivenResource::Image(image) => image,
            GivenResource::File(_) | GivenResource::TooLarge => A_FILE,
        };
        shown.resources.insert(name.clone(), text.into());
    }
    shown.stand_ins = given
        .lookups
        .keys()
        .chain(given.relations.keys())
        .cloned()
        .collect();
    shown
}

/// Whether a text that may go nowhere near a Secret is still better not shown.
fn looks_secret(name: &str, text: &str) -> bool {
    static SETTING: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"([\w.-]+)["']?\s*[:=]"#).expect("the pattern is valid"));
    let mut settings = SETTING.captures_iter(text);
    redact::names_a_secret(name)
        || redact::password_in(text).is_some()
        || settings.any(|setting| redact::names_a_secret(&setting[1]))
        || text.contains("PRIVATE KEY")
}

/// Whether an object that is no Secret has the text for all to read.
fn is_public(text: &str, targets: &[Target]) -> bool {
    let secrets = targets.iter().filter(|target| target.id.is(SECRET));
    // Only the files that have a Secret are parsed in every run, and the answer must not vary.
    let files: HashSet<_> = secrets.map(|target| &target.file).collect();
    let beside = targets
        .iter()
        .filter(|target| !target.id.is(SECRET) && files.contains(&target.file));
    let mut bodies = beside.filter_map(|target| target.body.as_ref());
    bodies.any(|body| {
        json::strings(body)
            .iter()
            .any(|string| string.contains(text))
    })
}
