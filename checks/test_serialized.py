"""Data survives the trip from the serialized-data-interface package to a charm, and back."""

import json
from pathlib import Path

import ops
import pytest
from ops.testing import Harness
from serialized_data_interface import SerializedDataInterface

from sandbox import Step, bags_after
from support import assert_same

SCHEMAS = {"v1": {"provides": {"type": "object"}, "requires": {"type": "object"}}}
# Text that one dialect of YAML or another takes for something else.
LOOKALIKES = [
    "007",
    "089",
    "12e3",
    "1e+3",
    "1.5e3",
    "0o17",
    "0X1F",
    "-.5",
    "1_0",
    "1:30",
    "2020-01-01",
    "y",
    "on",
    "null",
    "~",
    "=",
    "<<",
    "*a",
]
DATA = {
    "port": 9000,
    "secure": False,
    "ratio": 0.5,
    "nothing": None,
    "nested": {"list": [1, "two", {}]},
    "text": ["", " a: b #c", "two\nlines\n", "long " * 40, "é\u2028😀", "{{ 7 * 7 }}", *LOOKALIKES],
}
CHARM = {
    "name": "echo",
    "summary": "Sends back what it is sent",
    "description": "Made by the checks.",
    "requires": {"storage": {"interface": "storage"}},
    "relations": {
        "storage": {
            "required": True,
            "serialized": ["v1"],
            "publish": {"echo": "relations.storage[0].data"},
        }
    },
    "steps": [],
}


@pytest.mark.filterwarnings("ignore:Harness is deprecated")
def test_data_comes_back_as_it_was_sent(tmp_path: Path) -> None:
    harness = Harness(
        ops.CharmBase, meta="{name: store, provides: {storage: {interface: storage}}}"
    )
    harness.set_leader(True)
    number = harness.add_relation("storage", "echo", app_data={"_supported_versions": "[v1]"})
    harness.begin()
    relation = harness.model.get_relation("storage")
    interface = SerializedDataInterface(harness.charm, "storage", SCHEMAS, {"v1"}, "provides")
    interface.send_versions(relation)
    interface.send_data(DATA)
    sent = dict(harness.get_relation_data(number, "store"))

    (tmp_path / "charm.yaml").write_text(json.dumps(CHARM), encoding="utf-8")
    steps: list[Step] = [
        {"deploy": {"trust": True}},
        {"integrate": {"endpoint": "storage", "app-data": sent}},
        {"expect": {"status": "active"}},
    ]
    answer = bags_after(steps, tmp_path, tmp_path)["storage.app"]

    harness.update_relation_data(number, "echo", {"_supported_versions": "", **answer})
    assert_same({"echo": DATA}, interface.get_data()[relation, relation.app])
    harness.cleanup()
