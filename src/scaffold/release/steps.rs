//! Bringing a release's steps into `charm.yaml`, whose other lines are the author's.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{objects::FOLDER, phases::Phase};
use crate::{json, yaml};

/// The step as an item of a block list.
pub fn lines_of(step: &Value, indent: usize) -> Vec<String> {
    let text = yaml::to_string(&Value::Array(vec![step.clone()]));
    let lines = text.lines().map(|line| format!("{:indent$}{line}", ""));
    lines.collect()
}

/// The phases whose files a step applies.
fn phases_of(step: &Value) -> Vec<&str> {
    let patterns = json::parts(&step["templates"]).filter_map(Value::as_str);
    let folders = patterns.filter_map(|pattern| pattern.strip_prefix(FOLDER)?.strip_prefix('/'));
    folders
        .filter_map(|folder| folder.strip_suffix("/*"))
        .collect()
}

/// `text` with a step for each phase, and none for a phase that is gone. The others stay as they are.
pub fn updated(text: &str, phases: &[Phase]) -> Result<String> {
    let mut text = text.to_owned();
    for (position, step) in steps_in(&text)?.iter().enumerate().rev() {
        let is_gone = |name: &&str| phases.iter().all(|phase| phase.name != *name);
        if let Some(name) = phases_of(step).into_iter().find(is_gone) {
            let generated = Phase {
                name: name.into(),
                objects: Vec::new(),
            };
            ensure!(
                *step == generated.step(),
                "the new release has nothing for {FOLDER}/{name}/*; take that out of the step {}, which you have edited",
                step["name"]
            );
            text = edit(&text, position, None)?;
        }
    }
    let mut next = None;
    for phase in phases {
        let steps = steps_in(&text)?;
        let known = steps
            .iter()
            .position(|step| phases_of(step).contains(&&*phase.name));
        let first = steps.iter().position(|step| !phases_of(step).is_empty());
        let position = known.or(next).or(first).unwrap_or(0);
        if known.is_none() {
            text = edit(&text, position, Some(phase.step()))?;
        }
        next = Some(position + 1);
    }
    Ok(text)
}

fn steps_in(text: &str) -> Result<Vec<Value>> {
    let spec = yaml::value(text)?;
    Ok(spec["steps"].as_array().cloned().unwrap_or_default())
}

/// Inserts the `new` step at `position`, or else removes the one that is there.
fn edit(text: &str, position: usize, new: Option<Value>) -> Result<String> {
    let mut expected = yaml::value(text)?;
    let steps = expected["steps"]
        .as_array_mut()
        .context("it has no steps")?;
    let count = steps.len();
    let change = match &new {
        Some(step) => {
            steps.insert(position, step.clone());
            format!("add {} as step {}", yaml::to_flow(step), position + 1)
        }
        None => format!("delete the step {}", steps.remove(position)["name"]),
    };

    let mut lines: Vec<_> = text.lines().map(str::to_owned).collect();
    let neighbour = format!("steps[{}]", position.min(count.saturating_sub(1)));
    let start = yaml::line_at(text, &neighbour).unwrap_or(1) - 1;
    let indent_of = |line: &str| line.len() - line.trim_start_matches(' ').len();
    let indent = lines.get(start).map_or(0, |line| indent_of(line));
    let within = lines
        .iter()
        .skip(start + 1)
        .take_while(|line| indent_of(line) > indent);
    let end = lines.len().min(start + 1 + within.count());
    match &new {
        Some(step) if position == count => drop(lines.splice(end..end, lines_of(step, indent))),
        Some(step) => drop(lines.splice(start..start, lines_of(step, indent))),
        None => drop(lines.drain(start..end)),
    }
    let edited = lines.join("\n") + "\n";
    ensure!(
        yaml::value(&edited).is_ok_and(|spec| spec == expected),
        "its steps are laid out in a way that cannot be edited safely; {change}, and import again"
    );
    Ok(edited)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_come_and_go_and_the_authors_lines_stay() {
        let phases = ["pre-install", "main", "post-install"].map(|name| Phase {
            name: name.into(),
            objects: Vec::new(),
        });
        let before = "steps:\n  - {name: mine, templates: [a]}\n  - {name: definitions, templates: [upstream/definitions/*]}\n  - name: main # slow\n    templates: [upstream/main/*, b]\n    timeout: 9m\n\n# last\nname: x\n";
        let step =
            |name| format!("  - name: {name}\n    templates:\n    - \"upstream/{name}/*\"\n");
        let after = format!(
            "steps:\n  - {{name: mine, templates: [a]}}\n{}  - name: main # slow\n    templates: [upstream/main/*, b]\n    timeout: 9m\n{}\n# last\nname: x\n",
            step("pre-install"),
            step("post-install")
        );
        assert_eq!(updated(before, &phases).unwrap(), after);
        assert_eq!(updated(&after, &phases).unwrap(), after);

        let merged = "steps: [{name: all, templates: [upstream/main/*, upstream/post-install/*]}]";
        assert_eq!(updated(merged, &phases[1..]).unwrap(), merged);

        let refusal = updated(
            "{steps: [{name: main, templates: [upstream/main/*]}]}",
            &phases,
        );
        assert!(refusal.unwrap_err().to_string().contains("as step 1"));
    }
}
