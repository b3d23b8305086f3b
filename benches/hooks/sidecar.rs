//! A sidecar charm with CRDs and five relations, alone and in a model of ten.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::Result;
use kubecharm::sandbox::{ControlPlane, JujuVersion, Model, Player};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    KUBECHARM,
    charms::hooks_of,
    python, settings,
    table::{Sample, Table, Task},
    timing::quiet,
    work::{self, Work},
};

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/sidecar");
const TEMPLATES: [&str; 3] = ["access.yaml.j2", "config.yaml.j2", "layer.yaml.j2"];
const APPLICATIONS: usize = 10;

pub struct Contest {
    /// Each contender's name and `.charm`.
    charms: Vec<(&'static str, PathBuf)>,
    dir: TempDir,
}

impl Contest {
    pub fn new(with_python: bool) -> Result<Self> {
        let dir = TempDir::new()?;
        let mut files = vec![("templates/crds.yaml.j2".to_owned(), definitions()?)];
        let templates = TEMPLATES.map(|name| format!("templates/{name}"));
        for name in templates
            .into_iter()
            .chain(["charm.yaml".into(), "config.yaml".into()])
        {
            files.push((
                name.clone(),
                fs::read_to_string(Path::new(SOURCE).join(name))?,
            ));
        }
        fs::create_dir(dir.path().join("templates"))?;
        for (name, text) in &files {
            fs::write(dir.path().join(name), text)?;
        }
        let [ours, theirs] = ["kubecharm.charm", "python.charm"].map(|name| dir.path().join(name));
        work::pack(dir.path(), &ours)?;

        let read = |name| {
            anyhow::Ok(serde_yaml::from_slice::<Value>(&fs::read(
                dir.path().join(name),
            )?)?)
        };
        let spec = read("charm.yaml")?;
        let keys = [
            "name",
            "summary",
            "description",
            "containers",
            "resources",
            "provides",
            "requires",
        ];
        files.retain(|(name, _)| name.starts_with("templates/"));
        let metadata: Value = keys.iter().map(|key| (*key, spec[key].clone())).collect();
        let options = &read("config.yaml")?["options"];
        let floor = python::Charm {
            dispatch: "#!/bin/sh\n",
            source: "",
            metadata: metadata.clone(),
            options,
            files: Vec::new(),
        };
        floor.pack(&dir.path().join("floor.charm"))?;
        let baseline = python::Charm {
            dispatch: python::DISPATCH,
            source: include_str!("../python-charm/sidecar.py"),
            metadata,
            options,
            files,
        };
        baseline.pack(&theirs)?;
        let mut charms = vec![("kubecharm", ours)];
        charms.extend(with_python.then_some(("Python", theirs)));
        Ok(Self { charms, dir })
    }

    /// Writes each charm that the benchmark on a real Juju deploys, as `NAME.charm`.
    pub fn write_charms(&self, out: &Path) -> Result<()> {
        fs::create_dir_all(out)?;
        for name in ["kubecharm.charm", "python.charm", "floor.charm"] {
            fs::copy(self.dir.path().join(name), out.join(name))?;
        }
        python::add_packages(&out.join("python.charm"))?;
        let backends = python::Charm {
            dispatch: include_str!("../sidecar/backends"),
            source: "",
            metadata: json!({
                "name": "backends",
                "summary": "Stands for PostgreSQL, Loki and Prometheus",
                "description": "The other side of the sidecar charm's relations.",
                "assumes": ["k8s-api"],
                "provides": {"database": "postgresql_client", "logging": "loki_push_api"},
                "requires": {"metrics": "prometheus_scrape"},
            }),
            options: &Value::Null,
            files: Vec::new(),
        };
        backends.pack(&out.join("backends.charm"))
    }

    /// Hooks with nothing to do. The application's neighbour is only there to be related to.
    pub async fn idle(&self, runs: usize, table: &mut Table) -> Result<()> {
        for is_counted in [true, false] {
            let mut players = Vec::new();
            for (contender, charm) in &self.charms {
                let mut player = self.player(is_counted).await?;
                player.play(&scenario(charm, 2)).await?;
                players.push((*contender, player));
            }
            players.push(("Floor", self.floor(is_counted).await?));
            for _ in 0..if is_counted { 1 } else { runs } {
                for (task, hook) in [
                    (Task::Idle, "config-changed"),
                    (Task::UpdateStatus, "update-status"),
                ] {
                    for (contender, player) in &players {
                        let (model, hooks) = (player.model(), [("app0", 0, hook)]);
                        let ran = hooks_of(model, "app0", model.run_hooks(&hooks)).await?;
                        table.add(task, contender, Sample::of_hooks(&ran, is_counted)?);
                    }
                }
            }
        }
        Ok(())
    }

