"""The root charm takes over the Python charm's objects without replacing or restarting any."""

import json
from pathlib import Path

from sandbox import Step, play
from support import CRD, SAMPLES, Object

GENERATOR = "controller-gen.kubebuilder.io/version"


def test_the_published_objects_are_adopted_in_place(
    published: dict[str, Object], tmp_path: Path
) -> None:
    manifests = tmp_path / "published.yaml"
    manifests.write_text("\n---\n".join(map(json.dumps, published.values())), encoding="utf-8")
    everything = [*published, "TFJob/tfjob-simple"]
    crds = [name for name, item in published.items() if item["kind"] == CRD]
    assert all(GENERATOR in published[name]["metadata"]["annotations"] for name in crds)
    deployment = {"metadata": {"generation": 1}, "status": {"readyReplicas": 1}}
    unrolled = {"Deployment/training-operator": deployment}
    established = {"status": {"conditions": [{"status": "True"}, {"status": "True"}]}}
    # Only the Python charm sets this, so it goes only if its manager's fields became ours.
    inherited = {"metadata": {"annotations": {GENERATOR: None}}}

    steps: list[Step] = [
        {"apply": {"file": str(manifests), "manager": "lightkube"}},
        {"expect": {"objects": unrolled | dict.fromkeys(crds, established), "within": "2m"}},
        {"apply": {"file": str(SAMPLES / "tfjob.yaml")}},
        {"expect": {"present": everything}},
        {"deploy": {"trust": True}},
        {"expect": {"status": "active", "same-uid": everything, "objects": unrolled}},
        {"expect": {"objects": dict.fromkeys(crds, inherited)}},
    ]
    play(steps, tmp_path)
