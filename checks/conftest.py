"""Fixtures that the checks share."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from sandbox import Cluster, Step, cluster_after
from support import CORPUS, SAMPLES, SHARED, Object, by_identity, read_json, render


def pytest_pycollect_makemodule(module_path: Path) -> None:
    if module_path.parent.name == "published" and not (CORPUS.is_dir() and SAMPLES.is_dir()):
        message = f"published/ needs corpus/ and samples/ in {SHARED}; or pass --ignore published"
        raise pytest.UsageError(message)


@pytest.fixture(scope="session")
def ours() -> dict[str, Object]:
    """What the root charm deploys by default, by `Kind/name`."""
    return by_identity(render())


@pytest.fixture(scope="session")
def published() -> dict[str, Object]:
    """What the Python charm deploys by default, by `Kind/name`."""
    return by_identity(read_json(CORPUS / "training-operator" / "objects.json"))


@pytest.fixture(scope="session")
def cluster(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cluster]:
    """A real control plane on which the root charm is deployed."""
    steps: list[Step] = [{"deploy": {"trust": True}}, {"expect": {"status": "active"}}]
    with cluster_after(steps, tmp_path_factory.mktemp("cluster")) as running:
        yield running
