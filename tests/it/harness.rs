//! Blocking helpers around the sandbox, so that tests are plain `#[test]` functions.
//!
//! ```ignore
//! let charm = Charm::of_templates(&[("map.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}")]);
//! let mut model = charm.model();
//! let hooks = model.play("[deploy: {trust: true}, expect: {status: active, present: [ConfigMap/a]}]");
//! ```
//!
//! Tests share a cluster: put `$MODEL` (in scenarios) or `namespace` (in templates) into the names
//! of cluster-scoped objects and API groups, and write a custom kind as `Kind.group`.
//! An expectation that excuses a failure must be in the same `play` as the step that fails.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
    process::Command,
    rc::Rc,
    sync::{
        Arc, LazyLock, Mutex, MutexGuard,
        atomic::{AtomicUsize, Ordering},
    },
};

use kubecharm::sandbox::{self, ControlPlane, HookRun, Player, Scenario, Session};
use serde_json::Value;
use tempfile::TempDir;
use tokio::runtime::Runtime;
use zip::{ZipWriter, write::SimpleFileOptions};

use crate::turns;

pub const EXECUTABLE: &str = env!("CARGO_BIN_EXE_kubecharm");
/// The folder of the Training Operator charm.
pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
static SHARED: LazyLock<Arc<ControlPlane>> = LazyLock::new(|| start_control_plane(false));
static SHARED_WITH_WEBHOOKS: LazyLock<Arc<ControlPlane>> =
    LazyLock::new(|| start_control_plane(true));

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.block_on(future)
}

/// For a test that stops the API server. Others should share one.
pub fn start_control_plane(webhook_admission: bool) -> Arc<ControlPlane> {
    turns::start_work();
    block_on(ControlPlane::start(
        Path::new(EXECUTABLE),
        webhook_admission,
    ))
    .unwrap()
}

/// A temporary charm folder.
pub struct Charm(Rc<TempDir>);

impl Charm {
    /// From paths and their text, which may be indented.
    pub fn new(files: &[(&str, &str)]) -> Self {
        turns::start_work();
        let charm = Self(Rc::new(TempDir::new().unwrap()));
        files
            .iter()
            .for_each(|(path, text)| charm.write(path, text));
        charm
    }

    /// A charm named `app`, whose one step has whatever is under `templates/`. They print as in Python.
    pub fn of_templates(templates: &[(&str, &str)]) -> Self {
        let spec = "{name: app, summary: s, description: d, autoescape: false, steps: [{name: all, templates: ['*']}]}";
        let charm = Self::new(&[("charm.yaml", spec)]);
        templates
            .iter()
            .for_each(|(name, text)| charm.write(&format!("templates/{name}"), text));
        charm
    }

    pub fn copy_of(folder: &Path) -> Self {
        let charm = Self::new(&[]);
        for file in walkdir::WalkDir::new(folder)
            .into_iter()
            .map(Result::unwrap)
            .filter(|file| file.path().is_file())
        {
            let name = file.path().strip_prefix(folder).unwrap().to_str().unwrap();
            charm.write(name, &fs::read_to_string(file.path()).unwrap());
        }
        charm
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// The next `deploy` or `refresh` sees the change.
    pub fn write(&self, path: &str, text: &str) {
        let path = self.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, dedent(text)).unwrap();
    }

    pub fn remove(&self, path: &str) {
        fs::remove_file(self.path().join(path)).unwrap();
    }

    /// Writes into the folder a `.charm` that is not kubecharm's, such as one run by a script.
    pub fn write_archive(&self, name: &str, files: &[(&str, &str)]) {
        let mut zip = ZipWriter::new(File::create(self.path().join(name)).unwrap());
        let manifest = ("manifest.yaml", "bases: [{name: ubuntu, channel: '24.04'}]");
        let has_manifest = files.iter().any(|(path, _)| *path == manifest.0);
        for (path, text) in files.iter().chain((!has_manifest).then_some(&manifest)) {
            zip.start_file(*path, SimpleFileOptions::default().unix_permissions(0o755))
                .unwrap();
            zip.write_all(dedent(text).as_bytes()).unwrap();
        }
        zip.finish().unwrap();
    }

