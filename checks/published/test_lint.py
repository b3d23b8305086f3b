"""Published templates go through `init --from` unchanged, and `lint` finds no false error."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml

from support import CORPUS, assert_same, kubecharm, read_json, render, without_built_in_names

CONTEXTS = sorted(CORPUS.glob("*/context*.json"))
# Server-side apply refuses this field too.
TRUE_ERRORS = {"spark-k8s": [("unknown-field", "there is no field metadata.metadata")]}


@pytest.mark.parametrize("context", CONTEXTS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_migrated_charm_has_only_its_true_errors(context: Path, tmp_path: Path) -> None:
    source, values = context.parent, read_json(context)
    kubecharm("-C", tmp_path, "init", source.name, "--from", source)
    charm = tmp_path / source.name
    spec = yaml.safe_load((charm / "charm.yaml").read_text(encoding="utf-8"))
    spec["context"] = without_built_in_names(values)
    (charm / "charm.yaml").write_text(json.dumps(spec, ensure_ascii=False), encoding="utf-8")

    app = values.get("app_name", source.name)
    command = [os.environ["KUBECHARM"], "-C", charm, "lint", "-o", "json", "-n", "kubeflow"]
    result = subprocess.run([*command, "--app", app], capture_output=True, text=True, check=False)
    findings = json.loads(result.stdout)
    errors = [finding for finding in findings if finding["severity"] == "error"]
    expected = TRUE_ERRORS.get(source.name, [])
    assert len(errors) == len(expected), errors
    for error, (rule, part) in zip(errors, expected, strict=True):
        assert error["rule"] == rule
        assert part in error["message"]
    assert result.returncode == bool(expected)
    assert not [finding for finding in findings if finding["rule"] == "not-rendered"]

    published = read_json(context.with_name(context.name.replace("context", "objects")))
    assert_same(
        *(
            sorted(objects, key=lambda item: (item["kind"], item["metadata"]["name"]))
            for objects in (published, render(charm, app=app))
        )
    )
