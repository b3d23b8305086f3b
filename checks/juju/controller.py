"""Bootstraps a controller on the node, which has no registry and no Charmhub."""

import io
import json
import os
import zipfile
from pathlib import Path

from . import agent_images
from node import control, images
from node.layout import COMMANDS
from node.process import NodeError, run
from node.state import State

NAME = "real"
NOWHERE = "http://127.0.0.1:1"
MODEL_SETTINGS = [
    f"charmhub-url={NOWHERE}",
    f"agent-metadata-url={NOWHERE}",
    f"image-metadata-url={NOWHERE}",
    "disable-telemetry=true",
]
STORAGE_CLASS = "local"
VOLUMES_FOLDER = "/var/lib/volumes"
# None is used twice.
VOLUMES = 60


def check(executables: Path) -> None:
    missing = [name for name in ["juju", *agent_images.AGENTS] if not (executables / name).exists()]
    if missing:
        raise NodeError(f"{executables} lacks {', '.join(missing)}")
    if os.getuid() != 0:
        raise NodeError("it needs root, to make the base image with debootstrap")


def bootstrap(state: State, executables: Path) -> None:
    """The node must see `executables`. Afterwards `juju` is on its PATH, and points at this."""
    inside = control.inside(state)
    # Without its own folder, the client first asks Canonical for a list of clouds.
    run(*inside, "mkdir", "-p", COMMANDS, "/tmp/.local/share/juju")
    run(*inside, "ln", "-s", executables / "juju", COMMANDS)
    version = run(*inside, "juju", "version").partition("-")[0]

    agent_images.install(version)
    for archive in agent_images.archives(executables, version):
        control.load(state, archive)
    add_volumes(inside)
    # A scenario of the root charm places its pod by this label.
    run(*inside, "kubectl", "label", "nodes", "--all", "pool=system")

    run(*inside, "juju", "add-k8s", "sealed", "--client", "--storage", STORAGE_CLASS)
    flags = [f"--{flag}={each}" for each in MODEL_SETTINGS for flag in ("config", "model-default")]
    run(*inside, "juju", "bootstrap", "sealed", NAME, "--config=bootstrap-timeout=400", *flags)


def add_volumes(inside: list[str]) -> None:
    """Only the controller's claim is large enough for the first, which holds its charm."""
    folders = [f"{VOLUMES_FOLDER}/{number}" for number in range(VOLUMES)]
    own = folders[0]
    run(*inside, "mkdir", "-p", "-m", "777", *folders)
    run(*inside, "mkdir", "-p", f"{own}/charms", f"{own}/db", f"{own}/agents/controller-0")
    run(*inside, "dd", f"of={own}/charms/controller.charm", stdin=idle_charm())
    run(*inside, "chown", "-R", "170:170", own)

    objects = [storage_class()]
    objects += [volume(folder, "20Gi" if folder == own else "10Gi") for folder in folders]
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    run(*inside, "kubectl", "create", "-f-", stdin=listed.encode())


def storage_class() -> dict[str, object]:
    is_default = {"storageclass.kubernetes.io/is-default-class": "true"}
    return {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": STORAGE_CLASS, "annotations": is_default},
        "provisioner": "kubernetes.io/no-provisioner",
    }


def volume(folder: str, size: str) -> dict[str, object]:
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": f"volume-{Path(folder).name}"},
        "spec": {
            "storageClassName": STORAGE_CLASS,
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": size},
            "hostPath": {"path": folder},
        },
    }


def idle_charm() -> bytes:
    """Takes the place of the controller's charm from Charmhub, and does nothing."""
    options = {
        "is-juju": {"type": "boolean"},
        "controller-url": {"type": "string"},
        "identity-provider-url": {"type": "string"},
    }
    architecture = images.ARCHITECTURES[os.uname().machine]
    base = {"name": "ubuntu", "channel": "24.04", "architectures": [architecture]}
    about = {"name": "juju-controller", "summary": "Idle", "description": "Idle"}
    files = {
        "metadata.yaml": json.dumps(about),
        "manifest.yaml": json.dumps({"bases": [base]}),
        "config.yaml": json.dumps({"options": options}),
        "dispatch": "#!/bin/sh\n",
    }
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as archive:
        for name, text in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100755 << 16
            archive.writestr(entry, text)
    return output.getvalue()
