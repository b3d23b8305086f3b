"""Unpacks the node's programs into the cache. The system gets none, and no service starts."""

import fcntl
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from .layout import CONDA, DEBIAN, KUBERNETES, TOOLS
from .process import NodeError, run

DEBIAN_PACKAGES = [
    "busybox-static",
    "containerd",
    "containernetworking-plugins",
    "nftables",
    "openssl",
    "runc",
    "socat",
]
CONDA_PACKAGES = ["coredns", "kubernetes-client=1.34"]
# Only for a machine on which `kubecharm try` has not installed them.
SERVER_PACKAGES = ["kubernetes-server=1.34", "etcd"]


def install() -> None:
    """Installs whatever is missing."""
    find("nsenter")
    install_from_debian()
    install_from_conda()


def install_from_conda() -> None:
    has_servers = (KUBERNETES / "kubelet").exists()
    packages = CONDA_PACKAGES if has_servers else CONDA_PACKAGES + SERVER_PACKAGES
    install_once(CONDA, packages, create_environment)


def install_from_debian() -> None:
    install_once(DEBIAN, DEBIAN_PACKAGES, unpack)


def unpack(prefix: Path, packages: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        download(Path(folder), packages)
        for package in Path(folder).glob("*.deb"):
            run("dpkg-deb", "--extract", package, prefix)


def download(folder: Path, packages: list[str]) -> None:
    """Gets the packages, and the libraries that this machine lacks."""
    # The machine's own lists may be empty, and only root can update them.
    (folder / "lists" / "partial").mkdir(parents=True)
    private = ["-o", f"Dir::State::Lists={folder}/lists", "-o", f"Dir::Cache={folder}"]
    apt = [find("apt-get"), "-qq", *private]
    run(*apt, "update")
    plan = run(*apt, "install", "--simulate", "--no-install-recommends", *packages)
    libraries = [line.split()[1] for line in plan.splitlines() if line.startswith("Inst lib")]
    run(*apt, "download", *packages, *libraries, cwd=folder)


def create_environment(prefix: Path, packages: list[str]) -> None:
    options = ["--yes", "--quiet", "--override-channels", "-c", "conda-forge"]
    run(find("micromamba", "mamba", "conda"), "create", *options, "-p", prefix, *packages)


def install_once(
    prefix: Path, packages: list[str], installer: Callable[[Path, list[str]], None]
) -> None:
    record, wanted = prefix / ".packages", " ".join(packages)

    def is_installed() -> bool:
        return record.exists() and record.read_text() == wanted

    if is_installed():
        return
    TOOLS.mkdir(parents=True, exist_ok=True)
    with (TOOLS / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not is_installed():
            shutil.rmtree(prefix, ignore_errors=True)
            installer(prefix, packages)
            # Written last, so that an interrupted installation is not taken for a whole one.
            record.write_text(wanted)


def find(*programs: str) -> str:
    """The first of these that is on PATH."""
    for program in programs:
        if path := shutil.which(program):
            return path
    raise NodeError(f"it needs {' or '.join(programs)} on PATH")
