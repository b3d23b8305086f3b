"""Small charms, and the shell scripts that their containers run."""

import json
from pathlib import Path

import yaml

from .bench import Bench
from node.images import IDLE
from support import Object, kubecharm

DEPLOY: Object = {"deploy": {"trust": True}}
ACTIVE: Object = {"expect": {"status": "active"}}
PORT = 8080
PROBED: Object = {"readinessProbe": {"tcpSocket": {"port": PORT}, "periodSeconds": 2}}


def serving(text: str, port: int = PORT, path: str = "index.html") -> str:
    """A script that serves `text`, in which variables are expanded, until it is stopped."""
    return (
        f'mkdir -p /tmp/www; echo "{text}" > /tmp/www/{path}; httpd -p {port} -h /tmp/www; {IDLE}'
    )


def starter(bench: Bench) -> Path:
    kubecharm("-C", bench.folder, "init", "shop")
    return bench.folder / "shop"


def charm_of(bench: Bench, *steps: list[Object], folder: str = "charm") -> Path:
    """A charm named shop, whose steps apply these objects."""
    charm = bench.folder / folder
    (charm / "templates").mkdir(parents=True)
    entries = []
    for number, objects in enumerate(steps, start=1):
        (charm / "templates" / f"{number}.yaml").write_text(yaml.safe_dump_all(objects))
        entries.append({"name": f"step-{number}", "templates": [f"{number}.yaml"]})
    about = {"name": "shop", "summary": "A workload", "description": "Made by the checks."}
    (charm / "charm.yaml").write_text(json.dumps(about | {"steps": entries}))
    return charm


def named(kind: str, name: str, api_version: str = "v1", **fields: object) -> Object:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


def pod(image: str, container: Object = PROBED, **fields: object) -> Object:
    """A pod's spec, with one container that is named main."""
    return {"containers": [{"name": "main", "image": image, **container}], **fields}


def mounting(volume: Object, image: str, container: Object = PROBED, **fields: object) -> Object:
    """A pod's spec, with `volume` at /volume."""
    mounts = {"volumeMounts": [{"name": "volume", "mountPath": "/volume"}]}
    return pod(image, container | mounts, volumes=[{"name": "volume", **volume}], **fields)


def workload(name: str, spec: Object, kind: str = "Deployment") -> Object:
    template = {"metadata": {"labels": {"app": name}}, "spec": spec}
    selector = {"matchLabels": {"app": name}}
    return named(kind, name, "apps/v1", spec={"selector": selector, "template": template})


def job(name: str, spec: Object, retries: int) -> Object:
    return named(
        "Job", name, "batch/v1", spec={"backoffLimit": retries, "template": {"spec": spec}}
    )


def service(name: str) -> Object:
    spec = {"selector": {"app": name}, "ports": [{"port": 80, "targetPort": PORT}]}
    return named("Service", name, spec=spec)
