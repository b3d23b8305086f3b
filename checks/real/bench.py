"""What one check works with: the cluster, and a folder and a namespace of its own."""

import json
import os
import secrets
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import yaml

from .cluster import RealCluster
from node import images
from sandbox import Step
from support import Object, output_of

# Only a check that hangs comes near it.
PATIENCE = 600
# `timeout` sends SIGTERM, on which the executable cleans up.
LIMITED = ["timeout", "--foreground", str(PATIENCE)]
# Control planes that start together starve each other of CPU, and miss their deadline.
STARTING = threading.Lock()


class Run(NamedTuple):
    code: int
    output: str
    """Standard output and error together."""

    def exits(self, code: int, saying: str = "") -> str:
        assert self.code == code, f"exit code {self.code}, not {code}:\n{self.output}"
        assert saying in self.output, f"{saying!r} is not in:\n{self.output}"
        return self.output


class Bench:
    def __init__(self, cluster: RealCluster, parent: Path) -> None:
        self.cluster = cluster
        self.namespace = f"check-{secrets.token_hex(3)}"
        self.folder = parent / self.namespace
        self.folder.mkdir()
        self.executable = os.environ["KUBECHARM"]

    def run(self, *command: str | Path) -> Run:
        """Runs a command that reaches the cluster. It can read `folder`, but may not write it."""
        return finish(self.start(*command))

    def start(self, *command: str | Path) -> subprocess.Popen[str]:
        return start(*self.cluster.enter, *LIMITED, *command)

    def kubecharm(self, charm: Path, *arguments: str | Path) -> Run:
        return self.run(self.executable, "-C", charm, *arguments, "-n", self.namespace)

    def kubectl(self, *arguments: str | Path) -> str:
        return output_of(*self.cluster.enter, "kubectl", "-n", self.namespace, *arguments)

    def kubectl_path(self) -> str:
        """For a hook's wrapper, which inherits no PATH."""
        return self.run("sh", "-c", "command -v kubectl").exits(0).strip()

    def get(self, kinds: str, *options: str) -> list[Object]:
        items: list[Object] = json.loads(self.kubectl("get", kinds, "-o=json", *options))["items"]
        return items

    def apply(self, *objects: Object) -> None:
        self.kubectl("apply", "-f", self.write(yaml.safe_dump_all(objects).encode()))

    def write(self, content: bytes) -> Path:
        with tempfile.NamedTemporaryFile(dir=self.folder, delete=False) as file:
            file.write(content)
        return Path(file.name)

    def load(self, archive: Path) -> None:
        output_of(*self.cluster.load_image, archive)

    def image(self, name: str, script: str, files: Mapping[str, str | bytes] = {}) -> str:
        """Loads an image that runs a shell script and ignores its arguments. Returns its name."""
        contents = {
            path: content.encode() if isinstance(content, str) else content
            for path, content in files.items()
        }
        self.load(self.write(images.archive(name, ["/bin/sh", "-c", script, "sh"], contents)))
        return name

    def own_image(self, name: str, script: str, files: Mapping[str, str | bytes] = {}) -> str:
        """One whose name no other check uses, and that no registry has."""
        return self.image(f"localhost/{self.namespace}/{name}:1", script, files)

    def scenario(self, steps: Sequence[Step], settings: Mapping[str, object] = {}) -> Path:
        return self.write(json.dumps({**settings, "steps": steps}).encode())

    def play(self, charm: Path, steps: Sequence[Step], settings: Mapping[str, object] = {}) -> Run:
        return self.kubecharm(charm, "try", self.scenario(steps, settings), "--cluster", "--yes")

    def play_on_stand_in(
        self, charm: Path, steps: Sequence[Step], settings: Mapping[str, object] = {}
    ) -> Run:
        arguments = ("-C", charm, "try", self.scenario(steps, settings), "-n", self.namespace)
        with STARTING:
            # The real node comes first: the stand-in keeps its own time.
            process = start("nice", *LIMITED, self.executable, *arguments)
            assert process.stdout
            # Its first line says that the control plane is up.
            first_line = process.stdout.readline()
        code, rest = finish(process)
        return Run(code, first_line + rest)

    @contextmanager
    def temporary_folder(self) -> Iterator[str]:
        """One that commands which reach the cluster may write."""
        folder = self.run("mktemp", "-d").exits(0).strip()
        try:
            yield folder
        finally:
            self.run("rm", "-rf", folder)

    def clean_up(self) -> None:
        self.kubectl("delete", "namespace", self.namespace, "--ignore-not-found")


def start(*command: str | Path) -> subprocess.Popen[str]:
    return subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(process: subprocess.Popen[str]) -> Run:
    with process:
        output = process.stdout.read() if process.stdout else ""
    return Run(process.returncode, output)


def until(what: str, look: Callable[[], object]) -> None:
    """Polls gently, as each look starts a program."""
    deadline = time.monotonic() + PATIENCE
    while not look():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(1)
