"""The process that stays outside: it makes the cgroups and namespaces, and cleans up afterwards.

Its child unshares the namespaces, and that one's child is the node's first process. Each dies with
its parent, and the kernel ends everything in the node when the first process goes.
"""

import os
import shutil
import signal
import sys
import threading
from pathlib import Path

from . import cgroups, kernel, sealing, servers, users
from .process import fork
from .state import State

OTHER_NAMESPACES = (
    kernel.CLONE_NEWNS
    | kernel.CLONE_NEWCGROUP
    | kernel.CLONE_NEWUTS
    | kernel.CLONE_NEWIPC
    | kernel.CLONE_NEWPID
    | kernel.CLONE_NEWNET
)


def keep(state: State, visible: list[Path], tied: bool) -> None:
    """Runs the node until its first process ends or, if `tied`, until standard input does."""
    groups = cgroups.make(state)
    from_child, to_keeper = os.pipe()
    from_keeper, to_child = os.pipe()

    def first_process() -> None:
        kernel.die_with_parent()
        sealing.seal(state, visible)
        servers.serve(has_cgroups=bool(groups))

    def enter_namespaces() -> None:
        kernel.die_with_parent()
        for group in groups:
            (group / "cgroup.procs").write_text("0")
        # Even as root: the node's privileges must end at its own namespaces.
        kernel.unshare(kernel.CLONE_NEWUSER, "user namespace")
        # Only a process outside can map ids, so wait for the keeper to do it.
        os.write(to_keeper, b".")
        os.read(from_keeper, 1)
        kernel.unshare(OTHER_NAMESPACES, "namespaces")
        pid = fork(first_process)
        os.write(to_keeper, str(pid).encode())
        os.waitpid(pid, 0)

    try:
        child = fork(enter_namespaces)
        os.close(to_keeper)
        if os.read(from_child, 1):
            users.map_ids(child)
            os.write(to_child, b".")
        if pid := os.read(from_child, 16):
            state.record_first_process(int(pid))
        if tied:
            threading.Thread(target=kill_at_end_of_input, args=[state], daemon=True).start()
        os.waitpid(child, 0)
    finally:
        clean_up(state)


def kill_at_end_of_input(state: State) -> None:
    os.read(sys.stdin.fileno(), 1)
    kill(state)


def kill(state: State) -> bool:
    """Returns whether the node was up."""
    if pid := state.first_process():
        os.kill(pid, signal.SIGKILL)
    return pid is not None


def clean_up(state: State) -> None:
    cgroups.remove(state)
    shutil.rmtree(state.containerd, ignore_errors=True)
    state.pid.unlink(missing_ok=True)


if __name__ == "__main__":
    folder, lifetime, *paths = sys.argv[1:]
    keep(State(Path(folder)), [Path(path) for path in paths], tied=lifetime == "tied")
