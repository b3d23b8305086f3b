"""The simulated Pebble and a real one get the same seeded requests, and give the same answers."""

import json
import random
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from pebble_api import send
from sandbox import cluster_after
from support import ROOT, output_of

VERSIONS = ["v1.26.0", "v1.32.1"]
SEEDS = range(3)
REQUESTS = 40
SERVICES = ["a", "b"]
FILES = ["one", "deep/two", "deep"]
VOLATILE_KEYS = {"change-id", "prev-change-id", "current-since", "last-modified", "size"}


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    """A folder with a fresh simulated Pebble for each version and seed."""
    output_of(ROOT / "checks" / "pebble", "install")
    charm = tmp_path_factory.mktemp("pebble")
    about = {"name": "app", "summary": "s", "description": "d", "steps": []}
    about["containers"] = {name_of(version, seed): {} for version in VERSIONS for seed in SEEDS}
    (charm / "charm.yaml").write_text(json.dumps(about))
    steps = [{"pebble": {"command": "/absent", "missing": True}}, "deploy"]
    with cluster_after(steps, charm, charm) as cluster:
        yield cluster.kubeconfig.parent / "app-0"


def name_of(version, seed):
    return f"{version.replace('.', '')}s{seed}"


def post(path, **body):
    return {"method": "POST", "path": f"/v1/{path}", "json": body}


def get(path):
    return {"method": "GET", "path": f"/v1/{path}"}


def some_layer(rng):
    service = {
        "override": rng.choice(["replace", "replace", "merge"]),
        "command": rng.choice(["sleep 600", "sleep 600", "sleep 601", "/absent"]),
        "startup": rng.choice(["enabled", "enabled", "disabled"]),
    }
    service |= rng.choice([{}, {"environment": {"A": rng.choice([1, "x"])}}, {"kill-delay": "90s"}])
    # It never runs, so nothing depends on the time.
    check = {"override": "replace", "period": "1h", "exec": {"command": "true"}}
    check |= rng.choice([{}, {"startup": "disabled"}, {"level": "ready"}, {"threshold": 1}])
    layer = rng.choice(
        [
            *3 * [{"services": {rng.choice(SERVICES): service}}],
            {"checks": {"up": check}},
            {"services": {"a": {"override": "replace"}}},
        ]
    )
    label = rng.choice(["first", "second"])
    return post(
        "layers", action="add", label=label, combine=True, format="yaml", layer=json.dumps(layer)
    )


def some_push(rng, path):
    file = {
        "path": path,
        "make-dirs": rng.random() < 0.7,
        "permissions": rng.choice(["600", "644"]),
    }
    parts = [
        {"name": "request", "json": {"action": "write", "files": [file]}},
        {"name": "files", "filename": path, "text": f"text {rng.random()}"},
    ]
    return {"method": "POST", "path": "/v1/files", "parts": parts}


def some_request(rng, folder):
    path = f"{folder}/{rng.choice(FILES[:2])}"
    action = rng.choice(["start", "stop", "restart"])
    return rng.choice(
        [
            some_layer(rng),
            some_layer(rng),
            post("services", action=action, services=[rng.choice(SERVICES)]),
            post("services", action="replan"),
            post("checks", action=rng.choice(["start", "stop"]), checks=["up"]),
            post("checks/refresh", name="up"),
            some_push(rng, path),
            post("files", action="remove", paths=[{"path": f"{folder}/{rng.choice(FILES)}"}]),
            get(f"files?action=read&path={path}") | {"headers": {"Accept": "multipart/form-data"}},
        ]
    )


def steady(value):
    """Without what differs from one run to the next."""
    if isinstance(value, dict):
        return {key: steady(item) for key, item in value.items() if key not in VOLATILE_KEYS}
    if isinstance(value, list):
        return [steady(item) for item in value]
    return re.sub(r"\.\w+~", ".~", value) if isinstance(value, str) else value


def outcome(socket, request):
    """The answer, or how its change ended; and the plan, services and checks afterwards."""
    answer = send(socket, request)
    if change := answer.get("json", {}).get("change"):
        ended = send(socket, get(f"changes/{change}/wait"))["json"]["result"]
        answer = {"status": ended["status"], "err": ended.get("err")}
    elif answer.get("json", {}).get("result") == {"changed": None}:
        # Later versions give an empty list.
        answer["json"]["result"]["changed"] = []
    plan, services, checks = (
        send(socket, get(path))["json"]["result"]
        for path in ("plan?format=yaml", "services", "checks")
    )
    return steady([answer, yaml.safe_load(plan), services or [], checks or []])


def compare(version, seed, stand_ins, folder):
    real = folder / "pebble.socket"
    program = ROOT / "target" / "checks-pebble" / version / "pebble"
    environment = {"PEBBLE": str(folder), "PEBBLE_SOCKET": str(real), "PATH": "/usr/bin:/bin"}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([program, "run", "--hold"], env=environment, **quiet) as process:
        try:
            while not real.exists():
                assert process.poll() is None, "Pebble has ended"
                time.sleep(0.05)
            simulated = stand_ins / name_of(version, seed) / "pebble.socket"
            rng = random.Random(seed)
            # The stand-in's image has none of this machine's folders.
            for socket in (real, simulated):
                send(socket, some_push(random.Random(1), f"{folder}/files/first"))
            for number in range(REQUESTS):
                request = some_request(rng, folder / "files")
                about = f"{version}, seed {seed}, request {number}: {request}"
                assert outcome(simulated, request) == outcome(real, request), about
        finally:
            process.terminate()


def test_the_stand_in_answers_as_pebble_does(stand_ins, tmp_path_factory):
    # Together, as each start of a service takes a second.
    with ThreadPoolExecutor(len(VERSIONS) * len(SEEDS)) as pool:
        runs = [
            pool.submit(compare, version, seed, stand_ins, tmp_path_factory.mktemp("real"))
            for version in VERSIONS
            for seed in SEEDS
        ]
    for run in runs:
        run.result()
