//! One charm's objects, in the form that each contender takes.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tempfile::TempDir;

use crate::{KUBECHARM, NAMESPACE, python};

const OTHER_IMAGE: &str = "registry.example/changed:2";

pub struct Work {
    pub name: String,
    pub kubecharm: PathBuf,
    pub python: PathBuf,
    /// The config that changes the image, if the charm has an option for that.
    pub change: Option<Map<String, Value>>,
    /// The rendered YAML, before and after that change.
    pub manifests: [String; 2],
    pub dir: TempDir,
}

impl Work {
    pub fn of_small_objects(count: usize) -> Result<Self> {
        let charm = TempDir::new()?;
        let steps = json!([{"name": "all", "templates": ["maps.j2"]}]);
        let spec = json!({"name": "small", "summary": "s", "description": "d", "autoescape": false, "steps": steps});
        fs::write(charm.path().join("charm.yaml"), spec.to_string())?;
        fs::create_dir(charm.path().join("templates"))?;
        let object = "---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: map-{{ i }}\ndata:\n  key: value-{{ i }}\n";
        fs::write(
            charm.path().join("templates/maps.j2"),
            format!("{{% for i in range({count}) %}}\n{object}{{% endfor %}}"),
        )?;
        Self::load(charm.path())
    }

    pub fn load(charm: &Path) -> Result<Self> {
        let kubecharm = |arguments: &[&str]| output_of(charm, arguments);
        let read = |name| {
            serde_yaml::from_str::<Value>(&fs::read_to_string(charm.join(name)).unwrap_or_default())
        };
        let (spec, config) = (read("charm.yaml")?, read("config.yaml")?);
        let options = config["options"].as_object().into_iter().flatten();
        let option = options
            .map(|(name, _)| name.clone())
            .find(|name| name.ends_with("image"));
        let changed = option
            .as_ref()
            .map(|name| kubecharm(&["render", "--set", &format!("{name}={OTHER_IMAGE}")]));

        let dir = TempDir::new()?;
        let work = Self {
            name: spec["name"]
                .as_str()
                .context("the charm has no name")?
                .to_owned(),
            kubecharm: dir.path().join("kubecharm.charm"),
            python: dir.path().join("python.charm"),
            manifests: [
                kubecharm(&["render"])?,
                changed.transpose()?.unwrap_or_default(),
            ],
            change: option.map(|name| [(name, OTHER_IMAGE.into())].into_iter().collect()),
            dir,
        };
        pack(charm, &work.kubecharm)?;
        work.pack_python_charm(charm, &spec, &config)?;
        Ok(work)
    }

    pub fn describe(&self) -> Result<String> {
        let megabytes = |bytes: u64| format!("{:.1} MB", bytes as f64 / 1e6);
        Ok(format!(
            "{} objects, {} as rendered YAML. The packed charm is {}.",
            self.manifests[0]
                .lines()
                .filter(|line| *line == "---")
                .count(),
            megabytes(self.manifests[0].len() as u64),
            megabytes(fs::metadata(&self.kubecharm)?.len()),
        ))
    }

    fn pack_python_charm(&self, charm: &Path, spec: &Value, config: &Value) -> Result<()> {
        let (mut files, mut work) = (Vec::new(), json!({"context": {}, "computed": {}}));
        if spec["autoescape"] != false {
            // Jinja2 cannot render such templates, so it gets their output with the image as a variable.
            let template = match self.change.iter().flat_map(Map::keys).next() {
                Some(option) => {
                    self.manifests[1].replace(OTHER_IMAGE, &format!("{{{{ config['{option}'] }}}}"))
                }
                None => self.manifests[0].clone(),
            };
            files.push(("manifests.j2".to_owned(), template));
        } else {
            for step in spec["steps"].as_array().into_iter().flatten() {
                for name in step["templates"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter_map(Value::as_str)
                {
                    let text = fs::read_to_string(charm.join("templates").join(name));
                    files.push((
                        name.to_owned(),
                        text.with_context(|| format!("{name}: name templates without globs"))?,
                    ));
                }
            }
            for key in ["context", "computed"]
                .into_iter()
                .filter(|key| spec[key].is_object())
            {
                work[key] = spec[key].clone();
            }
        }
        work["files"] = files.iter().map(|(name, _)| name.as_str()).collect();
        files.push(("work.json".into(), work.to_string()));
        let charm = python::Charm {
            dispatch: python::DISPATCH,
            source: include_str!("../python-charm/charm.py"),
            metadata: json!({"name": self.name, "summary": "s", "description": "d"}),
            options: &config["options"],
            files,
        };
        charm.pack(&self.python)
    }

    /// The same `.charm` with another build as its `dispatch`.
    pub fn repacked_with(&self, executable: &Path) -> Result<PathBuf> {
        let out = self.dir.path().join("other.charm");
        let [executable, path] = [executable, &out].map(Path::to_string_lossy);
        let arguments = ["pack", "--dispatch", &executable, "-o", &path];
        output_of(&self.kubecharm, &arguments)?;
        Ok(out)
    }

    /// The CRDs among its objects.
    pub fn definitions(&self) -> Result<Vec<Value>> {
        let mut definitions = Vec::new();
        for document in serde_yaml::Deserializer::from_str(&self.manifests[0]) {
            let object = Value::deserialize(document)?;
            if object["kind"] == "CustomResourceDefinition" {
                definitions.push(object);
            }
        }
        Ok(definitions)
    }
}

/// Runs kubecharm on a charm, and returns what it prints.
fn output_of(charm: &Path, arguments: &[&str]) -> Result<String> {
    let output = Command::new(KUBECHARM)
        .arg("-C")
        .arg(charm)
        .args(["-n", NAMESPACE])
        .args(arguments)
        .output()?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?)
}

pub fn pack(charm: &Path, out: &Path) -> Result<()> {
    output_of(charm, &["pack", "-o", &out.to_string_lossy()]).map(drop)
}
