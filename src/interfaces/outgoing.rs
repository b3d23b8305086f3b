//! What an interface under `use` publishes on one relation.

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::{
    Data,
    alert_rules::{self, Language},
    dashboards,
    topology::Topology,
};
use crate::{
    charm::Charm,
    render::{InterfaceUse, Scope},
};

/// Renders `source`, one of the templates for our side. `request` is this unit's certificate request.
pub fn outgoing(
    used: InterfaceUse,
    source: &str,
    scope: &Scope,
    relation: &Value,
    request: &Value,
) -> Result<Data> {
    let arguments = used.arguments(source, scope, relation)?;
    let charm = used.renderer.charm;
    let topology = Topology::of(used.renderer);
    let mut rules = json!({});
    if let Some(folder) = folder(charm, &arguments, "alert-rules")? {
        let language = match used.interface.interface.as_str() {
            "loki_push_api" => Language::LogQl,
            _ => Language::PromQl,
        };
        rules["groups"] = alert_rules::groups(charm, folder, &topology, language)?.into();
    }
    let keeps_uids = arguments.get("keep-uids").is_some_and(|keep| keep == true);
    let boards = folder(charm, &arguments, "dashboards")?;
    let packed = dashboards::pack(charm, boards, keeps_uids, &topology)?;
    let names = vec![
        ("args", arguments.into()),
        ("alert_rules", rules),
        ("dashboards", packed),
        ("request", request.clone()),
    ];
    used.render(source, relation, names)
}

/// A file under `templates/` that could not be published.
pub struct BadFile {
    /// The name under which `lint` lists it.
    pub rule: &'static str,
    pub name: String,
    pub error: anyhow::Error,
}

/// The faulty files in the folders that an interface's `arguments` name.
pub fn bad_files(charm: &Charm, arguments: &Data) -> Vec<BadFile> {
    type Check = fn(&Charm, &str) -> Result<()>;
    let checks: [(&str, &str, Check); 2] = [
        ("alert-rules", "bad-alert-rules", alert_rules::check),
        ("dashboards", "bad-dashboard", dashboards::check),
    ];
    let mut bad = Vec::new();
    for (argument, rule, check) in checks {
        let Ok(Some(folder)) = folder(charm, arguments, argument) else {
            continue;
        };
        for (name, _) in charm.templates.under(folder) {
            if let Err(error) = check(charm, name) {
                let name = name.to_owned();
                bad.push(BadFile { rule, name, error });
            }
        }
    }
    bad
}

/// The folder under `templates/` that the argument `name` gives, if it gives one.
fn folder<'a>(charm: &Charm, arguments: &'a Data, name: &str) -> Result<Option<&'a str>> {
    let folder = match arguments.get(name) {
        None | Some(Value::Null) => return Ok(None),
        Some(Value::String(folder)) => folder,
        Some(_) => bail!("with.{name} must give the name of one folder under templates/"),
    };
    ensure!(
        charm.templates.under(folder).next().is_some(),
        "templates/{folder} is not a folder with files"
    );
    Ok(Some(folder))
}
