"""Actions reach real containers, and the platform's monitor sees real out-of-memory kills."""

import json
import re

from .bench import until
from .charms import charm_of, job, named, pod
from node.images import IDLE
from support import ROOT, kubecharm

PLATFORM = ROOT / "examples" / "platform"


def test_a_job_gives_its_log_and_a_parameter_stays_one_argument(bench):
    image = bench.own_image("idle", IDLE)
    charm = charm_of(bench, [named("Pod", "web", spec=pod(image, {}))])
    chatter = "[ $0 != 5 ] || yes $(printf %0999d 0) | head -n 3000; [ $0 != 0 ] || seq 12000"
    # The runtime may drop what it has yet to copy when a container exits.
    counting = {"command": ["sh", "-c", f'{chatter}; sleep 1; echo "counted $0"; exit $0', "CODE"]}
    template = job("count", pod(image, counting, restartPolicy="Never"), retries=0)
    text = json.dumps(template, indent=1).replace('"CODE"', "{{ params.code | string }}")
    (charm / "templates" / "job.j2").write_text(text)
    script = '\'printf "[%s]" "$@"; echo why >&2; exit $0\''
    command = ["'sh'", "'-c'", script, "params.code", "params.text"]
    exec_step = {"name": "it", "exec": {"pod": "'web'", "container": "'main'", "command": command}}
    spec = json.loads((charm / "charm.yaml").read_text())
    spec["actions"] = {
        "count": {"steps": [{"name": "it", "job": "job.j2"}], "results": {"log": "ran.it.log"}},
        "echo": {"steps": [exec_step], "results": {"out": "ran.it.stdout"}},
    }
    (charm / "charm.yaml").write_text(json.dumps(spec))
    entry = {"params": {"code": {"type": "integer", "default": 0}, "text": {"type": "string"}}}
    (charm / "actions.yaml").write_text(json.dumps({"count": entry, "echo": entry}))

    bench.kubecharm(charm, "up").exits(0)
    text = "a b; $(id) 'c' &d=e"
    output = bench.kubecharm(charm, "run", "echo", f"text={text}", "-o", "json").exits(0)
    assert json.loads(output) == {"out": f"[{text}]"}
    bench.kubecharm(charm, "run", "echo", "text=a", "code=3").exits(1, "exited with code 3: why")
    log = json.loads(bench.kubecharm(charm, "run", "count", "-o", "json").exits(0))["log"]
    assert log.splitlines() == [*map(str, range(1, 12001)), "counted 0"]
    bench.kubecharm(charm, "run", "count", "code=4").exits(1, "counted 4")
    # Of a log of several megabytes, it is the end that counts.
    bench.kubecharm(charm, "run", "count", "code=5").exits(1, "counted 5")
    assert bench.get("jobs") == []


def in_users_namespace(bench, name, spec):
    namespace = f"{bench.namespace}-user"
    body = named("Pod", name, spec=spec)
    body["metadata"]["namespace"] = namespace
    account = named("ServiceAccount", "default")
    account["metadata"]["namespace"] = namespace
    objects = {
        "apiVersion": "v1",
        "kind": "List",
        "items": [named("Namespace", namespace), account, body],
    }
    file = bench.write(json.dumps(objects).encode())
    bench.run("kubectl", "apply", "--server-side", "-f", file).exits(0)
    return namespace


def test_the_platform_stops_a_pods_main_process_and_waits_for_its_sidecar(bench):
    # The first process of a container takes no signal from within, so the work is its child's.
    main = bench.own_image("main", "sleep 600 & echo $! > /run/workflow/.ax_pid; wait $!")
    sidecar = bench.own_image(
        "sidecar", "until [ -e /run/workflow/.ax_delete ]; do sleep 1; done; sleep 3"
    )
    mounts = {"volumeMounts": [{"name": "shared", "mountPath": "/run/workflow"}]}
    spec = pod(main, mounts, restartPolicy="Never", volumes=[{"name": "shared", "emptyDir": {}}])
    spec["containers"].append({"name": "sidecar", "image": sidecar, **mounts})
    namespace = in_users_namespace(bench, "work", spec)
    try:
        bench.kubecharm(PLATFORM, "run", "stop-pod", "pod=absent").exits(
            1, "there is no pod absent"
        )
        bench.kubecharm(PLATFORM, "run", "stop-pod", "pod=work").exits(0, "137")
        (stopped,) = bench.get("pods", "-n", namespace)
        ends = [each["state"]["terminated"] for each in stopped["status"]["containerStatuses"]]
        assert [end["exitCode"] for end in ends] == [137, 0]
    finally:
        bench.kubectl("delete", "namespace", namespace, "--wait=false")


def test_the_platform_reports_each_out_of_memory_kill_once(bench):
    # It is killed twice, and then stays up.
    grow = "exec awk 'BEGIN { s = 1; while (1) s = s s }'"
    script = f"echo >> /runs/count; [ $(wc -l < /runs/count) -gt 2 ] || {grow}; {IDLE}"
    limited = {
        "resources": {"limits": {"memory": "32Mi"}},
        "volumeMounts": [{"name": "runs", "mountPath": "/runs"}],
    }
    spec = pod(
        bench.own_image("greedy", script), limited, volumes=[{"name": "runs", "emptyDir": {}}]
    )
    archive, image = bench.folder / "monitor.tar", f"localhost/{bench.namespace}/monitor:1"
    kubecharm("-C", PLATFORM, "pack", "--image", "--tag", image, "-o", archive)
    bench.load(archive)
    options = ("-n", bench.namespace, "--set", f"monitor-image={image}", "-o", "json")
    rendered = json.loads(kubecharm("-C", PLATFORM, "render", *options))
    names = ("monitor", "platform-workload", f"{bench.namespace}-user")
    monitor = charm_of(bench, [each for each in rendered if each["metadata"]["name"] in names])
    namespace = f"{bench.namespace}-user"

    def reports():
        return bench.get("events", "-n", namespace, "--field-selector=reason=OutOfMemory")

    def is_up_at_last():
        statuses = bench.get("pods", "-n", namespace)[0]["status"].get("containerStatuses", [])
        return any(each["restartCount"] == 2 and each["ready"] for each in statuses)

    try:
        bench.kubecharm(monitor, "up").exits(0)
        in_users_namespace(bench, "greedy", spec)
        until("the pod is up", is_up_at_last)
        until("both kills are reported", lambda: len(reports()) >= 2)
        (running,) = bench.get("pods")
        path = f"/api/v1/namespaces/{bench.namespace}/pods/{running['metadata']['name']}:8080"
        metrics = bench.kubectl("get", "--raw", f"{path}/proxy/metrics")
        assert re.search(r"^platform_oom_kills_total(\{\})? 2(\.0)?$", metrics, re.MULTILINE), (
            metrics
        )
        assert len(reports()) == 2
    finally:
        bench.kubectl("delete", "namespace", namespace, "--wait=false", "--ignore-not-found")
