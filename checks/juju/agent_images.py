"""The images that Juju asks for, made of a folder of its executables and of packages."""

import io
import shutil
import tarfile
from collections.abc import Iterator
from pathlib import Path

from node import images, packages
from node.layout import TOOLS
from node.process import run

REPOSITORY = "ghcr.io/juju"
AGENTS = ["jujud", "jujuc", "containeragent", "pebble"]
BASE = TOOLS / "juju-base"
BASE_PACKAGES = ["python3", "procps"]
MONGO = TOOLS / "juju-mongo"
UBUNTU = 'NAME="Ubuntu"\nID=ubuntu\nVERSION_ID="24.04"\nVERSION_CODENAME=noble\n'
JUJUS_USERS = {"juju": 170, "sjuju": 171}


def install(version: str) -> None:
    """Installs whatever the images need, once."""
    packages.install_once(BASE, BASE_PACKAGES, make_base)
    if needs_mongo(version):
        packages.install_once(MONGO, ["mongodb=5.0.3"], packages.create_environment)


def archives(executables: Path, version: str) -> Iterator[bytes]:
    base = (BASE / "layer.tar").read_bytes()
    yield archive("charm-base:ubuntu-24.04", base)
    yield archive(f"jujud-operator:{version}", base, layer_of(executables, AGENTS, "opt"))
    if needs_mongo(version):
        yield archive("juju-db:4.4.30", base, layer_of(MONGO, ["bin", "lib"], "mongo"))


def needs_mongo(version: str) -> bool:
    return version.startswith("3.")


def archive(name: str, *layers: bytes) -> bytes:
    path = "/usr/sbin:/usr/bin:/mongo/bin"
    return images.archive_of(f"{REPOSITORY}/{name}", layers, ["sh", "-c"], path)


def layer_of(folder: Path, names: list[str], place: str) -> bytes:
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w") as tar:
        for name in names:
            tar.add((folder / name).resolve(), f"{place}/{name}")
    return output.getvalue()


def make_base(prefix: Path, included: list[str]) -> None:
    """Debian with Juju's users and folders, which says that it is Ubuntu 24.04."""
    root = prefix / "root"
    root.mkdir(parents=True)
    sources = run("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)")
    mirror = min(source for source in sources.split() if "security" not in source)
    options = ["--variant=minbase", f"--include={','.join(included)}"]
    run(packages.find("debootstrap"), *options, "bookworm", root, mirror)

    for name, number in JUJUS_USERS.items():
        run("chroot", root, "groupadd", "--gid", number, name)
        run("chroot", root, "useradd", "--no-create-home", "--uid", number, "--gid", number, name)
    run("chroot", root, "useradd", "--system", "--no-create-home", "syslog")
    for folder in ["var/lib/juju", "var/log/juju", "var/lib/pebble"]:
        (root / folder).mkdir()
    (root / "usr/lib/os-release").write_text(UBUNTU)

    left_out = [f"--exclude=./{path}*" for path in ["dev/", "var/cache/apt/", "etc/apt/sources"]]
    run("tar", "--create", f"--file={prefix}/layer.tar", *left_out, "-C", root, ".")
    shutil.rmtree(root)
