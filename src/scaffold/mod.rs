//! New charms: a small one, or one made from a release, from templates or from a Python charm.
//!
//! A [`Draft`] is made in memory, from the starter, by `release` or by `templated`, and then written out.
//!
//! A new charm overwrites nothing, and whatever could not be carried over is listed. Only `release::update`,
//! which is behind `import`, changes a charm that exists.

mod draft;
mod libraries;
mod manifests;
mod python;
pub mod release;
mod sidecar;
mod templated;
mod twelve_factor;

use anyhow::{Result, ensure};
pub use draft::{Draft, Source, Variable};
use release::Origin;

use crate::{
    charm::{self, Upstream},
    yaml,
};

const STARTER: [(&str, &str); 5] = [
    ("charm.yaml", include_str!("starter/charm.yaml")),
    ("config.yaml", include_str!("starter/config.yaml")),
    ("actions.yaml", include_str!("starter/actions.yaml")),
    (
        "templates/workload.yaml.j2",
        include_str!("starter/workload.yaml.j2"),
    ),
    (
        "scenarios/default.yaml",
        include_str!("starter/scenario.yaml"),
    ),
];

impl Draft {
    fn starter(name: &str) -> Self {
        // A name such as `on` needs quotes.
        let field = yaml::to_string(&serde_json::json!({"name": name}));
        let fill = |text: &str| text.replace("name: $NAME\n", &field).replace("$NAME", name);
        Self {
            files: STARTER
                .iter()
                .map(|(path, text)| ((*path).into(), fill(text)))
                .collect(),
            ..Self::default()
        }
    }

    /// The charm `name`, made from `from` if there is one. `upstream` says how to read a release.
    pub fn new(name: &str, from: Option<&Origin>, upstream: &Upstream) -> Result<Self> {
        ensure!(
            charm::is_juju_name(name),
            "`{name}` cannot name a charm: use lower-case words joined by hyphens, none of them digits alone"
        );
        let templated = match from {
            Some(Origin::Folder(folder)) => templated::draft(name, folder)?,
            _ => None,
        };
        let mut draft = match (templated, from) {
            (Some(draft), _) => draft,
            (None, Some(origin)) => release::draft(name, origin, upstream)?,
            (None, None) => Self::starter(name),
        };
        draft.files.insert(
            "charm.schema.json".into(),
            format!("{:#}\n", charm::schema()),
        );
        Ok(draft)
    }
}