    /// A fresh model that deploys this charm.
    pub fn model(&self) -> Model {
        self.model_with("")
    }

    /// `settings` are a scenario's, on one line: `"juju-version: 3.6.9, timeout-scale: 0.1"`.
    pub fn model_with(&self, settings: &str) -> Model {
        Model::new(Source::Temporary(self.0.clone()), settings, None)
    }

    pub fn model_on(&self, control_plane: Arc<ControlPlane>, settings: &str) -> Model {
        Model::new(
            Source::Temporary(self.0.clone()),
            settings,
            Some(control_plane),
        )
    }

    /// The executable, pointed at this charm.
    pub fn command(&self) -> Command {
        let mut command = Command::new(EXECUTABLE);
        command.arg("-C").arg(self.path()).env("NO_COLOR", "1");
        command
    }
}

/// A model for the Training Operator. Its cluster-scoped names are fixed, so this waits until no
/// other test has one; [`Model::sibling`] gives a second.
pub fn root_model() -> Model {
    root_model_with("")
}

pub fn root_model_with(settings: &str) -> Model {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = Rc::new(turns::take(&TURN));
    Model::new(Source::Root { _turn: turn }, settings, None)
}

/// Dropping it deletes the cluster-scoped objects that it created.
pub struct Model {
    player: Player,
    source: Source,
}

/// A model's charm, held for as long as the model lives.
#[derive(Clone)]
enum Source {
    Temporary(Rc<TempDir>),
    Root { _turn: Rc<MutexGuard<'static, ()>> },
}

impl Model {
    fn new(source: Source, settings: &str, control_plane: Option<Arc<ControlPlane>>) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        turns::start_work();
        let mut settings = Scenario::parse(&format!("{{steps: [], {settings}}}"))
            .unwrap()
            .settings;
        if settings.model == sandbox::Settings::default().model {
            settings.model = format!("test{}", COUNT.fetch_add(1, Ordering::Relaxed));
        }
        let shared = if settings.webhook_admission {
            &SHARED_WITH_WEBHOOKS
        } else {
            &SHARED
        };
        let control_plane = control_plane.unwrap_or_else(|| Arc::clone(shared));
        let model = block_on(sandbox::Model::new(control_plane, settings)).unwrap();
        let folder = match &source {
            Source::Temporary(folder) => folder.path(),
            Source::Root { .. } => Path::new(ROOT),
        };
        Self {
            player: Player::new(model, folder, None, |text| println!("{text}")),
            source,
        }
    }

    /// Another model for the same charm, in the same cluster.
    pub fn sibling(&self) -> Self {
        let control_plane = self.control_plane().clone();
        let settings = format!(
            "webhook-admission: {}",
            control_plane.has_webhook_admission()
        );
        Self::new(self.source.clone(), &settings, Some(control_plane))
    }

    /// Plays a list of steps, and returns the hooks that ran.
    #[track_caller]
    pub fn play(&mut self, steps: &str) -> Vec<HookRun> {
        let first = self.hook_count();
        match self.try_play(steps) {
            Ok(hooks) => hooks,
            Err(error) => {
                let log = self
                    .hooks_since(first)
                    .last()
                    .map(HookRun::debug_log)
                    .unwrap_or_default();
                panic!("{error:#}\n\nThe last hook's log:\n{log}")
            }
        }
    }

    pub fn try_play(&mut self, steps: &str) -> anyhow::Result<Vec<HookRun>> {
        block_on(self.player.play(&dedent(steps)))
    }

    /// The object `Kind/name` or `Kind/namespace/name`.
    #[track_caller]
    pub fn get(&self, object: &str) -> Value {
        self.find(object)
            .unwrap_or_else(|| panic!("{object} does not exist"))
    }

