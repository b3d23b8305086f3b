//! Running each of a container's commands to success once for each change, and never two at once.

use std::{path::Path, time::Duration};

use jiff::Timestamp;

use super::{
    client::Result,
    exec::{self, Execution},
    memory::{Running, Success, digest_of, digest_of_file},
    visit::Visit,
};
use crate::{
    engine::Problem,
    redact,
    render::{Command, Container},
    time::scaled,
};

const TIMEOUT: Duration = Duration::from_secs(600);
/// How much of a command's output is remembered, for `workload-version`.
const KEPT_OUTPUT: usize = 4096;

/// What a container is being brought to.
#[derive(Clone, Copy, PartialEq)]
pub enum Aim {
    Declared,
    /// What it had before. A command that has succeeded in it, in whichever version, is not run again.
    LastHad,
}

/// Forgets what ran in an earlier container, and waits for a command that a killed hook has left running.
pub async fn take_stock(
    visit: &mut Visit,
    container: &Container,
    has_lost_its_plan: bool,
) -> Result<()> {
    if container.commands.is_empty() && visit.memory.running.is_none() {
        return Ok(());
    }
    let boot_id = visit.pebble.boot_id().await?;
    if visit.memory.boot_id != boot_id || has_lost_its_plan {
        visit.memory.boot_id = boot_id;
        visit.memory.commands.clear();
        visit.memory.running = None;
    }
    let Some(running) = visit.memory.running.clone() else {
        return Ok(());
    };
    let left = running
        .deadline
        .duration_since(Timestamp::now())
        .checked_add(exec::GRACE.try_into().unwrap_or_default());
    let left = left
        .and_then(|left| Duration::try_from(left).ok())
        .unwrap_or_default();
    let ending = visit.pebble.wait_up_to(&running.change, Duration::MAX);
    // One that is overdue holds back other commands, and nothing else.
    let Ok(ending) = tokio::time::timeout(left.max(Duration::from_millis(500)), ending).await
    else {
        return Ok(());
    };
    match ending {
        Ok(change) if change.exit_code() == Some(0) => note_success(visit, running, ""),
        Err(problem) if !problem.needs_a_person() => return Err(problem),
        // It never started, it failed, or Pebble has forgotten it. So it is still due.
        _ => {}
    }
    visit.memory.running = None;
    visit.remember()
}

/// Runs those that are due, in order. The first that fails is a blocking problem.
pub async fn run(
    visit: &mut Visit,
    container: &Container,
    aim: Aim,
    announce: &(dyn Fn(&str) + Sync),
) -> Result<()> {
    for command in &container.commands {
        let definition = definition_of(command, container);
        let done = visit.memory.commands.get(&command.name);
        if done.is_some_and(|done| done.definition == definition || aim == Aim::LastHad) {
            continue;
        }
        if let Some(running) = &visit.memory.running {
            return Err(about(&running.name, exec::overdue()));
        }
        if visit.failed_command.as_ref() == Some(&definition) {
            return Err(about(&command.name, Problem::blocked("it has just failed")));
        }
        announce(&format!("command {} is running", command.name));
        if let Err(problem) = run_one(visit, command, definition.clone()).await {
            visit.failed_command = Some(definition);
            return Err(about(&command.name, problem));
        }
    }
    if aim == Aim::Declared {
        let is_declared = |name: &String| {
            container
                .commands
                .iter()
                .any(|command| command.name == *name)
        };
        visit.memory.commands.retain(|name, _| is_declared(name));
    }
    Ok(())
}

/// The names of the commands that have yet to succeed as they are now declared.
pub fn due<'c>(visit: &Visit, container: &'c Container) -> Vec<&'c str> {
    let is_due = |command: &&Command| {
        let done = visit.memory.commands.get(&command.name);
        done.is_none_or(|done| done.definition != definition_of(command, container))
    };
    container
        .commands
        .iter()
        .filter(is_due)
        .map(|command| &*command.name)
        .collect()
}

async fn run_one(visit: &mut Visit, command: &Command, definition: String) -> Result<()> {
    let limit = command.timeout.unwrap_or(scaled(TIMEOUT));
    let execution = Execution::request(&visit.pebble, command, limit, false).await?;
    let running = Running {
        name: command.name.clone(),
        definition,
        change: execution.change.clone(),
        deadline: Timestamp::now()
            .saturating_add(limit)
            .unwrap_or(Timestamp::MAX),
    };
    // It cannot start before this is written.
    visit.memory.running = Some(running.clone());
    visit.remember()?;
    let ended = execution.finish(&visit.pebble).await?;
    visit.memory.running = None;
    if ended.code == 0 {
        note_success(visit, running, &ended.stdout);
    }
    visit.remember()?;
    if ended.code != 0 {
        return Err(Problem::blocked(format!(
            "it exited with code {}{}",
            ended.code,
            redact::last_words(&ended.stdout)
        )));
    }
    Ok(())
}

fn note_success(
    visit: &mut Visit,
    Running {
        name, definition, ..
    }: Running,
    output: &str,
) {
    let mut output = redact::hide_in_output(output);
    output.truncate(output.floor_char_boundary(KEPT_OUTPUT));
    visit.did(format!("ran {name}"));
    visit
        .memory
        .commands
        .insert(name, Success { definition, output });
}

/// A digest of the command, and of the files that it names.
fn definition_of(command: &Command, container: &Container) -> String {
    let is_named = |path: &String| {
        command
            .files
            .iter()
            .any(|named| Path::new(path).starts_with(named))
    };
    let named = container.files.iter().filter(|(path, _)| is_named(path));
    let files: Vec<_> = named
        .map(|(path, file)| (path, digest_of_file(file)))
        .collect();
    // More time is no reason to do it again.
    digest_of(&(
        Command {
            timeout: None,
            ..command.clone()
        },
        files,
    ))
}

fn about(name: &str, problem: Problem) -> Problem {
    problem.about(format!("command {name}"))
}
