"""A pod's Secret may come late. If it does not come, the status names it."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from .bench import Bench, until
from .both_nodes import play_on_both
from .charms import ACTIVE, DEPLOY, PROBED, charm_of, mounting, named, pod, serving, workload
from support import Object

SECRET = named("Secret", "credentials", stringData={"password": "open-sesame"})
STRICT = {"strict-references": True}
# How the kubelet says that it is missing, in an event or in a container's status.
COMPLAINT = 'secret "credentials" not found'
COMPLAINTS = "{.items[*].message} {.items[*].status.containerStatuses[*].state.waiting.message}"

# Runs a hook. During the first, it makes the Secret once the kubelet has missed it.
MAKES_IT_LATE = f"""
if [ "$JUJU_HOOK_NAME" = install ]; then
    kubectl="$0 --cache-dir="
    until $kubectl get events,pods -o jsonpath='{COMPLAINTS}' | grep -q '{COMPLAINT}'; do
        sleep 1
    done && $kubectl create secret generic credentials &
fi > /dev/null
exec "$1"
"""


def mounted(image: str) -> Object:
    return mounting({"secret": {"secretName": "credentials"}}, image)


def in_variables(image: str) -> Object:
    return pod(image, PROBED | {"envFrom": [{"secretRef": {"name": "credentials"}}]})


def charm_that_needs_it(bench: Bench, spec):
    return charm_of(bench, [workload("web", spec(bench.own_image("web", serving("hello"))))])


@pytest.mark.parametrize("spec", [mounted, in_variables])
def test_the_status_names_a_secret_that_stays_away(bench, spec):
    blocked = {"expect": {"status": "blocked", "message": COMPLAINT}}
    play_on_both(bench, charm_that_needs_it(bench, spec), [DEPLOY, blocked], STRICT)


def test_a_hook_waits_for_a_late_secret(bench):
    wrapper = ["/bin/sh", "-c", MAKES_IT_LATE, bench.kubectl_path()]
    settings = {"credentials": "kubeconfig", "wrapper": wrapper}
    charm = charm_that_needs_it(bench, in_variables)
    seen = play_on_both(bench, charm, [DEPLOY, ACTIVE], STRICT, settings)
    assert {status for _, status in seen} == {"active"}


@pytest.mark.parametrize("spec", [mounted, in_variables])
def test_up_waits_for_a_late_secret(bench, spec):
    def is_missed():
        return COMPLAINT in bench.kubectl("get", "events,pods", f"-o=jsonpath={COMPLAINTS}")

    with ThreadPoolExecutor(1) as pool:
        up = pool.submit(bench.kubecharm, charm_that_needs_it(bench, spec), "up")
        until("the kubelet misses the Secret", lambda: up.done() or is_missed())
        assert not up.done(), up.result().output
        bench.apply(SECRET)
        up.result().exits(0)
