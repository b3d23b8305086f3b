//! What a Python charm's checkout says about itself.

use std::path::Path;

use anyhow::Result;
use indexmap::IndexSet;
use regex::Regex;
use serde_json::{Map, Value, json};

use super::{libraries::Libraries, manifests::files_in, twelve_factor::Framework};
use crate::{charm, text, yaml};

/// Keys of `charmcraft.yaml` that only say how to build, or that are read by name.
const BUILD_KEYS: [&str; 11] = [
    "extensions",
    "type",
    "parts",
    "platforms",
    "bases",
    "build-base",
    "charm-libs",
    "config",
    "actions",
    "links",
    "title",
];

#[derive(Default)]
pub struct PythonCharm {
    /// The keys that `charm.yaml` takes as they are.
    pub metadata: Map<String, Value>,
    pub options: Map<String, Value>,
    /// The text of `config.yaml`.
    pub config: Option<String>,
    pub actions: Map<String, Value>,
    /// All of its Python under `src/`.
    pub code: String,
    pub libraries: Libraries,
    pub framework: Option<Framework>,
}

impl PythonCharm {
    /// Reads a checkout's metadata, options, actions and code. `None` for a folder that is not a charm's.
    pub fn read(dir: &Path, remarks: &mut Vec<String>) -> Result<Option<Self>> {
        let read = |name| {
            dir.join(name)
                .exists()
                .then(|| yaml::read::<Map<_, _>>(&dir.join(name)))
                .transpose()
        };
        // A manifest may have either name.
        let described =
            |name| anyhow::Ok(read(name)?.filter(|keys| !keys.contains_key("apiVersion")));
        let metadata = described("metadata.yaml")?;
        let charmcraft = described("charmcraft.yaml")?;
        if metadata.is_none() && charmcraft.is_none() {
            return Ok(None);
        }
        let mut all: Value = charmcraft.into_iter().chain(metadata).flatten().collect();
        let framework = Framework::expand(&mut all, remarks)?;
        let config = match dir.join("config.yaml") {
            path if path.exists() => Some(text::read(&path)?),
            _ => all.get("config").map(yaml::to_string),
        };
        let options =
            read("config.yaml")?.map_or_else(|| all["config"].clone(), Value::Object)["options"]
                .clone();
        let sources = dir.join("src");
        let code = files_in(&sources).filter(|(name, _)| name.ends_with(".py"));
        let code: String = code
            .filter_map(|(_, path)| text::read(&path).ok())
            .collect();
        Ok(Some(Self {
            libraries: Libraries::read(dir, &all["charm-libs"], &code)?,
            framework,
            metadata: carried_over(&all, remarks),
            options: options.as_object().cloned().unwrap_or_default(),
            config,
            actions: read("actions.yaml")?
                .or(all["actions"].as_object().cloned())
                .unwrap_or_default(),
            code,
        }))
    }

    /// The usual field managers, and those that the code spells out. The others are remarked on.
    pub fn field_managers(&self, remarks: &mut Vec<String>) -> Result<IndexSet<String>> {
        let assignment =
            Regex::new(r#"(?i)field_manager\s*=\s*(?:f?["']([^"'\n]+)["']|([\w.]+))"#)?;
        let app = Regex::new(r"\{self\.(?:app\.name|model\.app\.name|_?app_name|_name)\}")?;
        let model = Regex::new(r"\{self\.(?:model\.name|_?namespace|_?model_name)\}")?;
        let mut managers = IndexSet::from(["lightkube".into(), "{{ app_name }}".into()]);
        // A client that names no manager goes by its own name.
        if Regex::new(r"\bClient\(\s*\)")?.is_match(&self.code) {
            managers.insert("python-httpx".into());
        }
        let mut unknown = IndexSet::new();
        for found in assignment.captures_iter(&self.code) {
            let name = match (found.get(1), found.get(2)) {
                (Some(text), _) => text.as_str().to_owned(),
                // Such a variable is assigned to elsewhere, which matches too.
                (_, Some(code)) if !code.as_str().to_lowercase().ends_with("field_manager") => {
                    format!("{{{}}}", code.as_str())
                }
                _ => continue,
            };
            if model
                .replace_all(&app.replace_all(&name, ""), "")
                .contains('{')
            {
                unknown.insert(name);
            } else {
                let name = app.replace_all(&name, "{{ app_name }}");
                managers.insert(model.replace_all(&name, "{{ namespace }}").into_owned());
            }
        }
        let remark =
            |name| format!("the field manager `{name}`: add its value to `previous-managers`");
        remarks.extend(unknown.iter().map(remark));
        Ok(managers)
    }

    /// Whether the code has this text as a string, as it has the names that it gives its templates.
    pub fn spells_out(&self, text: &str) -> bool {
        [format!("\"{text}\""), format!("'{text}'")]
            .iter()
            .any(|quoted| self.code.contains(quoted))
    }

    /// The name and interface of each endpoint.
    pub fn endpoints(&self) -> impl Iterator<Item = (&String, &str)> {
        let roles = ["provides", "requires", "peers"]
            .into_iter()
            .filter_map(|role| self.metadata.get(role)?.as_object());
        roles.flatten().map(|(name, endpoint)| {
            (
                name,
                endpoint
                    .as_str()
                    .or(endpoint["interface"].as_str())
                    .unwrap_or(""),
            )
        })
    }
}

fn carried_over(all: &Value, remarks: &mut Vec<String>) -> Map<String, Value> {
    let schema = charm::schema();
    let mut metadata = Map::new();
    for (key, value) in all
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, _)| !BUILD_KEYS.contains(&key.as_str()))
    {
        if schema["properties"].get(key).is_none() {
            remarks.push(format!("`{key}`: charm.yaml has no such key"));
        } else {
            metadata.insert(key.clone(), value.clone());
        }
    }
    let links = &all["links"];
    let contacts = links["contact"]
        .as_str()
        .map_or(links["contact"].clone(), |contact| json!([contact]));
    let platforms = all["platforms"].as_object().into_iter().flat_map(Map::keys);
    let from_platform = platforms
        .filter_map(|name| Some(name.split_once(':')?.0.to_owned()))
        .next();
    let first_base = all["bases"][0]
        .pointer("/run-on/0")
        .unwrap_or(&all["bases"][0]);
    let base = from_platform.or(first_base["channel"]
        .as_str()
        .map(|channel| format!("ubuntu@{channel}")));
    let renamed = [
        ("display-name", &all["title"]),
        ("docs", &links["documentation"]),
        ("issues", &links["issues"]),
        ("source", &links["source"]),
        ("website", &links["website"]),
        ("maintainers", &contacts),
        ("base", &json!(base)),
    ];
    for (key, value) in renamed.into_iter().filter(|(_, value)| !value.is_null()) {
        metadata.entry(key).or_insert(value.clone());
    }
    metadata
}
