"""Real control planes, by way of `kubecharm try`."""

import base64
import json
import os
import ssl
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from http.client import HTTPSConnection
from pathlib import Path
from urllib.parse import urlsplit

import yaml

from support import ROOT, Object, kubecharm

MODEL = "kubeflow"
Step = Object | str


def try_arguments(steps: Sequence[Step], folder: Path) -> list[str | Path]:
    scenario = folder / "scenario.yaml"
    scenario.write_text(json.dumps({"model": MODEL, "steps": steps}), encoding="utf-8")
    return ["-C", ROOT, "try", scenario]


def play(steps: Sequence[Step], folder: Path) -> None:
    """Plays a scenario, which must pass, on a control plane of its own."""
    kubecharm(*try_arguments(steps, folder))


class Cluster:
    """An administrator's connection to a sandbox."""

    def __init__(self, kubeconfig: Path) -> None:
        config = yaml.safe_load(kubeconfig.read_text(encoding="utf-8"))
        cluster = config["clusters"][0]["cluster"]
        authority = base64.b64decode(cluster["certificate-authority-data"]).decode()
        self.address = urlsplit(cluster["server"]).netloc
        self.token = config["users"][0]["user"]["token"]
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self.tls.load_verify_locations(cadata=authority)

    def request(self, method: str, path: str, body: Object | None = None) -> tuple[int, Object]:
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        with closing(HTTPSConnection(self.address, context=self.tls, timeout=120)) as connection:
            connection.request(method, path, None if body is None else json.dumps(body), headers)
            reply = connection.getresponse()
            return reply.status, json.load(reply)


@contextmanager
def cluster_after(steps: Sequence[Step], folder: Path) -> Iterator[Cluster]:
    """Plays a scenario, which must pass, and keeps its control plane running."""
    command = [os.environ["KUBECHARM"], *try_arguments(steps, folder), "--keep"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        try:
            transcript = ""
            for line in process.stdout or ():
                transcript += line
                if "KUBECONFIG=" in line:
                    break
            assert "Passed." in transcript, transcript
            yield Cluster(Path(transcript.rpartition("KUBECONFIG=")[2].strip()))
        finally:
            process.terminate()
