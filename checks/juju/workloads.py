"""Images under the names that the root charm and the examples ask for."""

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from node import images, packages
from node.images import IDLE
from node.process import run

OPERATORS = [
    "docker.io/charmedkubeflow/training-operator:1.9.3-9e9ea13",
    "docker.io/kubeflow/training-operator:v1-3f15cb8",
    "mirror.example/charmedkubeflow/training-operator:1.9.3-9e9ea13",
    "mirror.example:5000/charmedkubeflow/training-operator:1.9.3-9e9ea13",
]
CONTROLLERS = {
    "registry.example/notebook-controller:1": "notebook-controller",
    "registry.example/data-science-cluster:1": "data-science-cluster",
    "registry.example/seldon-runtime:1": "seldon-runtime",
    "registry.example/seldon-runtime:2": "seldon-runtime",
}


def serving(*ports: int | str) -> str:
    """A script that answers the probes of every example on these ports."""
    pages = "index.html healthz readyz health-check metrics"
    servers = "".join(f"httpd -p {port} -h /tmp/www; " for port in ports)
    return f"mkdir -p /tmp/www; cd /tmp/www; touch {pages}; {servers}{IDLE}"


SCRIPTS = {
    "registry.example/guestbook/migrate:1.4": "true",
    "registry.example/guestbook/web:1.4": serving(8080),
    "mirror.example:5000/web:2": serving(8080),
    "registry.example/scheduler:2": IDLE,
    "registry.example/jupyter:4": serving(8888),
    "registry.example/trainer:1": "true",
    "registry.example.com/platform/log-agent:1.0.0": serving(8080),
    "registry.example.com/platform/metrics-agent:1.0.0": serving(8080),
    "registry.example.com/platform/database:1.0.0": serving(5432),
    "registry.example.com/platform/migration:1.0.0": "true",
    "registry.example.com/platform/gateway:1.0.0": serving(8443),
    "registry.example.com/platform/console:1.0.0": serving(8080),
    "registry.example.com/platform/autoscaler:1.0.0": serving(8085),
}


def nginx() -> dict[str, bytes]:
    """The distribution's nginx, with the libraries and the few files that it needs."""
    with tempfile.TemporaryDirectory() as folder:
        packages.unpack(Path(folder), ["nginx"])
        program = Path(folder, "usr/sbin/nginx")
        libraries = re.findall(r"/\S+", run("ldd", program))
        return {path[1:]: Path(path).read_bytes() for path in libraries} | {
            "bin/nginx": program.read_bytes(),
            "etc/passwd": b"root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n",
            "etc/group": b"root:x:0:\nnogroup:x:65534:\n",
            "var/lib/nginx/.keep": b"",
        }


def archives(operator: Path | None) -> Iterator[bytes]:
    """All but the controllers'. `operator` is the Training Operator's own executable."""
    manager = operator.read_bytes() if operator else f"#!/bin/sh\n{serving(8080, 8081)}".encode()
    for name in OPERATORS:
        yield images.archive(name, [], {"manager": manager})
    yield images.archive("docker.io/library/nginx:1.27", [], nginx())
    for name, script in SCRIPTS.items():
        yield images.archive(name, ["/bin/sh", "-c", script, "sh"])
