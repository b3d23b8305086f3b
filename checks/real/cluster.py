"""A cluster with a kubelet: the checks' own node, or the one that a kubeconfig names."""

import os
import shlex
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from node import control, images, packages
from node.process import NodeError

KUBECONFIG_VARIABLE = "KUBECHARM_CHECKS_KUBECONFIG"
LOADER_VARIABLE = "KUBECHARM_CHECKS_LOAD_IMAGE"
ADVICE = (
    f"Name a throw-away cluster in {KUBECONFIG_VARIABLE}, and in {LOADER_VARIABLE} a command "
    "that loads an image archive into it. See checks/real/__init__.py."
)


@dataclass(frozen=True)
class RealCluster:
    enter: list[str]
    """The words that run a command with this cluster as its KUBECONFIG."""
    load_image: list[str]
    """The words that load the OCI archive which is named after them."""


@contextmanager
def real_cluster(visible: list[Path]) -> Iterator[RealCluster]:
    """Commands that are run for it can read `visible`."""
    with ExitStack() as stack:
        try:
            if KUBECONFIG_VARIABLE in os.environ:
                cluster = given_cluster()
            else:
                enter = control.inside(stack.enter_context(control.running(visible)))
                cluster = RealCluster(enter, [*enter, *images.IMPORT])
        except NodeError as error:
            message = f"There is no real node: {error}\n{ADVICE}"
            raise pytest.fail.Exception(message, pytrace=False) from None
        yield cluster


def given_cluster() -> RealCluster:
    kubeconfig = Path(os.environ[KUBECONFIG_VARIABLE])
    if not (kubeconfig.is_absolute() and kubeconfig.is_file()):
        raise NodeError(f"{KUBECONFIG_VARIABLE} is not the absolute path of a file")
    if not os.environ.get(LOADER_VARIABLE):
        raise NodeError(f"{LOADER_VARIABLE} is not set")
    packages.find("kubectl")
    # For its busybox.
    packages.install_from_debian()
    return RealCluster(
        ["env", f"KUBECONFIG={kubeconfig}"], shlex.split(os.environ[LOADER_VARIABLE])
    )
