"""Two published charms that both bring metacontroller's CRDs share them."""

from pathlib import Path

import pytest

from sandbox import Step, play
from support import CORPUS, by_identity, read_json, write_corpus_charm

APPS = ["argo-controller", "metacontroller-operator"]


@pytest.mark.parametrize(("first", "last"), [APPS, APPS[::-1]])
def test_shared_crds_stay_until_their_last_owner_goes(
    first: str, last: str, tmp_path: Path
) -> None:
    objects = {app: {*by_identity(read_json(CORPUS / app / "objects.json"))} for app in APPS}
    shared = sorted(objects[first] & objects[last])
    assert len(shared) == 3
    for app in APPS:
        write_corpus_charm(CORPUS / app, read_json(CORPUS / app / "context.json"), tmp_path / app)

    steps: list[Step] = [
        {"app": first, "deploy": {"charm": str(tmp_path / first), "trust": True}},
        {"app": first, "expect": {"status": "active", "present": shared}},
        {"app": last, "deploy": {"charm": str(tmp_path / last), "trust": True}},
        {"app": last, "expect": {"status": "active", "same-uid": shared}},
        {"app": first, "update-status": {}},
        {"app": first, "expect": {"status": "active"}},
        {"app": first, "remove": {}},
        {"app": last, "expect": {"absent": sorted(objects[first] - objects[last])}},
        {"app": last, "expect": {"same-uid": shared, "present": sorted(objects[last])}},
        {"app": last, "update-status": {}},
        {"app": last, "expect": {"status": "active"}},
        {"app": last, "remove": {}},
        {"app": last, "expect": {"absent": sorted(objects[last])}},
    ]
    play(steps, tmp_path)
