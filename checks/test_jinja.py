"""Each line of `jinja-cases.txt` prints the same text here as in Python's Jinja2."""

import json
from pathlib import Path

import jinja2
import pytest

from support import render

CASES = Path(__file__).with_name("jinja-cases.txt").read_text(encoding="utf-8").splitlines()
CONTEXT = {
    "text": "Hello big-world of charms",
    "number": 7,
    "ratio": 2.5,
    "yes": True,
    "nothing": None,
    "ports": [80, 443, 80],
    "labels": {"b": "x", "a": "y"},
    "users": [{"name": "ann", "age": 3}, {"name": "Bo", "age": 2}],
}


@pytest.mark.parametrize("case", CASES)
def test_prints_what_jinja2_prints(case: str, tmp_path: Path) -> None:
    steps = [{"name": "all", "templates": ["map.j2"]}]
    about = {"name": "app", "summary": "s", "description": "d", "autoescape": False}
    charm = {**about, "context": CONTEXT, "steps": steps}
    (tmp_path / "charm.yaml").write_text(json.dumps(charm))
    (tmp_path / "templates").mkdir()
    (tmp_path / "templates" / "map.j2").write_text(
        f"{{% set printed %}}{case}{{% endset %}}"
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: m}\ndata:\n  k: {{ printed | tojson }}",
        encoding="utf-8",
    )
    expected = jinja2.Environment(extensions=["jinja2.ext.do"]).from_string(case).render(CONTEXT)
    assert render(tmp_path)[0]["data"]["k"] == expected
