"""The simulated Pebble answers as the real one did in a recording."""

import json
import re
import time

import pytest
import yaml

from pebble_api import send
from sandbox import cluster_after
from support import SAMPLES, read_json

ROOT = "/tmp"
# The agent runs no command through Pebble, so the stand-in has no exec.
CASES = [
    case
    for case in read_json(SAMPLES / "pebble-transcripts.json")["cases"]
    if case["name"] != "exec"
]
# What the recording's commands do.
FATES = [
    {"command": "exit 3", "exits": {"code": 3, "output": "bad config"}},
    {"command": "/absent", "missing": True},
    {"command": "test -f", "exits": {"code": 1}},
]
VOLATILE = {"<time>": r"\d{4}-\S+Z", "<random>": r"\w+", "<id>": r"\d+"}


@pytest.fixture(scope="module")
def containers(tmp_path_factory):
    """A folder with a fresh Pebble for each case."""
    charm = tmp_path_factory.mktemp("pebble")
    about = {"name": "app", "summary": "s", "description": "d", "steps": []}
    about["containers"] = {case["name"]: {} for case in CASES}
    (charm / "charm.yaml").write_text(json.dumps(about))
    steps = [*({"pebble": fate} for fate in FATES), "deploy"]
    with cluster_after(steps, charm, charm) as cluster:
        yield cluster.kubeconfig.parent / "app-0"


def as_recorded(found, recorded):
    """`found`, with each volatile part that fits replaced by the recording's marker for it."""
    if recorded == "<any>":
        return recorded
    if isinstance(recorded, dict) and isinstance(found, dict):
        return {key: as_recorded(value, recorded.get(key)) for key, value in found.items()}
    if isinstance(recorded, list) and isinstance(found, list) and len(found) == len(recorded):
        return [as_recorded(*pair) for pair in zip(found, recorded, strict=True)]
    if isinstance(recorded, str) and isinstance(found, str):
        pattern = re.escape(recorded)
        for marker, meaning in VOLATILE.items():
            pattern = pattern.replace(marker, meaning)
        return recorded if re.fullmatch(pattern, found) else found
    return found


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_the_stand_in_answers_as_pebble_did(containers, case):
    path = containers / case["name"] / "pebble.socket"
    text = json.dumps(case["exchanges"]).replace("$ROOT", ROOT).replace("$SINK", "http://sink")
    for exchange in json.loads(text):
        request, recorded = exchange["request"], exchange["response"]
        # Only a command that really ran writes the one, and only a scenario restarts a container.
        if request["path"].endswith("/starts") or exchange.get("restart_before"):
            continue
        time.sleep(exchange.get("sleep_before_s", 0))
        answer = send(path, request)
        if request["path"].startswith("/v1/plan"):
            # The order of keys and the indentation are the writer's own.
            for side in (answer, recorded):
                side["json"]["result"] = yaml.safe_load(side["json"]["result"])
        assert as_recorded(answer, recorded) == recorded, exchange["note"]
        if "waited" in exchange:
            wait = {"method": "GET", "path": f"/v1/changes/{answer['json']['change']}/wait"}
            waited = exchange["waited"]
            assert as_recorded(send(path, wait), waited) == waited, exchange["note"]
