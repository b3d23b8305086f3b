"""Images made of busybox, with no registry and no builder."""

import hashlib
import io
import json
import os
import tarfile
from collections.abc import Mapping, Sequence

from .layout import BUSYBOX
from .process import run

# Inside the node, this imports the archive that is named after it.
IMPORT = ["ctr", "images", "import"]
# A script that does nothing until it is stopped. Process 1 ignores a signal that it does not trap.
IDLE = "trap exit TERM; sleep 2147483647 & wait"
ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def archive(name: str, entrypoint: Sequence[str], files: Mapping[str, bytes] = {}) -> bytes:
    """An OCI archive of busybox and `files`, which are all executable."""
    return archive_of(name, [file_system(files)], entrypoint, "/usr/bin:/bin")


def archive_of(name: str, layers: Sequence[bytes], entrypoint: Sequence[str], path: str) -> bytes:
    """An OCI archive of these tar files, with `path` as its PATH.

    The name must be as the kubelet asks for it: docker.io/library/redis:7, not redis:7.
    """
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w") as tar:
        blobs = [add_blob(tar, "layer.v1.tar", layer) for layer in layers]
        config = {
            "os": "linux",
            "architecture": ARCHITECTURES[os.uname().machine],
            "config": {"Env": [f"PATH={path}"], "Entrypoint": entrypoint},
            "rootfs": {"type": "layers", "diff_ids": [blob["digest"] for blob in blobs]},
        }
        manifest = {
            "schemaVersion": 2,
            "config": add_blob(tar, "config.v1+json", encode(config)),
            "layers": blobs,
        }
        entry = add_blob(tar, "manifest.v1+json", encode(manifest))
        entry["annotations"] = {"io.containerd.image.name": name}
        add(tar, "index.json", encode({"schemaVersion": 2, "manifests": [entry]}))
        add(tar, "oci-layout", encode({"imageLayoutVersion": "1.0.0"}))
    return output.getvalue()


def file_system(files: Mapping[str, bytes]) -> bytes:
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w") as tar:
        add(tar, "bin", kind=tarfile.DIRTYPE)
        add(tar, "tmp", kind=tarfile.DIRTYPE, mode=0o1777)
        add(tar, "bin/busybox", BUSYBOX.read_bytes())
        for applet in run(BUSYBOX, "--list").split():
            if applet != "busybox":
                add(tar, f"bin/{applet}", kind=tarfile.SYMTYPE, link="busybox")
        for path, content in files.items():
            add(tar, path, content)
    return output.getvalue()


def add_blob(tar: tarfile.TarFile, kind: str, content: bytes) -> dict[str, object]:
    """Returns its descriptor."""
    digest = hashlib.sha256(content).hexdigest()
    add(tar, f"blobs/sha256/{digest}", content)
    media_type = f"application/vnd.oci.image.{kind}"
    return {"mediaType": media_type, "digest": f"sha256:{digest}", "size": len(content)}


def add(
    tar: tarfile.TarFile,
    path: str,
    content: bytes = b"",
    kind: bytes = tarfile.REGTYPE,
    mode: int = 0o755,
    link: str = "",
) -> None:
    entry = tarfile.TarInfo(path)
    entry.size, entry.type, entry.mode, entry.linkname = len(content), kind, mode, link
    tar.addfile(entry, io.BytesIO(content))


def encode(value: object) -> bytes:
    return json.dumps(value).encode()
