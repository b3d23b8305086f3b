"""What the first process does to cut the node off from the machine's files and network."""

import os
import socket
import sys
from pathlib import Path

from . import cgroups, kernel, layout
from .kernel import MS_BIND, MS_PRIVATE, MS_RDONLY, MS_REC, MS_SHARED, mount
from .process import run
from .state import State

PRIVATE_FOLDERS = ["/run", "/var/lib", "/var/log", "/tmp", "/dev/shm"]
SYSTEM_FOLDERS = ["/usr", "/bin", "/sbin", "/lib", "/lib64"]
SYSTEM_SETTINGS = ["/etc/alternatives", "/etc/ld.so.cache", "/etc/protocols"]
DEVICES = ["null", "zero", "full", "random", "urandom", "tty"]
MACHINE_WIDE = ["/proc/sys", "/proc/sysrq-trigger", "/proc/irq"]
ONLY_DATA = kernel.MS_NOSUID | kernel.MS_NODEV | kernel.MS_NOEXEC


def seal(state: State, visible: list[Path]) -> None:
    """Moves to a root in memory that shows only /usr, the tools and `visible`, all read-only."""
    root = state.root
    mount(None, "/", flags=MS_REC | MS_PRIVATE)
    mount("tmpfs", root, "tmpfs", data="mode=755")
    mount_files(root, visible)
    # On tmpfs a container cannot rename a folder, which is how Pebble makes one.
    bind(root, Path("/var/lib/containerd"), source=state.containerd, writable=True)
    mount_devices(root)
    mount_proc(root)
    mount_sys(root)
    pivot(root)
    os.environ.clear()
    os.environ.update(layout.ENVIRONMENT)
    socket.sethostname(layout.NAME)
    make_network()


def mount_files(root: Path, visible: list[Path]) -> None:
    for folder in PRIVATE_FOLDERS:
        mount("tmpfs", place(root, folder), "tmpfs")
    (root / "var/run").symlink_to("/run")
    for path in map(Path, SYSTEM_FOLDERS):
        if path.is_symlink():
            (root / path.name).symlink_to(path.readlink())
        elif path.exists():
            bind(root, path)
    tools = [Path(sys.base_prefix), layout.KUBERNETES, layout.TOOLS]
    for path in [*map(Path, SYSTEM_SETTINGS), *tools, *visible]:
        if path.exists():
            bind(root, path)


def mount_devices(root: Path) -> None:
    for device in DEVICES:
        bind(root, Path("/dev", device), writable=True)
    (root / "dev/fd").symlink_to("/proc/self/fd")
    (root / "dev/stdin").symlink_to("/proc/self/fd/0")


def mount_proc(root: Path) -> None:
    mount("proc", place(root, "/proc"), "proc", ONLY_DATA)
    for path in map(Path, MACHINE_WIDE):
        if path.exists():
            bind(root, path, source=Path(f"{root}{path}"))
    # These belong to our own network namespace.
    bind(root, Path("/proc/sys/net"), source=root / "proc/sys/net", writable=True)


def mount_sys(root: Path) -> None:
    mount("sysfs", place(root, "/sys"), "sysfs", MS_RDONLY | ONLY_DATA)
    mount("tmpfs", root / "sys/fs/cgroup", "tmpfs")
    for controllers, mount_point, _ in cgroups.hierarchies():
        kind = "cgroup" if controllers else "cgroup2"
        mount("cgroup", place(root, mount_point), kind, data=controllers or None)


def pivot(root: Path) -> None:
    os.chdir(root)
    # This stacks the old root on the new one, from where it is detached.
    run(layout.BUSYBOX, "pivot_root", ".", ".")
    kernel.detach(".")
    os.chdir("/")
    # The kubelet's mounts must reach the containers.
    mount(None, "/", flags=MS_REC | MS_SHARED)


def make_network() -> None:
    """An empty bridge holds the node's address. There is no default route, and no link out."""
    for command in (
        "link set lo up",
        "link add node0 type bridge",
        f"addr add {layout.ADDRESS}/32 dev node0",
        "link set node0 up",
        f"route add {layout.SERVICES} dev node0",
    ):
        run(layout.BUSYBOX, "ip", *command.split())
    Path("/proc/sys/net/ipv4/ip_forward").write_text("1")


def place(root: Path, path: str | Path, is_folder: bool = True) -> Path:
    """Makes something to mount on, at `path` below `root`."""
    target = Path(f"{root}{path}")
    (target if is_folder else target.parent).mkdir(parents=True, exist_ok=True)
    if not target.exists():
        target.touch()
    return target


def bind(root: Path, path: Path, source: Path | None = None, writable: bool = False) -> None:
    source = source or path
    target = place(root, path, source.is_dir())
    mount(source, target, flags=MS_BIND | MS_REC)
    kernel.set_writable(target, writable)
