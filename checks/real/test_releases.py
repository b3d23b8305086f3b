"""Nothing is deleted while a pod still needs it."""

from .bench import until
from .both_nodes import play_on_both
from .charms import (
    DEPLOY,
    PORT,
    charm_of,
    mounting,
    named,
    pod,
    service,
    serving,
    workload,
)

WRITE = {"tmp/www/cgi-bin/write": "#!/bin/sh\ntouch /tmp/written\necho\necho done\n"}
# The witness is no part of the charm, so it can tell afterwards whether the write succeeded.
WRITES_AS_IT_STOPS = f"""
last_words() {{
    sleep 5
    timeout 20 wget -O- http://database/cgi-bin/write && wget -O- http://witness/cgi-bin/write
    exit
}}
trap last_words TERM
httpd -p {PORT}
sleep 2147483647 & wait
"""


def database_and_writer(bench, kind):
    """The charm, and the image of a server that records a write."""
    store = bench.own_image("store", serving("up"), WRITE)
    writer = bench.own_image("writer", WRITES_AS_IT_STOPS)
    first = [workload("database", pod(store)), service("database")]
    return charm_of(bench, first, [workload("writer", pod(writer), kind)]), store


def test_down_lets_a_pod_write_to_an_earlier_step_as_it_stops(bench):
    charm, store = database_and_writer(bench, "Deployment")
    bench.kubectl("create", "namespace", bench.namespace)
    bench.apply(workload("witness", pod(store)), service("witness"))
    bench.kubectl("rollout", "status", "deployment/witness")
    bench.kubecharm(charm, "up").exits(0)
    assert "written" not in bench.kubectl("exec", "deployment/witness", "--", "ls", "/tmp")

    bench.kubecharm(charm, "down", "--yes").exits(0)
    assert [pod["metadata"]["labels"]["app"] for pod in bench.get("pods")] == ["witness"]
    assert "written" in bench.kubectl("exec", "deployment/witness", "--", "ls", "/tmp")


def test_removal_ends_only_when_the_pods_have(bench):
    # A StatefulSet, as a scenario can name its pod.
    charm, _ = database_and_writer(bench, "StatefulSet")
    steps = [
        DEPLOY,
        {"expect": {"status": "active", "present": ["Pod/writer-0"]}},
        "remove",
        {"expect": {"absent": ["Pod/writer-0", "Deployment/database"], "within": "0s"}},
    ]
    play_on_both(bench, charm, steps, {"image": "writer", "stop-after": "5s"})


def release(bench, number, image):
    settings = named("ConfigMap", f"settings-{number}", data={"index.html": f"release {number}"})
    spec = mounting({"configMap": {"name": f"settings-{number}"}}, image)
    return charm_of(bench, [settings, workload("web", spec), service("web")], folder=str(number))


def test_a_failed_release_leaves_the_old_one_able_to_start_again(bench):
    image = bench.own_image("web", serving("$(cat /volume/index.html)"))
    first, second = release(bench, 1, image), release(bench, 2, "localhost/missing:1")
    page = f"/api/v1/namespaces/{bench.namespace}/services/web:80/proxy/"

    def settings():
        names = {item["metadata"]["name"] for item in bench.get("configmaps")}
        return names - {"kube-root-ca.crt"}

    bench.kubecharm(first, "up").exits(0)
    bench.kubecharm(second, "up").exits(1, "localhost/missing:1")
    assert settings() == {"settings-1", "settings-2"}

    bench.kubectl("delete", "pods", "--all")
    until("a new pod serves", lambda: bench.run("kubectl", "get", "--raw", page).code == 0)
    assert bench.kubectl("get", "--raw", page) == "release 1\n"

    bench.kubecharm(second, "up", "--force-prune").exits(1)
    assert settings() == {"settings-2"}
