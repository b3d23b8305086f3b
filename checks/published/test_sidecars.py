"""Charms of our own do what eight published sidecar charms were recorded to do."""

import base64
import hashlib
import json
import re
import shlex
import socket
from email.parser import BytesParser
from http.client import HTTPResponse
from pathlib import Path
from urllib.parse import quote

import pytest
import yaml

from sandbox import MODEL, cluster_after
from sidecar_records import NAMES, OURS, RECORDS, assemble, record, steps_for
from support import differences, kubecharm, read_json

CASES = ["default", "related"]
SETTINGS = {"timeout-scale": 0.02}
# After `update-status`, saves where the containers are, the model's id and each bag of ours.
RECORDER = """
"$1" || exit
[ "$JUJU_HOOK_NAME" = update-status ] || exit 0
app=${JUJU_UNIT_NAME%/*}
echo "$KUBECHARM_CONTAINERS_DIR $JUJU_MODEL_UUID" > "$0/$app/unit"
for endpoint in $(cat "$0/$app/endpoints"); do
    id=$(relation-ids "$endpoint")
    relation-get --format=json -r "$id" --app - "$app" > "$0/$app/$endpoint.app_bag"
    relation-get --format=json -r "$id" - "$JUJU_UNIT_NAME" > "$0/$app/$endpoint.unit_bag"
done
"""
POLICIES = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "authorizationpolicies.security.istio.io"},
    "spec": {
        "group": "security.istio.io",
        "scope": "Namespaced",
        "names": {"kind": "AuthorizationPolicy", "plural": "authorizationpolicies"},
        "versions": [
            {
                "name": "v1",
                "served": True,
                "storage": True,
                "schema": {
                    "openAPIV3Schema": {
                        "type": "object",
                        "x-kubernetes-preserve-unknown-fields": True,
                    }
                },
            }
        ],
    },
}

# Each deliberate difference: the charms, a pattern for the case and the place, and the reason.
DELIBERATE = [
    ("minio admission-webhook", r".*\.files\..*(key\.pem|private\.key)\.mode", "a key is private"),
    ("minio", r"related\.files\..*public\.crt\.mode", "a certificate is no program"),
    ("minio", r"related\.relations\.object-storage\.app_bag\.data\.secure", "it does speak TLS"),
    ("minio admission-webhook", r"related\.excerpts\.Auth.*\.labels", "we have our own marks"),
    (
        "kubeflow-profiles",
        r"related\.ports\.8091",
        "the server stays on 8081, so that is the target",
    ),
    ("argo-controller", r"related\.relations\.s3-credentials\.unit_bag\..*", "nobody reads them"),
    ("jupyter-ui", r".*\.plans\..*\.override", "we merge with the image's service ourselves"),
    ("dex-auth", r"related\.relations\.grafana-dashboard\..*", "it has no dashboard to send"),
]


class Deployment:
    """What one of our charms has done, in the form of the record."""

    def __init__(self, folder, cluster):
        self.folder, self.cluster, self.name = folder, cluster, folder.name
        containers, self.model_uuid = (folder / "unit").read_text().split()
        self.containers = Path(containers)

    def pebble(self, container, path):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(self.containers / container / "pebble.socket"))
            request = f"GET {path} HTTP/1.0\r\nAccept: multipart/form-data\r\n\r\n"
            connection.sendall(request.encode())
            with HTTPResponse(connection) as reply:
                reply.begin()
                return reply.headers["Content-Type"], reply.read()

    def plan(self, container):
        _, body = self.pebble(container, "/v1/plan?format=yaml")
        return yaml.safe_load(json.loads(body)["result"])

    def file(self, container, path):
        _, body = self.pebble(container, f"/v1/files?action=list&path={quote(path)}")
        mode = "0" + json.loads(body)["result"][0]["permissions"]
        kind, body = self.pebble(container, f"/v1/files?action=read&path={quote(path)}")
        message = BytesParser().parsebytes(f"Content-Type: {kind}\r\n\r\n".encode() + body)
        return mode, message.get_payload()[0].get_payload(decode=True).decode()

    def get(self, kind, name):
        groups = {
            "CustomResourceDefinition": "apiextensions.k8s.io",
            "MutatingWebhookConfiguration": "admissionregistration.k8s.io",
            "AuthorizationPolicy": "security.istio.io",
            "Deployment": "apps",
            "StatefulSet": "apps",
        }
        group = "rbac.authorization.k8s.io" if "Role" in kind else groups.get(kind)
        root = f"/apis/{group}/v1" if group else "/api/v1"
        is_global = kind.startswith(("Cluster", "Custom", "Mutating", "Namespace"))
        place = "" if is_global else f"/namespaces/{MODEL}"
        plural = re.sub("y$", "ie", kind.lower()) + "s"
        code, found = self.cluster.request("GET", f"{root}{place}/{plural}/{name}")
        return found if code == 200 else None

    def objects(self):
        arguments = ("--app", self.name, "-n", MODEL, "--kubeconfig", self.cluster.kubeconfig)
        report = json.loads(kubecharm("status", "-o", "json", *arguments))
        found = {
            f"{each['kind']}/{each['name']}" for step in report["steps"] for each in step["objects"]
        }
        labels = f"juju-service-mesh-{self.name}-labels"
        return found | ({f"ConfigMap/{labels}"} if self.get("ConfigMap", labels) else set())

    def bag(self, endpoint, side):
        bag = read_json(self.folder / f"{endpoint}.{side}") or {}
        if "alert_rules" in bag:
            groups = json.loads(bag["alert_rules"]).get("groups", [])
            bag["alert_rules"] = {
                "names": sorted(rule["alert"] for group in groups for rule in group["rules"])
            }
        if "dashboards" in bag:
            bag["dashboards"] = {"names": list(json.loads(bag["dashboards"])["templates"])}
        return bag


