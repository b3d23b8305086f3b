"""Fixtures that the checks share."""

import pytest

from support import CORPUS, Object, by_identity, read_json, render


@pytest.fixture(scope="session")
def ours() -> dict[str, Object]:
    """What the root charm deploys by default, by `Kind/name`."""
    return by_identity(render())


@pytest.fixture(scope="session")
def published() -> dict[str, Object]:
    """What the Python charm deploys by default, by `Kind/name`."""
    return by_identity(read_json(CORPUS / "training-operator" / "objects.json"))
