"""Starting, entering and stopping a node, from outside."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from . import cgroups, images, keeper, packages, servers, users
from .layout import ENVIRONMENT
from .process import NodeError, run, until
from .state import State

NAMESPACES = ["--user", "--mount", "--net", "--pid", "--uts", "--ipc"]


def up(state: State, visible: list[Path], tied: bool = False) -> subprocess.Popen[bytes]:
    """Returns the keeper once pods can run. A `tied` node goes when this process does."""
    if state.first_process():
        raise NodeError("the node is already up")
    cgroups.require_v1()
    users.require_ids()
    packages.install()
    state.root.mkdir(parents=True, exist_ok=True)
    keeper.clean_up(state)
    state.containerd.mkdir()

    arguments = [state.folder, "tied" if tied else "free", *map(os.path.abspath, visible)]
    with state.log.open("w") as log:
        process = subprocess.Popen(
            [sys.executable, "-B", "-m", keeper.__name__, *map(str, arguments)],
            env=os.environ | {"PYTHONPATH": str(Path(__file__).resolve().parent.parent)},
            stdin=subprocess.PIPE if tied else subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )

    def is_ready() -> bool:
        if process.poll() is not None:
            raise NodeError(f"it did not start: {state.log.read_text()}")
        return state.log.read_text().endswith(f"{servers.READY}\n")

    try:
        until(is_ready, "the node", 600)
    except BaseException:
        with process:
            down(state)
        raise
    return process


def down(state: State) -> None:
    if keeper.kill(state):
        until(lambda: not state.pid.exists(), "the keeper to clean up", 60)
    keeper.clean_up(state)


@contextmanager
def running(visible: list[Path]) -> Iterator[State]:
    """A node of its own, which no way of ending this process leaves running."""
    with tempfile.TemporaryDirectory(prefix="kubecharm-node-") as folder:
        state = State(Path(folder))
        with up(state, visible, tied=True):
            try:
                yield state
            finally:
                down(state)


def inside(state: State) -> list[str]:
    """The words that run a command in the node."""
    if not (pid := state.first_process()):
        raise NodeError("the node is not up")
    passed = {name: value for name, value in os.environ.items() if name.startswith("KUBECHARM_")}
    variables = [f"{name}={value}" for name, value in (ENVIRONMENT | passed).items()]
    enter = ["nsenter", f"--target={pid}", *NAMESPACES, "--preserve-credentials"]
    return [*enter, "env", "-i", *variables]


def load(state: State, archive: bytes, *options: str) -> None:
    """Imports an OCI archive."""
    run(*inside(state), *images.IMPORT, *options, "-", stdin=archive)
