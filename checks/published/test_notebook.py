"""The example Notebook controller, with the published CRD and samples and a real Jupyter server."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

import pytest
import websocket
import yaml

from sandbox import MODEL, Cluster, Step, cluster_after
from support import CRD, ROOT, SAMPLES, Object, eventually, operating, render

CHARM = ROOT / "examples" / "notebook-controller"
APP = "notebook-controller"
NOTEBOOKS = f"/apis/kubeflow.org/v1/namespaces/{MODEL}/notebooks"
STOPPED = "kubeflow-resource-stopped"
ACTIVITY = "notebooks.kubeflow.org/last-activity"
IDLE_SECONDS = 6


@pytest.fixture(scope="module")
def cluster(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cluster]:
    """A control plane with the published CRD in place of the charm's, and the charm's RBAC."""
    access = [
        item
        for item in render(CHARM, APP, MODEL)
        if item["kind"].endswith(("Account", "Role", "Binding"))
    ]
    established = {"conditions": [{}, {"type": "Established", "status": "True"}]}
    steps: list[Step] = [
        {"apply": {"file": str(SAMPLES / "crd-notebooks.yaml")}},
        *({"apply": item} for item in access),
        {"expect": {"objects": {f"{CRD}/notebooks.kubeflow.org": {"status": established}}}},
        # What the load test's sample refers to.
        {
            "apply": {
                "apiVersion": "v1",
                "kind": "ServiceAccount",
                "metadata": {"name": "default-editor"},
            }
        },
    ]
    with cluster_after(steps, tmp_path_factory.mktemp("notebooks")) as started:
        yield started


@contextmanager
def controller(cluster: Cluster, folder: Path, *arguments: str) -> Iterator[None]:
    """Runs the controller under its service account."""
    account = f"/api/v1/namespaces/{MODEL}/serviceaccounts/{APP}-workload"
    _, granted = cluster.request("POST", f"{account}/token", {"spec": {}})
    config = yaml.safe_load(cluster.kubeconfig.read_text(encoding="utf-8"))
    config["users"][0]["user"]["token"] = granted["status"]["token"]
    kubeconfig = folder / "kubeconfig"
    kubeconfig.write_text(json.dumps(config), encoding="utf-8")
    with operating(CHARM, kubeconfig, f"--namespace={MODEL}", *arguments):
        yield


def get(cluster: Cluster, path: str) -> Object:
    status, found = cluster.request("GET", path)
    assert status == HTTPStatus.OK, found
    return found


@contextmanager
def started(cluster: Cluster, notebook: Object) -> Iterator[Object]:
    """Creates a Notebook, and gives it once it is ready."""
    collection = f"/apis/{notebook['apiVersion']}/namespaces/{MODEL}/notebooks"
    path = f"{collection}/{notebook['metadata']['name']}"
    status, created = cluster.request("POST", collection, notebook)
    assert status == HTTPStatus.CREATED, created
    try:
        eventually("it is ready", lambda: get(cluster, path).get("status", {}).get("readyReplicas"))
        eventually("it runs", lambda: get(cluster, path)["status"]["containerState"].get("running"))
        yield get(cluster, path)
    finally:
        cluster.request("DELETE", path)


@pytest.mark.parametrize("sample", ["notebook-v1", "notebook-v1beta1", "notebook-loadtest"])
def test_a_published_sample_runs(sample: str, cluster: Cluster, tmp_path: Path) -> None:
    written = yaml.safe_load((SAMPLES / f"{sample}.yaml").read_text(encoding="utf-8"))
    name, pod = written["metadata"]["name"], written["spec"]["template"]["spec"]
    with controller(cluster, tmp_path), started(cluster, written) as notebook:
        assert notebook["spec"] == written["spec"]
        newest = notebook["status"]["conditions"][0]
        assert (newest["type"], newest["status"]) == ("Running", "True")

        made = get(cluster, f"/api/v1/namespaces/{MODEL}/pods/{name}-0")["spec"]
        (server,) = made["containers"]
        assert server["image"] == pod["containers"][0]["image"]
        assert server["resources"] == pod["containers"][0].get("resources", {})
        assert server["env"] == [{"name": "NB_PREFIX", "value": f"/notebook/{MODEL}/{name}"}]
        assert all(volume in made["volumes"] for volume in pod.get("volumes", []))
        (port,) = get(cluster, f"/api/v1/namespaces/{MODEL}/services/{name}")["spec"]["ports"]
        assert (port["name"], port["port"], port["targetPort"]) == (f"http-{name}", 80, 8888)


def test_a_notebook_without_a_spec_is_told_so(cluster: Cluster, tmp_path: Path) -> None:
    bare = {"apiVersion": "kubeflow.org/v1", "kind": "Notebook", "metadata": {"name": "bare"}}
    assert cluster.request("POST", NOTEBOOKS, bare)[0] == HTTPStatus.CREATED
    with controller(cluster, tmp_path):
        status = eventually(
            "it has a status", lambda: get(cluster, f"{NOTEBOOKS}/bare").get("status")
        )
    assert status["conditions"][0]["reason"] == "InvalidSpec"


class Jupyter:
    """A real server, and the Notebook whose probes reach it."""

    def __init__(self, cluster: Cluster, name: str, port: int) -> None:
        self.cluster, self.name = cluster, name
        self.address = f"127.0.0.1:{port}"
        self.api = f"{self.address}/notebook/{MODEL}/{name}"

    def call(self, path: str, body: Object | None = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        request = Request(f"http://{self.api}/api/{path}", data)
        with build_opener(ProxyHandler({})).open(request, timeout=60) as reply:
            return json.load(reply)

    def connect(self, path: str) -> websocket.WebSocket:
        return websocket.create_connection(
            f"ws://{self.api}/{path}", 60, http_no_proxy=["127.0.0.1"]
        )

    @contextmanager
    def kernel(self, code: str) -> Iterator[str]:
        """Starts a kernel, and gives its path once it has begun to run `code`."""
        path = f"kernels/{self.call('kernels', {})['id']}"
        header = {"msg_id": "1", "msg_type": "execute_request", "session": "s", "version": "5.3"}
        message = {"header": header, "parent_header": {}, "metadata": {}, "channel": "shell"}
        with closing(self.connect(f"api/{path}/channels")) as channels:

            def start(source: str) -> None:
                unique = {"header": header | {"msg_id": str(time.monotonic_ns())}}
                content = {"content": {"code": source, "silent": False}}
                channels.send(json.dumps(message | unique | content))
                while json.loads(channels.recv())["msg_type"] != "execute_input":
                    pass

            # Until the server hears the new kernel, it misses its news and calls it `starting`.
            while self.call(path)["execution_state"] != "idle":
                start("pass")
                time.sleep(0.3)
            time.sleep(1)
            start(code)
            yield path

    def annotations(self) -> Object:
        found: Object = get(self.cluster, f"{NOTEBOOKS}/{self.name}")["metadata"].get(
            "annotations", {}
        )
        return found

    @contextmanager
    def culling(self, folder: Path) -> Iterator[None]:
        options = [
            "enable-culling=true",
            f"cull-idle-time={IDLE_SECONDS / 60}",
            "idleness-check-period=0.01",
        ]
        flags = [f"--probe-address={self.address}", *(f"--set={option}" for option in options)]
        notebook = {
            "apiVersion": "kubeflow.org/v1",
            "kind": "Notebook",
            "metadata": {"name": self.name},
            "spec": {
                "template": {"spec": {"containers": [{"name": "server", "image": "jupyter"}]}}
            },
        }
        with controller(self.cluster, folder, *flags), started(self.cluster, notebook):
            yield

    def outlasts_the_idle_time(self, work: Callable[[], object] = lambda: None) -> None:
        def activity() -> float:
            work()
            annotations = self.annotations()
            assert STOPPED not in annotations
            return datetime.fromisoformat(annotations[ACTIVITY]).timestamp()

        first = activity()
        eventually("the activity moves on", lambda: activity() > first + 1.5 * IDLE_SECONDS)

    def is_culled(self) -> None:
        eventually("it is culled", lambda: STOPPED in self.annotations())
        stateful_set = f"/apis/apps/v1/namespaces/{MODEL}/statefulsets/{self.name}"
        eventually(
            "it is scaled down", lambda: get(self.cluster, stateful_set)["spec"]["replicas"] == 0
        )


def is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def jupyter(cluster: Cluster, tmp_path: Path) -> Iterator[Jupyter]:
    name = tmp_path.name.replace("_", "-")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # It asks for no login, as in Kubeflow's images, and listens on loopback only.
    command = [
        *(
            sys.executable,
            "-m",
            "jupyter_server",
            "--allow-root",
            "--ip=127.0.0.1",
            f"--port={port}",
        ),
        f"--ServerApp.base_url=/notebook/{MODEL}/{name}",
        f"--ServerApp.root_dir={tmp_path}",
        f"--ServerApp.local_hostnames={name}.{MODEL}.svc",
        "--ServerApp.disable_check_xsrf=True",
        "--ServerApp.port_retries=0",
        "--IdentityProvider.token=",
    ]
    env = os.environ | {"HOME": str(tmp_path), "SHELL": "/bin/sh"}
    with subprocess.Popen(command, env=env) as process:
        try:
            eventually("Jupyter listens", lambda: is_listening(port))
            yield Jupyter(cluster, name, port)
        finally:
            process.terminate()


def test_a_busy_kernel_keeps_a_notebook_and_an_idle_one_does_not(
    jupyter: Jupyter, tmp_path: Path
) -> None:
    done = tmp_path / "done"
    code = f"import os, time\nwhile not os.path.exists({str(done)!r}): time.sleep(0.1)"
    with jupyter.kernel(code) as kernel, jupyter.culling(tmp_path):
        jupyter.outlasts_the_idle_time()
        assert jupyter.call(kernel)["execution_state"] == "busy"
        done.touch()
        jupyter.is_culled()
        assert jupyter.call(kernel)["execution_state"] == "idle"


def test_typing_in_a_terminal_keeps_a_notebook(jupyter: Jupyter, tmp_path: Path) -> None:
    name = jupyter.call("terminals", {})["name"]
    with (
        jupyter.kernel("pass"),
        closing(jupyter.connect(f"terminals/websocket/{name}")) as terminal,
        jupyter.culling(tmp_path),
    ):
        jupyter.outlasts_the_idle_time(lambda: terminal.send(json.dumps(["stdin", "true\r"])))
        jupyter.is_culled()
