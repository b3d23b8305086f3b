"""The node's cgroups: one in each hierarchy, always just below our own."""

import os
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from .process import NodeError, until
from .state import State


class Hierarchy(NamedTuple):
    controllers: str
    """Empty for the v2 hierarchy."""
    mount_point: Path
    ours: Path


def hierarchies() -> list[Hierarchy]:
    """Those that are mounted."""
    found = []
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, ours = line.split(":", 2)
        top = Path("/sys/fs/cgroup", controllers.removeprefix("name=") or "unified")
        if top.is_dir():
            found.append(Hierarchy(controllers, top, Path(f"{top}{ours}")))
    return found


def require_v1() -> None:
    if not any(hierarchy.controllers == "memory" for hierarchy in hierarchies()):
        raise NodeError("it needs cgroup v1")


def make(state: State) -> list[Path]:
    """Returns their folders, or none if this user may not make them."""
    require_v1()
    parents = hierarchies()
    if not all(os.access(parent.ours, os.W_OK) for parent in parents):
        print("this user may not make cgroups, so pods get no limits", flush=True)
        return []
    folders = [parent.ours / state.folder.name for parent in parents]
    state.cgroups.write_text("".join(f"{folder}\n" for folder in folders))
    for parent, folder in zip(parents, folders, strict=True):
        folder.mkdir()
        if parent.controllers == "cpuset":
            # A new cpuset is empty, and takes no process until it has both.
            for name in ("cpuset.cpus", "cpuset.mems"):
                (folder / name).write_text((parent.ours / name).read_text())
    return folders


def remove(state: State) -> None:
    for top in state.cgroups.read_text().splitlines() if state.cgroups.exists() else ():
        for folder, _, _ in os.walk(top, topdown=False):
            until(partial(try_to_remove, Path(folder)), f"{folder} to empty", 30)
    state.cgroups.unlink(missing_ok=True)


def try_to_remove(folder: Path) -> bool:
    with suppress(OSError):
        folder.rmdir()
    return not folder.exists()
