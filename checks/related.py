"""Plays one charm that uses many interfaces, since each scenario costs a control plane."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

from sandbox import Step, bags_after
from support import Object, kubecharm

APP = "market"
JUJUS_KEYS = {"egress-subnets", "ingress-address", "private-address"}


@dataclass
class Side:
    """What the other application sends. `secrets` is by the key of its bag that names each."""

    app: Object = field(default_factory=dict)
    unit: Object = field(default_factory=dict)
    secrets: dict[str, Object] = field(default_factory=dict)


class Outcome(NamedTuple):
    """The charm's bags on one endpoint, and what its templates saw there."""

    app: Object
    unit: Object
    read: Object
    ready: bool


class Listing(NamedTuple):
    role: str
    interface: str


@cache
def shipped() -> dict[str, Listing]:
    """By the name that `use` takes."""
    rows = [line.split() for line in kubecharm("interfaces").splitlines()[1:]]
    return {row[0]: Listing(*row[1:3]) for row in rows if len(row) > 2}


def literal(value: object) -> str:
    """A Jinja expression for `with`."""
    return json.dumps(value)


def relate(
    relations: Mapping[str, Object],
    sides: Mapping[str, Side],
    folder: Path,
    remote: str = "remote",
    expectations: Sequence[Object] = (),
) -> dict[str, Outcome]:
    """Relates each endpoint in turn. The charm has one container, `web`."""
    seen = {name: f"relations.{name}[0] if relations.{name} else none" for name in relations}
    charm: Object = {
        "name": APP,
        "summary": "Uses many interfaces",
        "description": "Made by the checks.",
        "containers": {"web": {"resource": "image"}},
        "resources": {"image": {"type": "oci-image", "upstream-source": "registry.example/web:1"}},
        "provides": {"echo": {"interface": "echo"}},
        "requires": {},
        "relations": {**relations, "echo": {"publish": seen}},
        "steps": [{"name": "workload", "containers": {"web": {"layer": "layer.yaml.j2"}}}],
    }
    steps: list[Step] = [{"deploy": {"trust": True}}]
    for name, relation in relations.items():
        role, interface = shipped()[relation["use"]]
        charm[role][name] = {"interface": interface}
        side = sides[name]
        bag = dict(side.app)
        for key, content in side.secrets.items():
            secret = f"{name}-{key}".replace("_", "-")
            steps.append({"secret": {"name": secret, "content": content}})
            bag[key] = f"secret:{secret}"
        # A unit with nothing to say would only cost two more hooks.
        units = [side.unit] if side.unit.keys() - JUJUS_KEYS else []
        integration = {"endpoint": name, "remote": remote, "app-data": bag, "units": units}
        steps.append({"integrate": integration})
    steps.append({"integrate": "echo"})
    steps.extend({"expect": expectation} for expectation in expectations)

    (folder / "charm.yaml").write_text(json.dumps(charm), encoding="utf-8")
    (folder / "templates").mkdir()
    layer = "services: {web: {override: replace, startup: enabled, command: serve}}"
    (folder / "templates" / "layer.yaml.j2").write_text(layer, encoding="utf-8")
    bags = bags_after(steps, folder, folder)

    outcomes = {}
    for name in relations:
        view = json.loads(bags["echo.app"][name])
        app, unit = bags[f"{name}.app"], bags[f"{name}.unit"]
        outcomes[name] = Outcome(app, unit, view["data"], view["ready"])
    return outcomes
