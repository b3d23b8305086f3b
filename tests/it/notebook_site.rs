//! The example Notebook controller, deployed, and running as its Deployment would run it.

use std::{
    fs,
    path::Path,
    sync::{Arc, LazyLock, Mutex, MutexGuard},
};

use kubecharm::sandbox::ControlPlane;
use serde_json::{Value, json};

use crate::{
    fixtures::definition,
    harness::{Charm, Model, ROOT, start_control_plane},
    operator::{Operator, eventually},
    turns,
};

pub const STOPPED: &str = "kubeflow-resource-stopped";
const WORKLOAD: &str = "notebook-controller-workload";

pub struct Site {
    pub operator: Operator,
    pub model: Model,
    charm: Charm,
    arguments: Vec<String>,
    _turn: MutexGuard<'static, ()>,
}

impl Site {
    /// `config` is a YAML map, and `arguments` go to `operate`.
    pub fn new(config: &str, arguments: &[&str]) -> Self {
        // The CRD's name is fixed, and the example's scenario uses it on the shared control plane.
        static OWN: LazyLock<Arc<ControlPlane>> = LazyLock::new(|| start_control_plane(false));
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = turns::take(&TURN);
        let charm = Charm::copy_of(&Path::new(ROOT).join("examples/notebook-controller"));
        let mut model = charm.model_on(OWN.clone(), "");
        if config.contains("use-istio") {
            model.apply(
                &definition("networking.istio.io", "VirtualService", &["v1alpha3"]),
                "istio",
            );
        }
        model.play(&format!(
            "[deploy: {{trust: true, config: {config}}}, expect: {{status: active}}]"
        ));
        let arguments: Vec<_> = arguments.iter().map(ToString::to_string).collect();
        Self {
            operator: operate(&model, &charm, &arguments),
            model,
            charm,
            arguments,
            _turn,
        }
    }

    /// Replaces the controller, as a roll of its Deployment would.
    pub fn restart(&mut self) {
        assert!(self.operator.terminate().success());
        self.operator = operate(&self.model, &self.charm, &self.arguments);
    }

    /// Applies a Notebook with that pod spec.
    pub fn create(&self, name: &str, pod: Value) {
        let notebook = json!({
            "apiVersion": "kubeflow.org/v1", "kind": "Notebook", "metadata": {"name": name},
            "spec": {"template": {"spec": pod}},
        });
        self.model.apply(&notebook, "tenant");
    }

    /// Creates a plain Notebook, and waits until it runs.
    pub fn start(&mut self, name: &str) {
        self.create(name, plain_pod());
        self.expect(
            &format!("Notebook/{name}"),
            json!({"status": {"readyReplicas": 1}}),
        );
        self.condition(name, "Running", None);
    }

    pub fn patch(&mut self, object: &str, merge: Value) {
        self.model
            .play(&json!([{"patch": {"object": object, "merge": merge}}]).to_string());
    }

    pub fn annotate(&mut self, name: &str, key: &str, value: Option<&str>) {
        self.patch(
            &format!("Notebook/{name}"),
            json!({"metadata": {"annotations": {key: value}}}),
        );
    }

    pub fn annotation(&self, name: &str, key: &str) -> Option<String> {
        self.model.get(&format!("Notebook/{name}"))["metadata"]["annotations"][key]
            .as_str()
            .map(Into::into)
    }

    /// Waits until the object has those fields.
    #[track_caller]
    pub fn expect(&mut self, object: &str, fields: Value) {
        self.model
            .play(&json!([{"expect": {"within": "60s", "objects": {object: fields}}}]).to_string());
    }

    /// Waits until that is the newest condition, and returns the status.
    #[track_caller]
    pub fn condition(&self, name: &str, kind: &str, reason: Option<&str>) -> Value {
        eventually(
            &format!("{name} is {kind}, for the reason {reason:?}"),
            || {
                let status = self.model.get(&format!("Notebook/{name}"))["status"].take();
                let newest = &status["conditions"][0];
                (newest["type"] == kind && newest["reason"].as_str() == reason).then_some(status)
            },
        )
    }

    /// Waits for an event about the Notebook, and returns its type.
    #[track_caller]
    pub fn event(&self, name: &str, reason: &str) -> Value {
        eventually(&format!("{name} has the event {reason}"), || {
            let mut events = self.model.list("Event.", "").into_iter();
            let found = events
                .find(|event| event["involvedObject"]["name"] == name && event["reason"] == reason);
            found.map(|mut event| event["type"].take())
        })
    }

    /// The sum of the model's samples of a metric.
    pub fn metric(&self, name: &str) -> f64 {
        let (text, label) = (
            self.operator.get("/metrics"),
            format!("namespace=\"{}\"", self.model.name()),
        );
        let samples = text
            .lines()
            .filter(|line| line.starts_with(&format!("{name}{{")) && line.contains(&label));
        samples
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    }

    #[track_caller]
    pub fn await_metric(&self, name: &str, value: f64) {
        eventually(&format!("{name} is {value}"), || {
            (self.metric(name) == value).then_some(())
        });
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let requests = self.operator.requests();
        let refused: Vec<_> = requests
            .iter()
            .filter(|request| request.status == Some(403))
            .map(|r| &r.path)
            .collect();
        assert!(
            refused.is_empty() || std::thread::panicking(),
            "its role does not allow {refused:?}"
        );
    }
}

pub fn plain_pod() -> Value {
    json!({"containers": [{"name": "server", "image": "jupyter"}]})
}

/// With the Deployment's service account, settings and arguments, but for the address and the file's path.
fn operate(model: &Model, charm: &Charm, more: &[String]) -> Operator {
    let pod = model.get(&format!("Deployment/{WORKLOAD}"))["spec"]["template"]["spec"].take();
    let account = pod["serviceAccountName"].as_str().unwrap();
    let settings = model.get(&format!("ConfigMap/{WORKLOAD}"));
    fs::write(
        model.dir().join("config.yaml"),
        settings["data"]["config.yaml"].as_str().unwrap(),
    )
    .unwrap();
    let container = &pod["containers"][0];
    let mount = container["volumeMounts"][0]["mountPath"].as_str().unwrap();
    let deployed = container["args"]
        .as_array()
        .unwrap()
        .iter()
        .map(|argument| argument.as_str().unwrap());
    let deployed =
        deployed.filter(|argument| *argument != "operate" && !argument.starts_with("--listen="));
    let deployed: Vec<_> = deployed
        .map(|argument| argument.replace(mount, model.dir().to_str().unwrap()))
        .collect();
    let arguments: Vec<_> = deployed.iter().chain(more).map(String::as_str).collect();
    Operator::start_as(model, charm.path(), &model.token(account), &arguments)
}
