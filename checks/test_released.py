"""What worked with an earlier release keeps working, and so does what it left in a cluster."""

import json
import os
import re
import shutil
import subprocess

import pytest

from released import COMMITS, build, cargo
from sandbox import MODEL, cluster_after, play
from support import ROOT, assert_same, by_identity, kubecharm, output_of, render

INVENTORY = "Secret/kubecharm.training-operator"
WORKLOAD = "Deployment/training-operator"
JOBS = "CustomResourceDefinition/tfjobs.kubeflow.org"
NEWER_WARNINGS = {"no-readiness-probe"}


@pytest.fixture(scope="module", params=COMMITS)
def release(request):
    return build(request.param)


@pytest.fixture(scope="module")
def starter(release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("starter")
    output_of(release.executable, "-C", folder, "init", "shop")
    return folder / "shop"


def outcome(executable, *args):
    result = subprocess.run([executable, *args], capture_output=True, text=True, check=False)
    return result.returncode, result.stdout, result.stderr


def test_its_charms_render_as_they_did(release, starter, tmp_path):
    stand_ins = tmp_path / "stand-ins.yaml"
    data = {"host": "db", "username": "user", "password": "password"}
    remote = {"id": "0", "app": "db", "data": data, "units": {}, "ready": True}
    stand_ins.write_text(json.dumps({"relations": {"database": [remote]}}))
    options = {"guestbook": ["--set", "api-token={token: abcd}"]}
    for charm in [*release.charms(), starter]:
        for command in ("render", "images"):
            arguments = (
                "-C",
                charm,
                command,
                "--stand-ins",
                stand_ins,
                *options.get(charm.name, []),
            )
            assert kubecharm(*arguments) == output_of(release.executable, *arguments), charm


def test_its_charms_lint_as_they_did(release, starter):
    for charm in [*release.charms(), starter]:
        arguments = ("-C", charm, "lint", "-o", "json")
        then = json.loads(output_of(release.executable, *arguments))
        now = json.loads(kubecharm(*arguments))
        # A later release may warn of more, and a warning fails nothing.
        assert_same(then, [found for found in now if found["rule"] not in NEWER_WARNINGS])


def test_its_scenarios_pass(release, starter):
    for charm in [*release.charms(), starter]:
        scenarios = sorted((charm / "scenarios").iterdir())
        assert scenarios
        for scenario in scenarios:
            assert "Passed." in kubecharm("-C", charm, "try", scenario)


def test_its_commands_and_flags_remain(release):
    def words(executable, *command):
        text = output_of(executable, *command, "--help")
        return set(re.findall(r"^ +(?:(-\w), )?(--[a-z-]+)", text, re.MULTILINE))

    listing = output_of(release.executable, "--help").partition("Commands:")[2]
    commands = re.findall(r"^  ([a-z]+) ", listing.partition("Options:")[0], re.MULTILINE)
    assert "up" in commands
    for command in set(commands) - {"help"}:
        assert words(release.executable, command) <= words(os.environ["KUBECHARM"], command)


def test_programs_written_against_its_library_compile(release, tmp_path):
    """Its own tests and benchmarks are such programs."""
    folder = release.source.parent / "users"
    for name in ("tests", "benches"):
        shutil.copytree(release.source / name, folder / name, dirs_exist_ok=True)
    manifest = (release.source / "Cargo.toml").read_text()
    manifest = manifest.replace('name = "kubecharm"', 'name = "users"')
    manifest = re.sub(r"\[\[example\]\][^[]*", "", manifest)
    library = f"kubecharm = {{ path = {json.dumps(str(ROOT))} }}"
    manifest = manifest.replace("[dependencies]", f"[dependencies]\n{library}")
    (folder / "Cargo.toml").write_text(manifest)
    shutil.copy(ROOT / "Cargo.lock", folder)
    executable = {"CARGO_BIN_EXE_kubecharm": os.environ["KUBECHARM"]}
    cargo("check", "--tests", "--benches", source=folder, target=tmp_path, env=executable)


def test_its_deployment_is_refreshed_with_no_rollout_and_removed_cleanly(release, tmp_path):
    archive = tmp_path / "released.charm"
    output_of(release.executable, "-C", release.source, "pack", "-o", archive)
    objects = sorted(by_identity(render(release.source, namespace=MODEL)))
    job = {
        "apiVersion": "kubeflow.org/v1",
        "kind": "TFJob",
        "metadata": {"name": "users"},
        "spec": {"tfReplicaSpecs": {}},
    }
    untouched = {
        "status": "active",
        "same-uid": objects,
        "objects": {WORKLOAD: {"metadata": {"generation": 1}}},
    }
    # What has no generation is given the proof of its content, once.
    counted = ("Deployment", "CustomResourceDefinition", "ValidatingWebhookConfiguration", "Secret")
    unproven = [name for name in objects if name.partition("/")[0] not in counted]
    gone = [name for name in objects if name != JOBS]
    steps = [
        {"deploy": {"charm": str(archive), "trust": True}},
        {"expect": {"status": "active", "present": objects}},
        {"apply": job},
        # Its own templates under this executable, then ours, and back again.
        {"refresh": {"charm": str(release.source)}},
        {"expect": untouched | {"wrote": [INVENTORY, *unproven]}},
        "update-status",
        {"expect": untouched | {"wrote": []}},
        {"refresh": {"charm": str(ROOT)}},
        {"expect": untouched},
        {"refresh": {"charm": str(archive)}},
        {"expect": untouched},
        {"refresh": {"charm": str(ROOT)}},
        "remove",
        {"expect": {"absent": gone, "present": [JOBS, "TFJob/users"]}},
    ]
    play(steps, tmp_path)


def test_what_its_up_installed_is_unchanged_and_comes_down(release, starter, tmp_path):
    with cluster_after([], tmp_path) as cluster:
        place = ("-C", starter, "--kubeconfig", cluster.kubeconfig, "-o", "json")

        def outcomes(executable, command, *flags):
            report = json.loads(output_of(executable, command, *place, *flags))
            return {item["outcome"] for step in report["steps"] for item in step["objects"]}

        ours = os.environ["KUBECHARM"]
        assert outcomes(release.executable, "up") == {"created"}
        assert outcome(ours, "status", *place) == outcome(release.executable, "status", *place)
        assert outcomes(ours, "diff") == {"unchanged"}
        pods = cluster.request("GET", f"/api/v1/namespaces/{MODEL}/pods")[1]["items"]
        assert outcomes(ours, "up") == {"unchanged", "updated"}
        assert outcomes(ours, "up") == {"unchanged"}
        assert cluster.request("GET", f"/api/v1/namespaces/{MODEL}/pods")[1]["items"] == pods
        assert outcomes(ours, "down", "--yes") == {"deleted"}
        _, secrets = cluster.request("GET", f"/api/v1/namespaces/{MODEL}/secrets")
        assert secrets["items"] == []
