"""`try --cluster` leaves the cluster as it found it."""

import pytest

from .bench import finish, until
from .charms import ACTIVE, DEPLOY, charm_of, named, pod, service, serving, workload
from node.images import IDLE

pytestmark = pytest.mark.alone

RBAC = "rbac.authorization.k8s.io/v1"
# The cluster makes and drops these by itself.
RESTLESS = ("events", "events.events.k8s.io", "componentstatuses")
HEARTBEATS = "kube-node-lease"


def everything(bench):
    kinds = bench.kubectl("api-resources", "--verbs=list", "-o=name").split()
    found = bench.get(",".join(kind for kind in kinds if kind not in RESTLESS), "--all-namespaces")
    return {
        (item["kind"], *(item["metadata"].get(key) for key in ("namespace", "name", "uid")))
        for item in found
        if item["metadata"].get("namespace") != HEARTBEATS
    }


def far_reaching(bench, script):
    """A charm, and steps that leave it deployed. Both make objects outside the model."""
    elsewhere = named("ConfigMap", bench.namespace)
    elsewhere["metadata"]["namespace"] = "default"
    kept = named("Namespace", f"{bench.namespace}-kept")
    kept["metadata"]["annotations"] = {"kubecharm/keep": "true"}
    web = workload("web", pod(bench.own_image("web", script)))
    objects = [kept, elsewhere, named("ClusterRole", bench.namespace, RBAC), web, service("web")]
    steps = [{"apply": named("ClusterRole", "$MODEL-applied", RBAC)}, DEPLOY, ACTIVE]
    return charm_of(bench, objects), steps


def test_nothing_is_left_after_success(bench):
    before = everything(bench)
    bench.play(*far_reaching(bench, serving("hello"))).exits(0)
    assert everything(bench) == before


def test_nothing_is_left_after_ctrl_c_during_a_hook(bench):
    before = everything(bench)
    # It never listens, so the first hook is still waiting when the signal comes.
    charm, steps = far_reaching(bench, IDLE)
    arguments = (
        "-C",
        charm,
        "try",
        bench.scenario(steps),
        "--cluster",
        "--yes",
        "-n",
        bench.namespace,
    )
    with bench.temporary_folder() as folder:
        # A process has another id inside the node, so it must tell its own.
        telling_id = ("env", f"TMPDIR={folder}", "sh", "-c", 'echo $$; exec "$@"', "sh")
        process = bench.start(*telling_id, bench.executable, *arguments)
        pid = process.stdout.readline().strip()
        running = "--field-selector=status.phase=Running"
        until("a pod runs", lambda: process.poll() is not None or bench.get("pods", running))
        assert process.poll() is None, finish(process).output
        bench.run("sh", "-c", f"kill -INT {pid}").exits(0)
        output = finish(process).exits(130)
        assert everything(bench) == before, output
        assert bench.run("ls", "-A", folder).exits(0) == ""
