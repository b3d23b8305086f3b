"""Plays the scenarios of the root charm and of the examples on a real Juju.

With EXECUTABLES, it bootstraps a controller on a node of its own, which needs root and debootstrap.
Without, it uses the controller that your `juju` points at, and your kubeconfig.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from . import controller, workloads
from node import control
from node.process import NodeError, run
from node.state import State

ROOT = Path(__file__).resolve().parents[2]
OWN_SCENARIOS = Path(__file__).with_name("scenarios")
# These have the operator run a job, which a stand-in for it cannot.
NEEDING_THE_OPERATOR = "job*.yaml"
NEEDS = """it needs a Juju controller. Either
  - name a folder that holds juju, jujud, jujuc, containeragent and pebble, all of one version; or
  - put `juju` on PATH, and have it point at a controller on a Kubernetes cluster."""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("checks/juju/run", description=__doc__)
    parser.add_argument("executables", nargs="?", type=Path, help="a folder of Juju's executables")
    parser.add_argument("--operator", type=Path, help="the Training Operator's static executable")
    parser.add_argument("-k", default="", help="play only scenarios whose path contains this")
    parser.add_argument("--times", type=int, default=1, help="how often to play each")
    parser.add_argument(
        "--up",
        nargs="*",
        type=Path,
        metavar="FOLDER",
        help="play nothing, and leave the node to checks/node/ctl; it also sees each FOLDER",
    )
    return parser.parse_args()


def main(arguments: argparse.Namespace) -> bool:
    """Returns whether all passed."""
    if arguments.executables is None:
        if arguments.up is not None or not has_own_controller():
            raise NodeError(NEEDS)
        return play_all([], build(), scenarios(arguments.k, True), arguments.times)

    executables = arguments.executables.resolve()
    controller.check(executables)
    kubecharm = build()
    visible = [executables, ROOT, kubecharm.parent]
    if arguments.up is not None:
        control.up(State.by_hand(), visible + arguments.up)
        prepare(State.by_hand(), executables, kubecharm, arguments.operator)
        print("Use it with `checks/node/ctl run juju ...`, and end it with `checks/node/ctl down`.")
        return True
    chosen = scenarios(arguments.k, arguments.operator is not None)
    with control.running(visible) as state:
        prepare(state, executables, kubecharm, arguments.operator)
        return play_all(control.inside(state), kubecharm, chosen, arguments.times)


def has_own_controller() -> bool:
    if not shutil.which("juju"):
        return False
    return subprocess.run(["juju", "whoami"], capture_output=True, check=False).returncode == 0


def build() -> Path:
    if given := os.environ.get("KUBECHARM"):
        return Path(given).resolve(strict=True)
    run("cargo", "build", "--locked", cwd=ROOT)
    return ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug" / "kubecharm"


def prepare(state: State, executables: Path, kubecharm: Path, operator: Path | None) -> None:
    print("Bootstrapping, which takes about two minutes.", flush=True)
    controller.bootstrap(state, executables)
    for archive in workloads.archives(operator):
        control.load(state, archive)
    with tempfile.TemporaryDirectory() as folder:
        image = Path(folder, "image.tar")
        for name, example in workloads.CONTROLLERS.items():
            charm = ROOT / "examples" / example
            run(kubecharm, "-C", charm, "pack", "--image", "--tag", name, "-o", image)
            control.load(state, image.read_bytes())


def scenarios(word: str, has_operator: bool) -> list[tuple[Path, Path]]:
    """Each with its charm."""
    found = [(ROOT, path) for path in sorted(ROOT.glob("scenarios/*.yaml"))]
    for path in sorted(OWN_SCENARIOS.glob("*.yaml")):
        if has_operator or not path.match(NEEDING_THE_OPERATOR):
            found.append((ROOT, path))
        else:
            print(f"Without --operator, {path.relative_to(ROOT)} is left out.")
    found += [(path.parents[1], path) for path in sorted(ROOT.glob("examples/*/scenarios/*.yaml"))]
    chosen = [(charm, path) for charm, path in found if word in str(path.relative_to(ROOT))]
    if not chosen:
        raise NodeError(f"no scenario's path contains {word!r}")
    return chosen


def play_all(
    enter: list[str], kubecharm: Path, chosen: list[tuple[Path, Path]], times: int
) -> bool:
    """`enter` are the words that run a command beside the controller's client."""
    # On someone's own controller, each scenario asks first.
    flags = ["--juju", "--yes"] if enter else ["--juju"]
    failed = []
    for charm, scenario in chosen * times:
        command = [*enter, str(kubecharm), "-C", str(charm), "try", str(scenario), *flags]
        if subprocess.run(command, check=False).returncode != 0:
            failed.append(scenario.relative_to(ROOT))
    for path in failed:
        print(f"FAILED {path}")
    print(f"{len(chosen) * times - len(failed)} passed, {len(failed)} failed")
    return not failed


if __name__ == "__main__":
    try:
        sys.exit(0 if main(parse_arguments()) else 1)
    except NodeError as error:
        sys.exit(f"checks/juju: {error}")
