"""The folder through which commands find a node that is up."""

import os
import tempfile
from pathlib import Path


class State:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.root = folder / "root"
        self.log = folder / "log"
        self.pid = folder / "pid"
        self.cgroups = folder / "cgroups"
        self.containerd = folder / "containerd"

    @classmethod
    def by_hand(cls) -> "State":
        """That of the node which `ctl` starts."""
        default = Path(tempfile.gettempdir(), f"kubecharm-node-{os.getuid()}")
        return cls(Path(os.environ.get("NODE_STATE", default)).absolute())

    def record_first_process(self, pid: int) -> None:
        self.pid.write_text(f"{pid} {start_time(pid)}")

    def first_process(self) -> int | None:
        """Its id, if that has not been given to another process since."""
        try:
            pid, started = self.pid.read_text().split()
            return int(pid) if start_time(int(pid)) == started else None
        except (OSError, ValueError):
            return None


def start_time(pid: int) -> str:
    after_name = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2]
    return after_name.split()[19]
