"""Real control planes, by way of `kubecharm try`."""

import base64
import json
import os
import ssl
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from http.client import HTTPSConnection
from pathlib import Path
from urllib.parse import urlsplit

import yaml

from support import ROOT, Object, kubecharm, read_json

MODEL = "kubeflow"
Step = Object | str

# Runs a hook, then saves the bags of its relation as Juju would commit them.
RECORDER = """
"$1" || exit
[ -n "$JUJU_RELATION_ID" ] || exit 0
relation-get --format=json --app - "${JUJU_UNIT_NAME%/*}" > "$0/$JUJU_RELATION.app.json"
relation-get --format=json - "$JUJU_UNIT_NAME" > "$0/$JUJU_RELATION.unit.json"
"""


def try_arguments(
    steps: Sequence[Step], folder: Path, charm: Path = ROOT, settings: Mapping[str, object] = {}
) -> list[str | Path]:
    scenario = folder / "scenario.yaml"
    content = {"model": MODEL, **settings, "steps": steps}
    scenario.write_text(json.dumps(content), encoding="utf-8")
    return ["-C", charm, "try", scenario]


def bags_after(steps: Sequence[Step], folder: Path, charm: Path = ROOT) -> dict[str, Object]:
    """Plays a scenario with one unit, and returns its bags by `ENDPOINT.app` or `ENDPOINT.unit`."""
    settings = {"wrapper": ["/bin/sh", "-c", RECORDER, str(folder)]}
    kubecharm(*try_arguments(steps, folder, charm, settings))
    return {path.stem: read_json(path) for path in folder.glob("*.*.json")}


def play(steps: Sequence[Step], folder: Path) -> None:
    """Plays a scenario, which must pass, on a control plane of its own."""
    kubecharm(*try_arguments(steps, folder))


class Cluster:
    """An administrator's connection to a sandbox."""

    def __init__(self, kubeconfig: Path) -> None:
        self.kubeconfig = kubeconfig
        config = yaml.safe_load(kubeconfig.read_text(encoding="utf-8"))
        cluster = config["clusters"][0]["cluster"]
        self.authority = base64.b64decode(cluster["certificate-authority-data"]).decode()
        self.address = urlsplit(cluster["server"]).netloc
        self.token = config["users"][0]["user"]["token"]
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self.tls.load_verify_locations(cadata=self.authority)

    def request(self, method: str, path: str, body: Object | None = None) -> tuple[int, Object]:
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        with closing(HTTPSConnection(self.address, context=self.tls, timeout=120)) as connection:
            connection.request(method, path, None if body is None else json.dumps(body), headers)
            reply = connection.getresponse()
            # A group that is not served answers in plain text.
            is_json = reply.headers.get_content_type() == "application/json"
            return reply.status, json.load(reply) if is_json else {}


@contextmanager
def cluster_after(
    steps: Sequence[Step], folder: Path, charm: Path = ROOT, settings: Mapping[str, object] = {}
) -> Iterator[Cluster]:
    """Plays a scenario, which must pass, and keeps its control plane running."""
    command = [os.environ["KUBECHARM"], *try_arguments(steps, folder, charm, settings), "--keep"]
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