def parsed(bag):
    """Other sides parse these, so their spacing and order say nothing."""
    return {
        key: yaml.safe_load(text)
        if isinstance(text, str) and (key == "data" or text.startswith(("{", "[")))
        else text
        for key, text in bag.items()
    }


def comparable(plan):
    """A summary is prose, a command is its words, and Pebble fills in a threshold."""
    for check in plan.get("checks", {}).values():
        check.setdefault("threshold", 3)
    for service in plan["services"].values():
        service.pop("summary", None)
        service["command"] = shlex.split(service["command"])
    return plan


def files_of(ours, got):
    expected, actual = {}, {}
    for container, files in got["files"].items():
        for file in files:
            path = file["path"]
            mode, text = ours.file(container, path)
            if "rendered" in file:
                file["content"] = (RECORDS / ours.name / file["rendered"]).read_text()
            elif "sha256" in file:
                file["content"], text = file["sha256"], hashlib.sha256(text.encode()).hexdigest()
            read = yaml.safe_load if path.endswith(".yaml") else str
            expected[path] = {"mode": file["mode"], "content": read(file["content"])}
            actual[path] = {"mode": mode, "content": read(text)}
    return expected, actual


def excerpts_of(ours, got):
    expected, actual = {}, {}
    for excerpt in got["object_excerpts"] + got["patched_objects"]:
        live = ours.get(excerpt["kind"], excerpt["name"])
        labels = live["metadata"].get("labels", {})
        live["labels"] = {key: labels[key] for key in excerpt.get("labels", {}) if key in labels}
        live["clientConfig"] = live.get("webhooks", [{}])[0].get("clientConfig")
        if "decoded" in excerpt:
            live["decoded"] = {k: base64.b64decode(v).decode() for k, v in live["data"].items()}
        place = f"{excerpt['kind']}/{excerpt['name']}"
        keys = excerpt.keys() - {"kind", "namespace", "name"}
        for side, source in ((expected, excerpt), (actual, live)):
            side[place] = {
                key: parsed(source[key]) if key == "data" else source[key] for key in keys
            }
    return expected, actual


def both_sides(ours, got):
    def of_mesh(metadata):
        return {key: value for key, value in metadata["labels"].items() if "istio" in key}

    def targets(ports):
        return {str(port["port"]): port["targetPort"] for port in ports}

    service = ours.get("Service", ours.name)
    template = ours.get("StatefulSet", ours.name)["spec"]["template"]
    sides = {
        "plans": (
            {name: comparable(plan) for name, plan in got["plans"].items()},
            {name: comparable(ours.plan(name)) for name in got["plans"]},
        ),
        "files": files_of(ours, got),
        "ports": (targets(got["service_ports"]), targets(service["spec"]["ports"])),
        "service_labels": (got["service_labels"], of_mesh(service["metadata"])),
        "pod_labels": (got["statefulset_pod_labels"], of_mesh(template["metadata"])),
        "objects": (
            {f"{each['kind']}/{each['name']}": True for each in got["objects"]},
            dict.fromkeys(ours.objects(), True),
        ),
        "excerpts": excerpts_of(ours, got),
        "relations": (
            {
                endpoint: {side: parsed(bag) for side, bag in bags.items()}
                for endpoint, bags in got["relations"].items()
            },
            {
                endpoint: {side: parsed(ours.bag(endpoint, side)) for side in bags}
                for endpoint, bags in got["relations"].items()
            },
        ),
    }
    return [{key: pair[side] for key, pair in sides.items()} for side in (0, 1)]


