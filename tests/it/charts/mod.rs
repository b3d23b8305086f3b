//! A charm that holds a Helm chart, through the real Helm. The charts are small ones of our own.

mod hooks;
mod packing;
mod random;
mod rendering;

use base64::prelude::{BASE64_STANDARD, Engine as _};

use crate::{
    fixtures::workload,
    harness::{Charm, Model},
    output::Run,
};

const SETTINGS: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  labels: {a: first, a: last}
data:
  colour: {{ .Values.colour }}
  install: {{ .Release.IsInstall | quote }}
  release: {{ .Release.Name }}
  namespace: {{ .Release.Namespace | upper }}
"#;

const LOGIN: &str = r#"
{{- $password := .Values.password | default (randAlphaNum 20) }}
apiVersion: v1
kind: Secret
metadata: {name: login}
data:
  password: {{ $password | b64enc }}
  config: {{ printf "colour=%s\nurl=db://me:%s@db\nsalt=%s\n" .Values.colour $password (randAlphaNum 12) | b64enc }}
"#;

/// The charm `app`, as `init` makes it of a chart with these templates.
fn charm_of(templates: &[(&str, &str)]) -> Charm {
    let parent = Charm::new(&[
        (
            "source/Chart.yaml",
            "{apiVersion: v2, name: app, version: 1.0.0, description: Keeps it in $APP_HOME}",
        ),
        (
            "source/values.yaml",
            "{colour: red, image: 'shop.example/web:1'}",
        ),
    ]);
    for (path, text) in templates {
        let folder = if path.contains('/') {
            "source"
        } else {
            "source/templates"
        };
        parent.write(&format!("{folder}/{path}"), text);
    }
    parent
        .command()
        .args(["init", "app", "--from"])
        .arg(parent.path().join("source"))
        .succeeds();
    Charm::copy_of(&parent.path().join("app"))
}

/// A workload of a chart. `marks` adds to its metadata.
fn chart_workload(kind: &str, name: &str, marks: &str) -> String {
    let object = workload(kind, "").replace("{name: web}", &format!("{{name: {name}, {marks}}}"));
    format!(
        "\n---\n{}\n",
        object.replace("$VALUE", "{{ .Values.image }}")
    )
}

fn hook(name: &str, events: &str, more: &str) -> String {
    chart_workload(
        "Job",
        name,
        &format!("annotations: {{helm.sh/hook: '{events}', {more}}}"),
    )
}

fn secret_value(model: &Model, name: &str, key: &str) -> String {
    let secret = model.get(&format!("Secret/{name}"));
    String::from_utf8(
        BASE64_STANDARD
            .decode(secret["data"][key].as_str().unwrap())
            .unwrap(),
    )
    .unwrap()
}

/// The Helm that the executable uses.
fn helm() -> std::path::PathBuf {
    kubecharm::sandbox::helm().unwrap()
}
