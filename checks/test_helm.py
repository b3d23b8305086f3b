"""Charts of our own with the traits of published ones, through the real Helm."""

import json
import os
import subprocess

import pytest

from sandbox import MODEL, cluster_after
from support import by_identity, kubecharm, output_of, render

OBJECTS = """
apiVersion: v1
kind: Secret
metadata: {name: login, namespace: {{ .Release.Namespace }} }
{{- $password := randAlphaNum 20 }}
data:
  password: {{ $password | b64enc }}
  url: {{ printf "http://me:%s@web.%s.svc" $password .Release.Namespace | b64enc }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}-settings}
data:
  colour: {{ .Values.colour }}
  version: {{ .Chart.Version | quote }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: shop
  annotations: {cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/tls}
webhooks:
  - name: shop.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {service: {name: web, namespace: {{ .Release.Namespace }} }}
"""
HOOKS = """
{{ $hooks := dict "second" "pre-install 5" "first" "pre-install -5" "wipe" "pre-delete 0" }}
{{ range $name, $marks := $hooks }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  annotations:
    helm.sh/hook: {{ first (splitList " " $marks) }}
    helm.sh/hook-weight: {{ last (splitList " " $marks) | quote }}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: tool}]}}}
{{ end }}
"""


@pytest.fixture
def chart(tmp_path):
    folder = tmp_path / "chart"
    (folder / "templates").mkdir(parents=True)
    (folder / "Chart.yaml").write_text("{apiVersion: v2, name: shop, version: 1.0.0}")
    (folder / "values.yaml").write_text("colour: red")
    (folder / "templates/objects.yaml").write_text(OBJECTS)
    (folder / "templates/hooks.yaml").write_text(HOOKS)
    return folder


def test_a_chart_keeps_its_values_and_its_password_from_release_to_release(chart, tmp_path):
    values = tmp_path / "mine.yaml"
    values.write_text("colour: blue")
    said = " ".join(
        kubecharm("-C", tmp_path, "init", "shop", "--from", chart, "-f", values).split()
    )
    assert "Left out: Job/wipe" in said
    assert "Secret/login: Helm made up a random value for `password`" in said

    charm = tmp_path / "shop"
    before = by_identity(render(charm, "shop", "team"))
    assert [name for name in before if name.startswith("Job/")] == ["Job/first", "Job/second"]
    assert before["Secret/login"]["stringData"]["url"].endswith("@web.team.svc")
    webhook = before["ValidatingWebhookConfiguration/shop"]
    assert webhook["metadata"]["annotations"]["cert-manager.io/inject-ca-from"] == "team/tls"
    assert webhook["webhooks"][0]["clientConfig"]["service"]["namespace"] == "team"

    assert "has this release already" in kubecharm("-C", charm, "import", chart)
    output_of("helm", "package", chart, "--version", "2.0.0", "-d", tmp_path)
    said = kubecharm("-C", charm, "import", tmp_path / "shop-2.0.0.tgz")
    # The hooks change with every release, so that they run again.
    assert "Changed:\n  ConfigMap/shop-settings\n  Job/first\n  Job/second\n\n" in said
    after = by_identity(render(charm, "shop", "team"))
    assert after["ConfigMap/shop-settings"]["data"] == {"colour": "blue", "version": "2.0.0"}
    assert after["Secret/login"] == before["Secret/login"]


def test_a_chart_that_helm_refuses_writes_nothing(chart, tmp_path):
    (chart / "templates/bad.yaml").write_text('{{ required "set the host" .Values.host }}')
    command = [os.environ["KUBECHARM"], "-C", tmp_path, "init", "shop", "--from", chart]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert "set the host" in result.stderr
    assert not (tmp_path / "shop").exists()


def test_helm_can_be_made_to_forget_a_release_that_was_taken_over(chart, tmp_path):
    kubecharm("-C", tmp_path, "init", "shop", "--from", chart)
    with cluster_after([], tmp_path) as cluster:
        place = ("--kubeconfig", cluster.kubeconfig, "-n", MODEL)
        output_of("helm", "install", "shop", chart, "--no-hooks", *place)
        up = [os.environ["KUBECHARM"], "-C", tmp_path / "shop", "up", *place]
        said = subprocess.run(up, capture_output=True, text=True, check=True).stderr
        remedy = said.partition("kubectl ")[2].partition("\n")[0].split()
        output_of("kubectl", "--kubeconfig", cluster.kubeconfig, *remedy)
        assert json.loads(output_of("helm", "list", "-o", "json", *place)) == []
        path = f"/api/v1/namespaces/{MODEL}/configmaps/shop-settings"
        managers = cluster.request("GET", path)[1]["metadata"]["managedFields"]
        assert [entry["manager"] for entry in managers] == [f"kubecharm/{MODEL}/shop"]


def test_a_description_stays_text(chart, tmp_path):
    about = "Keeps its data in $APP_HOME"
    (chart / "Chart.yaml").write_text(
        json.dumps({"apiVersion": "v2", "name": "shop", "version": "1.0.0", "description": about})
    )
    kubecharm("-C", tmp_path, "init", "shop", "--from", chart)
    assert about in (tmp_path / "shop/charm.yaml").read_text()