# What each of the record's markers for a random value may be.
MARKERS = {
    "<password>": r"\w{30}",
    "<uuid>": r"\w{32}",
    "<bcrypt ": r"\$2b\$10\$.{53}",
    "<certificate: ": r"-----BEGIN CERTIFICATE-----\n.*",
    "<private key: ": r"-----BEGIN PRIVATE KEY-----\n.*",
    "<base64 certificate: ": r"LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0.*",
    "<clusterIP ": r"[\d.]+:8889",
    "10.1.0.5": r"127\.66\.0\.1",
}


def is_random(difference, ours, given):
    if difference.expected == given["model_uuid"]:
        return difference.actual == ours.model_uuid
    return any(
        str(difference.expected).startswith(marker)
        and re.fullmatch(pattern, str(difference.actual), re.DOTALL)
        for marker, pattern in MARKERS.items()
    )


@pytest.fixture(scope="module", params=CASES)
def deployed(request, tmp_path_factory):
    """The case's name, and all eight charms in one model."""
    folder = tmp_path_factory.mktemp(request.param)
    steps = [{"apply": POLICIES}]
    for name in NAMES:
        given = record(name)["cases"][request.param]["given"]
        steps += steps_for(assemble(name, folder), given)
        (folder / name / "endpoints").write_text(" ".join(given["relations"]))
    settings = SETTINGS | {"wrapper": ["/bin/sh", "-c", RECORDER, str(folder)]}
    with cluster_after(steps, folder, folder / NAMES[0], settings) as cluster:
        yield request.param, {name: Deployment(folder / name, cluster) for name in NAMES}


@pytest.mark.parametrize("name", NAMES)
def test_it_does_what_the_python_charm_did(deployed, name):
    case, deployments = deployed
    ours, recorded = deployments[name], record(name)["cases"][case]
    found = differences(*both_sides(ours, recorded["got"]), case)
    found = [each for each in found if not is_random(each, ours, recorded["given"])]
    allowed = [pattern for names, pattern, _ in DELIBERATE if name in names.split()]
    assert [each for each in found if not any(re.match(p, each.path) for p in allowed)] == []
    if case == "related":
        unused = [p for p in allowed if not any(re.match(p, each.path) for each in found)]
        assert unused == []


@pytest.mark.parametrize("name", NAMES)
def test_it_is_short_passes_lint_and_has_the_same_endpoints(name, tmp_path):
    text = (OURS / name / "charm.yaml").read_text()
    assert len(text.splitlines()) <= 80
    kubecharm("-C", assemble(name, tmp_path), "lint")
    spec, theirs = yaml.safe_load(text), record(name)["metadata"]
    for key in ("provides", "requires", "containers", "resources", "storage"):
        assert spec.get(key, {}).keys() == theirs[key].keys()


def test_our_minio_serves_our_argo_controller(tmp_path):
    minio, argo = assemble("minio", tmp_path), assemble("argo-controller", tmp_path)

    def has_key(key):
        secret = {"data": {"secretkey": base64.b64encode(key.encode()).decode()}}
        objects = {"Secret/mlpipeline-minio-artifact": secret}
        return {"expect": {"status": "active", "objects": objects}, "app": argo.name}

    steps = [
        {"deploy": {"trust": True, "config": {"secret-key": "first-password"}}},
        {"deploy": {"charm": str(argo), "trust": True}, "app": argo.name},
        {"integrate": {"endpoint": "object-storage", "with": argo.name}},
        has_key("first-password"),
        {"config": {"secret-key": "second-password"}},
        has_key("second-password"),
        "remove",
        {
            "expect": {"status": "blocked", "present": ["Secret/mlpipeline-minio-artifact"]},
            "app": argo.name,
        },
    ]
    with cluster_after(steps, tmp_path, minio, SETTINGS) as cluster:
        path = f"/api/v1/namespaces/{MODEL}/configmaps/argo-workflow-controller-configmap"
        _, settings = cluster.request("GET", path)
    assert f"endpoint: minio.{MODEL}:9000" in settings["data"]["artifactRepository"]
