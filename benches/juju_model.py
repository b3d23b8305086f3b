"""Times ten related sidecars on the current Juju controller, from the deploy until all are idle.

    benches/run --juju-charms FOLDER
    python3 benches/juju_model.py FOLDER IMAGE [CONTENDER...]

IMAGE needs busybox's httpd. The contenders are floor, kubecharm and python, and may be repeated.
"""

import json
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path
from typing import Any

APPS = [f"app{number}" for number in range(10)]
# A unit is briefly idle between two hooks.
QUIET_SECONDS = 20
MOST_SECONDS = 1800


def juju(*arguments: str) -> str:
    command = ["juju", *arguments]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def bundle(charms: Path, contender: str, image: str) -> dict[str, Any]:
    """A ring, in which each application also has a database, Loki and Prometheus."""
    applications: dict[str, Any] = {
        "backends": {"charm": str(charms / "backends.charm"), "scale": 1}
    }
    relations = []
    for app, upstream in zip(APPS, APPS[1:] + APPS[:1], strict=True):
        applications[app] = {
            "charm": str(charms / f"{contender}.charm"),
            "scale": 1,
            "trust": True,
            "resources": {"oci-image": image},
        }
        relations.append([f"{app}:upstream", f"{upstream}:api"])
        for endpoint in ("database", "logging", "metrics"):
            relations.append([f"{app}:{endpoint}", f"backends:{endpoint}"])
    return {"bundle": "kubernetes", "applications": applications, "relations": relations}


def idle_since(model: str, must_be_active: bool) -> float | None:
    """When the last unit turned idle, if every one has."""
    status = json.loads(juju("status", "--model", model, "--utc", "--format", "json"))
    times = []
    for app in [*APPS, "backends"]:
        unit = status["applications"][app].get("units", {}).get(f"{app}/0")
        if not unit or unit["juju-status"]["current"] != "idle":
            return None
        if must_be_active and app in APPS and unit["workload-status"]["current"] != "active":
            return None
        times.append(datetime.fromisoformat(unit["juju-status"]["since"]).timestamp())
    return max(times)


def seconds_until_idle(model: str, deployed: Path, must_be_active: bool) -> float:
    start = time.time()
    juju("deploy", "--model", model, "--trust", str(deployed))
    while time.time() - start < MOST_SECONDS:
        time.sleep(5)
        since = idle_since(model, must_be_active)
        if since and time.time() - since > QUIET_SECONDS:
            return since - start
    sys.exit(f"the model {model} did not settle")


def main(charms: Path, image: str, contenders: list[str]) -> None:
    for run, contender in enumerate(contenders):
        model = f"bench-{run}-{contender}"
        juju("add-model", "--no-switch", model)
        with tempfile.TemporaryDirectory() as folder:
            deployed = Path(folder, "bundle.yaml")
            deployed.write_text(json.dumps(bundle(charms, contender, image)), encoding="utf-8")
            seconds = seconds_until_idle(model, deployed, must_be_active=contender != "floor")
        print(f"## {contender}\nFrom the deploy until idle: {seconds:.0f} s", flush=True)
        subprocess.run([Path(__file__).with_name("juju-hook"), model, "app0/0"], check=True)
        juju("destroy-model", "--no-prompt", model)


if __name__ == "__main__":
    match sys.argv[1:]:
        case [folder, image, *contenders]:
            main(Path(folder).resolve(), image, contenders or ["floor", "kubecharm", "python"])
        case _:
            sys.exit(__doc__)
