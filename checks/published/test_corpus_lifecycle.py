"""Each published charm goes through `init --from`, `up`, a second `up` and `down`, without Juju."""

import json
import os
import re
import subprocess
from collections.abc import Iterator
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml

from sandbox import MODEL, Cluster, cluster_after
from support import CORPUS, Object, by_identity, kubecharm, read_json, without_built_in_names

CHARMS = sorted(folder.name for folder in CORPUS.iterdir() if folder.is_dir())


class Obstacle(NamedTuple):
    """Why a charm cannot be applied alone, as `up` reports it."""

    code: int
    failed: str
    reason: str


def without_operator(kind: str, name: str) -> Obstacle:
    reason = (
        f"the cluster does not serve {kind} of operator.knative.dev/v1beta1 yet; install its CRD"
    )
    return Obstacle(3, f"{kind}/{name}", reason)


OBSTACLES = {
    "knative-eventing": without_operator("KnativeEventing", "knative-eventing"),
    "knative-serving": without_operator("KnativeServing", "knative-serving"),
    "spark-k8s": Obstacle(
        1,
        "ClusterRoleBinding/kubeflow-spark-k8s-driver-clusterrolebinding",
        "templates/rbac.yaml: .metadata.metadata: field not declared in schema",
    ),
}


@pytest.fixture(scope="module")
def bare(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cluster]:
    """One control plane for all the charms, on which nothing is deployed."""
    with cluster_after([], tmp_path_factory.mktemp("cluster")) as running:
        yield running


@pytest.fixture(scope="module")
def reader(bare: Cluster, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A kubeconfig that may only read, so that a command fails if it tries to write."""
    accounts = f"/api/v1/namespaces/{MODEL}/serviceaccounts"
    rbac = "/apis/rbac.authorization.k8s.io/v1"
    named = {"metadata": {"name": "reader"}}
    rule = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}
    binding = {
        "roleRef": {"kind": "ClusterRole", "name": "reader"},
        "subjects": [{"kind": "ServiceAccount", "name": "reader", "namespace": MODEL}],
    }
    for collection, body in [
        (accounts, named),
        (f"{rbac}/clusterroles", named | {"rules": [rule]}),
        (f"{rbac}/clusterrolebindings", named | binding),
        (f"{accounts}/reader/token", {"spec": {}}),
    ]:
        status, reply = bare.request("POST", collection, body)
        assert status == HTTPStatus.CREATED, reply
    path = tmp_path_factory.mktemp("reader") / "kubeconfig"
    config = bare.kubeconfig.read_text(encoding="utf-8")
    path.write_text(config.replace(bare.token, reply["status"]["token"]), encoding="utf-8")
    return path


def imported(name: str, parent: Path) -> Path:
    """The charm that `init --from` makes, with the context that its Python would pass."""
    kubecharm("-C", parent, "init", name, "--from", CORPUS / name)
    path = parent / name / "charm.yaml"
    spec = yaml.safe_load(path.read_text(encoding="utf-8"))
    context = read_json(CORPUS / name / "context.json")
    spec |= {"name": context.get("app_name", name), "context": without_built_in_names(context)}
    path.write_text(json.dumps(spec, ensure_ascii=False), encoding="utf-8")
    return path.parent


def run(kubeconfig: Path, charm: Path, *args: str, code: int = 0) -> dict[str, Object]:
    """The objects of a command's report, by `Kind/name`."""
    target = ["-C", charm, "--kubeconfig", kubeconfig, "-n", MODEL]
    command = [os.environ["KUBECHARM"], *target, *args, "-o", "json"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
    assert result.returncode == code, result.stderr
    steps = json.loads(result.stdout)["steps"]
    return {f"{item['kind']}/{item['name']}": item for step in steps for item in step["objects"]}


def outcomes(report: dict[str, Object]) -> dict[str, str]:
    return {name: item["outcome"] for name, item in report.items()}


def existing(cluster: Cluster, objects: dict[str, Object]) -> set[str]:
    """Which of the objects the server has."""

    def exists(item: Object) -> bool:
        root = ("/apis/" if "/" in item["apiVersion"] else "/api/") + item["apiVersion"]
        kind = item["kind"].lower()
        plural = kind + "es" if kind.endswith("s") else re.sub("(?<![aeiou])y$", "ie", kind) + "s"
        namespace = item["metadata"].get("namespace") or MODEL
        name = f"{plural}/{item['metadata']['name']}"
        paths = [f"{root}/{name}", f"{root}/namespaces/{namespace}/{name}"]
        return any(cluster.request("GET", path)[0] == HTTPStatus.OK for path in paths)

    return {name for name, item in objects.items() if exists(item)}


@pytest.mark.parametrize("name", CHARMS)
def test_a_charm_goes_up_and_down(name: str, bare: Cluster, reader: Path, tmp_path: Path) -> None:
    charm, obstacle = imported(name, tmp_path), OBSTACLES.get(name)
    objects = by_identity(read_json(CORPUS / name / "objects.json"))
    code, failed = (obstacle.code, {obstacle.failed: "failed"}) if obstacle else (0, {})
    try:
        first = run(bare.kubeconfig, charm, "up", code=code)
        assert outcomes(first) == dict.fromkeys(objects, "created") | failed
        if obstacle:
            message = first[obstacle.failed]["problem"]["message"]
            assert message == f"{obstacle.failed}: {obstacle.reason}"
        assert existing(bare, objects) == objects.keys() - failed.keys()
        # An object that failed is rightly tried again, which takes the right to write.
        second = run(bare.kubeconfig if obstacle else reader, charm, "up", code=code)
        assert outcomes(second) == dict.fromkeys(objects, "unchanged") | failed
    finally:
        removed = run(bare.kubeconfig, charm, "down", "--yes")
    assert {*outcomes(removed).values()} == {"deleted"}
    assert not existing(bare, objects)
