"""A container that keeps crashing is never healthy, and one that recovers is given the time."""

import pytest

from .bench import Bench, until
from .both_nodes import play_on_both
from .charms import ACTIVE, DEPLOY, charm_of, job, mounting, pod, serving, starter, workload
from support import Object

SCRATCH = {"emptyDir": {}}
LAST_WORDS = "cannot reach the database"


def crashing(seconds: int, code: int) -> str:
    return f"sleep {seconds}; printf '{LAST_WORDS}' > /dev/termination-log; exit {code}"


def failing_first(times: int) -> str:
    """The start of a script. The pod's volume counts the container's runs."""
    return f"echo >> /volume/runs; [ $(wc -l < /volume/runs) -gt {times} ] || exit 1; "


def container_status(bench: Bench) -> Object:
    (only,) = bench.get("pods")
    return only["status"]["containerStatuses"][0]


def healing_server(bench: Bench) -> list[Object]:
    image = bench.own_image("heals", failing_first(2) + serving("healed"))
    return [workload("web", mounting(SCRATCH, image))]


def healing_job(bench: Bench) -> list[Object]:
    image = bench.own_image("heals", failing_first(3) + "exit 0")
    return [job("migrate", mounting(SCRATCH, image, {}, restartPolicy="OnFailure"), retries=6)]


HEALING = pytest.mark.parametrize(
    ("objects", "failures"), [(healing_server, 2), (healing_job, 3)], ids=["server", "job"]
)


@pytest.mark.timely
@pytest.mark.parametrize(("seconds", "code"), [(0, 1), (3, 2)])
def test_a_crash_loop_has_one_status_in_every_phase(bench, seconds, code):
    # With no probe, the kubelet calls the container ready whenever it runs.
    image = bench.own_image("crashes", crashing(seconds, code))
    charm = charm_of(bench, [workload("web", pod(image, {}))])
    # These span the back-off of 40 s, and the run after it.
    steps = [DEPLOY, *[{"sleep": "7s"}, "update-status"] * 8]
    crash = {"code": code, "after": f"{seconds}s", "message": LAST_WORDS}
    cause = f"exited with code {code}: {LAST_WORDS}"
    # Now and then the kubelet forgets a running container's last exit, and so its code.
    forgotten = {"exited, and has just been restarted": cause}
    seen = play_on_both(bench, charm, steps, {"crash": crash}, synonyms=forgotten)
    blocked = f"blocked: Deployment/web: pod POD: CrashLoopBackOff: container main {cause}"
    assert {status for _, status in seen} == {blocked}


@HEALING
def test_a_crash_that_heals_ends_active(bench, objects, failures):
    charm = charm_of(bench, objects(bench))
    seen = play_on_both(bench, charm, [DEPLOY, ACTIVE], {"crash": {"code": 1, "times": failures}})
    assert {status for _, status in seen} == {"active"}


@HEALING
def test_up_waits_for_a_crash_to_heal(bench, objects, failures):
    bench.kubecharm(charm_of(bench, objects(bench)), "up", "--cleanup-on-failure").exits(0)
    assert container_status(bench)["restartCount"] == failures


def test_up_fails_if_the_starters_image_exits_at_once(bench):
    image = bench.own_image("crashes", "exit 1")
    up = bench.kubecharm(starter(bench), "up", f"--set=image={image}")
    up.exits(1, "CrashLoopBackOff: container web exited with code 1")


@pytest.mark.timely
def test_status_is_not_healthy_between_two_crashes(bench):
    image = bench.own_image("crashes", crashing(3, 2))
    charm = charm_of(bench, [workload("web", pod(image, {}))])
    bench.kubecharm(charm, "up", "--timeout=1s").exits(3)
    codes = []

    def is_blocked():
        codes.append(bench.kubecharm(charm, "status").code)
        return codes[-1] != 3

    until("the crashes block", is_blocked)
    assert codes[-1] == 1, codes
    assert container_status(bench)["restartCount"] >= 3
    bench.kubecharm(charm, "up").exits(1, f"exited with code 2: {LAST_WORDS}")


def test_a_job_that_has_no_tries_left_blocks(bench):
    image = bench.own_image("fails", "exit 1")
    charm = charm_of(bench, [job("migrate", pod(image, {}, restartPolicy="Never"), retries=0)])
    blocked = {"expect": {"status": "blocked", "message": "BackoffLimitExceeded"}}
    play_on_both(bench, charm, [DEPLOY, blocked], {"crash": {"code": 1}})
