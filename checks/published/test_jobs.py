"""On a real API server, the root charm's CRDs keep sample jobs whole and refuse malformed ones."""

import pytest
import yaml

from sandbox import MODEL, Cluster
from support import SAMPLES, Object, assert_same

pytestmark = pytest.mark.parametrize(
    "kind", ["jaxjob", "paddlejob", "pytorchjob", "tfjob", "xgboostjob"]
)


def sample(kind: str) -> Object:
    job: Object = yaml.safe_load((SAMPLES / f"{kind}.yaml").read_text(encoding="utf-8"))
    return job


def replica_specs(job: Object) -> Object:
    [specs] = [value for name, value in job["spec"].items() if name.endswith("ReplicaSpecs")]
    return dict(specs)


def collection(kind: str) -> str:
    return f"/apis/kubeflow.org/v1/namespaces/{MODEL}/{kind}s"


def test_a_sample_round_trips_whole(kind: str, cluster: Cluster) -> None:
    job = sample(kind)
    code, reply = cluster.request("POST", collection(kind), job)
    assert code == 201, reply
    _, stored = cluster.request("GET", f"{collection(kind)}/{job['metadata']['name']}")

    # The one default of the published CRDs that the samples leave to the server.
    for replica in replica_specs(job).values():
        for container in replica["template"]["spec"]["containers"]:
            for port in container.get("ports", []):
                port.setdefault("protocol", "TCP")
    assert_same(job["spec"], stored["spec"])


def test_replicas_in_words_are_refused(kind: str, cluster: Cluster) -> None:
    job = sample(kind)
    job["metadata"]["name"] = "malformed"
    replica_specs(job)["Worker"]["replicas"] = "two"
    code, reply = cluster.request("POST", collection(kind), job)
    assert code == 422, reply
    assert "Worker.replicas in body must be of type integer" in reply["message"]
