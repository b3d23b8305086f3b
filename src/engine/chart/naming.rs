//! Keeping a chart's objects out of Juju's way.
//!
//! Most charts name a Service and a ServiceAccount after the release, and label their pods with the chart's
//! name. Juju does both with the application's name.

use super::record::Naming;
use crate::{
    engine::model::{Application, ObjectId, Problem, Result, marks},
    helm::{self, chart::is_under_crds},
    render::{RenderedFile, Renderer},
};

/// The longest name that Helm gives a release.
const LONGEST: usize = 53;
const SUFFIX: &str = "-workload";

impl Naming {
    /// The name that is tried first.
    pub fn plain(release: &str) -> Self {
        Self {
            release: release.to_owned(),
            overrides_name: false,
        }
    }

    /// The next one to try after a clash, if there is one.
    pub fn further(&self, clash: &Clash, app: &str) -> Option<Self> {
        let stem = &app[..app.floor_char_boundary(LONGEST - SUFFIX.len())];
        let further = Self {
            release: format!("{}{SUFFIX}", stem.trim_end_matches('-')),
            overrides_name: self.overrides_name || clash.is_of_pods || self.release != app,
        };
        (further != *self).then_some(further)
    }
}

pub struct Clash {
    id: ObjectId,
    is_of_pods: bool,
}

impl From<Clash> for Problem {
    fn from(Clash { id, is_of_pods }: Clash) -> Self {
        let pods = if is_of_pods { "the pods of " } else { "" };
        Self::blocked(format!(
            "Juju would take {pods}the chart's {id} for its own; rename it with the option `values`, \
             or deploy under another application name"
        ))
    }
}

/// An object in the `output` that Juju would take for its own. One whose pods it would take comes first.
pub fn clash_in(
    app: &Application,
    renderer: &Renderer,
    output: &helm::Output,
) -> Result<Option<Clash>> {
    let owner = &app.owner;
    let mut clash = None;
    for (path, text) in output
        .iter()
        .filter(|(path, _)| app.host.is_juju() && !is_under_crds(path))
    {
        let manifests = renderer.parse_all(&RenderedFile::of_chart(path, text));
        for manifest in manifests.map_err(Problem::in_charm)? {
            let namespace = manifest.namespace().unwrap_or(&owner.namespace);
            let id = ObjectId::new(
                (manifest.group(), manifest.kind()),
                Some(namespace),
                manifest.name(),
            );
            let labels = &manifest.object["spec"]["template"]["metadata"]["labels"];
            if namespace == owner.namespace && labels[marks::APP_NAME] == *owner.app {
                return Ok(Some(Clash {
                    id,
                    is_of_pods: true,
                }));
            }
            if owner.is_jujus(&id) || owner.is_fatal_under_juju_3(&id) {
                clash = Some(Clash {
                    id,
                    is_of_pods: false,
                });
            }
        }
    }
    Ok(clash)
}