    pub fn find(&self, object: &str) -> Option<Value> {
        block_on(
            self.cluster()
                .get(&object.replace("$MODEL", self.name()).parse().unwrap()),
        )
        .unwrap()
    }

    pub fn list(&self, kind: &str, selector: &str) -> Vec<Value> {
        block_on(
            self.cluster()
                .list(&kind.replace("$MODEL", self.name()), selector),
        )
        .unwrap()
    }

    pub fn apply(&self, object: &Value, manager: &str) -> Value {
        block_on(self.player.model().apply(object, manager)).unwrap()
    }

    /// Creates an object of the core group with a service account's own token.
    pub fn create_as(&self, account: &str, plural: &str, object: &Value) {
        let path = format!("/api/v1/namespaces/{}/{plural}", self.namespace());
        let request = http::Request::post(path)
            .header("content-type", "application/json")
            .body(object.to_string().into_bytes());
        let token = self.token(account);
        block_on(async {
            let client = self
                .control_plane()
                .endpoint()
                .client(Some(&token))
                .unwrap();
            client.request::<Value>(request.unwrap()).await.unwrap();
        });
    }

    /// What the API server has at a path.
    pub fn read(&self, path: &str) -> Value {
        let request = http::Request::get(path).body(Vec::new()).unwrap();
        block_on(self.cluster().client().request(request)).unwrap()
    }

    pub fn token(&self, account: &str) -> String {
        block_on(self.token_of(account)).unwrap()
    }

    /// What a charm folder renders in this model with the `KEY=VALUE` options, by each object's name in scenarios.
    pub fn render(&self, folder: &Path, options: &[&str]) -> BTreeMap<String, Value> {
        let mut command = Command::new(EXECUTABLE);
        command
            .arg("-C")
            .arg(folder)
            .args(["render", "-o", "json", "-n", self.name()]);
        let output = command
            .args(options.iter().flat_map(|option| ["--set", option]))
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        let named = |object: Value| {
            let text = |pointer| object.pointer(pointer).and_then(Value::as_str);
            let group = text("/apiVersion")
                .unwrap()
                .split_once('/')
                .map(|(group, _)| format!(".{group}"));
            let namespace = text("/metadata/namespace").filter(|name| *name != self.name());
            let kind = format!("{}{}", text("/kind").unwrap(), group.unwrap_or_default());
            let parts: Vec<_> = [Some(&*kind), namespace, text("/metadata/name")]
                .into_iter()
                .flatten()
                .collect();
            (parts.join("/"), object)
        };
        serde_json::from_slice::<Vec<Value>>(&output.stdout)
            .unwrap()
            .into_iter()
            .map(named)
            .collect()
    }

    /// An administrator's kubeconfig that goes through the model's proxy while the session lives.
    pub fn connect(&self) -> (PathBuf, Session) {
        let session = block_on(async { self.proxy().open() }).unwrap();
        let path = self
            .dir()
            .join(format!("kubeconfig-{}", session.endpoint().port));
        fs::write(
            &path,
            session
                .endpoint()
                .kubeconfig(self.control_plane().admin_token(), self.namespace()),
        )
        .unwrap();
        (path, session)
    }
}

impl std::ops::Deref for Model {
    type Target = sandbox::Model;

    fn deref(&self) -> &Self::Target {
        self.player.model()
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        if let Err(error) = block_on(self.clean_up()) {
            println!("cannot clean up after {}: {error:#}", self.name());
        }
    }
}

/// Removes the first line if it is empty, and then the indentation that all lines share.
fn dedent(text: &str) -> String {
    let Some(text) = text.strip_prefix('\n') else {
        return text.into();
    };
    let filled = text.lines().filter(|line| !line.trim().is_empty());
    let indent = filled
        .map(|line| line.len() - line.trim_start_matches(' ').len())
        .min()
        .unwrap_or(0);
    text.trim_end_matches(' ')
        .lines()
        .flat_map(|line| [line.get(indent..).unwrap_or(""), "\n"])
        .collect()
}
