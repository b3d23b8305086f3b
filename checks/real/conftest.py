"""Runs these checks at the same time, as they mostly wait for a kubelet's back-off.

A check takes a `bench` and its own parameters, but no other fixture. The first to be reached starts
them all on threads, and each then reports its own outcome. One marked `alone` runs by itself.
Those marked `timely` run together once the rest have ended: a busy kubelet can take ten seconds to
notice that a container has exited, and reports it as running until then.
"""

import os
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path

import pytest

from .bench import Bench
from .cluster import RealCluster, real_cluster
from support import ROOT

AT_ONCE = 12


class Runner:
    def __init__(self, cluster: RealCluster, folder: Path) -> None:
        self.cluster = cluster
        self.folder = folder
        self.pool = ThreadPoolExecutor(AT_ONCE)
        self.started: dict[pytest.Function, Future[None]] = {}

    def finish(self, check: pytest.Function) -> None:
        if check.get_closest_marker("alone"):
            wait(self.started.values())
            self.call(check)
            return
        if not self.started:
            self.start_all(check.session, timely=False)
        if check not in self.started:
            wait(self.started.values())
            self.start_all(check.session, timely=True)
        self.started[check].result()

    def start_all(self, session: pytest.Session, timely: bool) -> None:
        for check in session.items:
            is_ours = check.path.parent == Path(__file__).parent
            if (
                is_ours
                and isinstance(check, pytest.Function)
                and not check.get_closest_marker("alone")
                and bool(check.get_closest_marker("timely")) == timely
            ):
                self.started[check] = self.pool.submit(self.call, check)

    def call(self, check: pytest.Function) -> None:
        parameters = check.callspec.params if hasattr(check, "callspec") else {}
        bench = Bench(self.cluster, self.folder)
        try:
            check.function(bench=bench, **parameters)
        finally:
            bench.clean_up()


@pytest.fixture(scope="session", name="bench")
def runner(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Runner]:
    """Under the name of the argument that it gives each check."""
    folder = tmp_path_factory.mktemp("real")
    with real_cluster([folder, ROOT, Path(os.environ["KUBECHARM"])]) as cluster:
        runner = Runner(cluster, folder)
        yield runner
        runner.pool.shutdown(wait=False, cancel_futures=True)
    # After a Ctrl-C, those still running end soon once their node has gone.
    runner.pool.shutdown()


def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> bool:
    runner = pyfuncitem.funcargs["bench"]
    assert isinstance(runner, Runner)
    runner.finish(pyfuncitem)
    return True
