//! Someone else's release as the files under `templates/upstream/`.
//!
//! A [`Release`] is read from its `origin`, perhaps through `helm`. Its objects move to the application's
//! `namespace`, fall into `phases`, and each becomes a `template`. `new_charm` writes a charm around
//! them, and `update` swaps them into one that exists, and gives the `changes`.
//!
//! The same release gives the same files. Of the author's files, only the `steps` of `charm.yaml` are
//! ever edited. Whatever is left out, or may not work, is said.

mod changes;
mod helm;
mod namespace;
mod new_charm;
mod objects;
mod origin;
mod phases;
mod random;
mod steps;
mod template;
mod update;

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use objects::{HOME, name_of};

pub use self::{changes::Changes, new_charm::draft, origin::Origin, update::update};
use self::{helm::Chart, phases::Phase};
use crate::{
    charm::Upstream,
    engine::{ObjectId, Owner},
    render::Manifest,
};

struct Release {
    objects: Vec<Manifest>,
    /// If Helm rendered it.
    chart: Option<Chart>,
    /// The fields that Helm fills anew each time.
    random: Vec<random::Field>,
    advice: Vec<String>,
}

/// What a release adds to a charm.
struct Layout {
    phases: Vec<Phase>,
    /// By their paths under the release's folder.
    templates: BTreeMap<String, String>,
}

impl Release {
    fn read(charm: &str, origin: &Origin, upstream: &Upstream) -> Result<Self> {
        let mut release = Self {
            objects: Vec::new(),
            chart: None,
            random: Vec::new(),
            advice: Vec::new(),
        };
        let mut again = None;
        if let Origin::Chart { chart, version } = origin {
            ensure!(
                upstream.namespace.is_none(),
                "a chart is rendered for the application's namespace, so it takes no other"
            );
            let helm = helm::Call {
                chart,
                version: version.as_deref(),
                release: upstream.release.as_deref().unwrap_or(charm),
                values: &upstream.values,
            };
            release.objects = helm.render()?;
            again = Some(helm.render()?);
            release.chart = Some(helm.describe()?);
        } else {
            release.objects = origin.manifests(&mut release.advice)?;
            let home = upstream.namespace.as_deref();
            namespace::move_home(&mut release.objects, home, &mut release.advice)?;
        }
        phases::leave_out_others(&mut release.objects, &mut release.advice);
        ensure!(
            !release.objects.is_empty(),
            "{origin} holds no Kubernetes manifests"
        );
        namespace::settle(&mut release.objects, &mut release.advice);
        if let Some(mut again) = again {
            phases::leave_out_others(&mut again, &mut Vec::new());
            namespace::settle(&mut again, &mut Vec::new());
            release.random = random::between(&release.objects, &again);
        }
        let advice = random::advice(&release.objects, &release.random, release.chart.is_some());
        release.advice.extend(advice);
        Ok(release)
    }

    fn layout(&self) -> Result<Layout> {
        let phases = phases::of(&self.objects, self.chart.is_some())?;
        let digest = random::digest_without(&self.objects, &self.random);
        let templates = template::all(&phases, &digest);
        Ok(Layout { phases, templates })
    }

    /// Those of its objects and pods that Juju would take for its own, were the application so named.
    fn clashes_as(&self, app: &str) -> Vec<String> {
        let owner = Owner::new(HOME, app);
        let mut clashes = Vec::new();
        for manifest in &self.objects {
            let namespace = manifest.namespace().unwrap_or(HOME);
            let id = ObjectId::new(
                (manifest.group(), manifest.kind()),
                Some(namespace),
                manifest.name(),
            );
            let labels = &manifest.object["spec"]["template"]["metadata"]["labels"];
            if owner.is_jujus(&id) || owner.is_fatal_under_juju_3(&id) {
                clashes.push(name_of(manifest));
            } else if namespace == HOME && labels["app.kubernetes.io/name"] == app {
                clashes.push(format!("the pods of {}", name_of(manifest)));
            }
        }
        clashes
    }

    /// A name for the application under which Juju and the release keep out of each other's way.
    /// If that is not the charm's, the advice says so.
    fn choose_app(&mut self, charm: &str) -> String {
        let clashes = self.clashes_as(charm);
        if clashes.is_empty() {
            return charm.to_owned();
        }
        let mut app = format!("{charm}-k8s");
        while !self.clashes_as(&app).is_empty() {
            app += "-app";
        }
        self.advice.push(format!(
            "In an application named {charm}, Juju would take these for its own: {}. \
             Name the application otherwise: juju deploy ./{charm}.charm {app} --trust",
            clashes.join(", ")
        ));
        app
    }
}