    /// Every hook from the first deploy on, one after another.
    pub async fn whole_model(&self, runs: usize, table: &mut Table) -> Result<()> {
        for run in 0..runs {
            for (contender, charm) in &self.charms {
                let mut player = self.player(false).await?;
                quiet().await?;
                let hooks = player.play(&scenario(charm, APPLICATIONS)).await?;
                table.add(
                    Task::WholeModel,
                    contender,
                    Sample::of_hooks(&hooks, false)?,
                );
                let installs = hooks.iter().filter(|hook| hook.hook == "install");
                let installs = Sample::of_hooks(&Vec::from_iter(installs.cloned()), false)?;
                table.add(Task::ModelInstalls, contender, installs);
                if run == 0 {
                    let calls: usize = hooks.iter().map(|hook| hook.tool_calls.len()).sum();
                    table.notes.push(format!(
                        "{contender} ran {} hooks in the model, which called {calls} hook tools.",
                        hooks.len()
                    ));
                }
            }
        }
        Ok(())
    }

    /// A unit whose `dispatch` starts the hook tools of kubecharm's `update-status` all at once, and does no more.
    async fn floor(&self, is_counted: bool) -> Result<Player> {
        let mut player = self.player(is_counted).await?;
        player.play(&scenario(&self.charms[0].1, 2)).await?;
        let model = player.model();
        let idle = model.run_hooks(&[("app0", 0, "update-status")]).await?;
        let mut script = "#!/bin/sh\n".to_owned();
        for call in idle.iter().flat_map(|hook| &hook.tool_calls) {
            script += &format!("{} '{}' >/dev/null &\n", call.tool, call.args.join("' '"));
        }
        let dispatch = model.charm_dir("app0", 0).join("dispatch");
        // Other units link to the same file.
        fs::remove_file(&dispatch)?;
        fs::write(&dispatch, script + "wait\n")?;
        fs::set_permissions(dispatch, Permissions::from_mode(0o755))?;
        Ok(player)
    }

    /// On a control plane of its own.
    async fn player(&self, is_counted: bool) -> Result<Player> {
        let mut settings = settings(is_counted)?;
        // An older Pebble counts no successes, so each start would have to wait out a check's period.
        settings.juju_version = JujuVersion(3, 6, 14);
        // Only Pebble's times shrink, so that it answers at once.
        settings.timeout_scale = Some(0.001);
        settings
            .env
            .insert("KUBECHARM_TIMEOUT_SCALE".into(), "1".into());
        let control_plane = ControlPlane::start(KUBECHARM.as_ref(), false).await?;
        let model = Model::new(control_plane, settings).await?;
        Ok(Player::new(model, self.dir.path(), None, |_| {}))
    }
}

/// Two of the root charm's CRDs, in a group of the application's own.
fn definitions() -> Result<String> {
    let root = Work::load(env!("CARGO_MANIFEST_DIR").as_ref())?;
    let mut text = String::new();
    for definition in root.definitions()?.iter().take(2) {
        text += &format!("---\n{}", serde_yaml::to_string(definition)?);
    }
    Ok(text.replace("kubeflow.org", "{{ app_name }}.example"))
}

/// The applications form a ring, and each has a database, Loki and Prometheus. It ends by checking
/// that the work was done.
fn scenario(charm: &Path, count: usize) -> String {
    let (mut deploys, mut relations, mut checks) = (Vec::new(), Vec::new(), Vec::new());
    for number in 0..count {
        let [app, next] = [number, (number + 1) % count].map(|number| format!("app{number}"));
        let secret = format!("user-of-{app}");
        let user = json!({"username": app, "password": "open-sesame"});
        let database = json!({"endpoints": "db:5432", "secret-user": format!("secret:{secret}")});
        let loki = json!({"endpoint": r#"{"url": "http://loki.example/push"}"#});
        deploys.push(json!({"app": app, "deploy": {"charm": charm, "trust": true}}));
        relations.push(json!({"app": app, "secret": {"name": secret, "content": user}}));
        for relation in [
            json!({"endpoint": "upstream", "with": format!("{next}:api")}),
            json!({"endpoint": "database", "remote": "postgres", "app-data": database}),
            json!({"endpoint": "logging", "remote": "loki", "units": [loki]}),
            json!({"endpoint": "metrics", "remote": "prometheus", "app-data": {}}),
        ] {
            relations.push(json!({"app": app, "integrate": relation}));
        }
        let settings = json!({"upstream": format!("{next}:8080"), "database": user});
        let container = json!({
            "services": {"server": "active"},
            "plan": {"log-targets": {"loki/0": {"type": "loki"}}},
            "files": {"/etc/server/config.yaml": {"content": settings}},
        });
        let role = format!("ClusterRole/{app}-server");
        checks.push(json!({"app": app, "expect": {"status": "active", "container": container, "present": [role]}}));
    }
    json!([deploys, relations, checks].concat()).to_string()
}
