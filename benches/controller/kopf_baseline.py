"""The Notebook controller on kopf: the same children, status, and repair of a deleted child.

It is asynchronous, reads only from kopf's indexes, posts no events, and skips unchanged statuses.
"""

import asyncio
import copy
from collections import defaultdict
from datetime import UTC, datetime
from typing import Any

import kopf
from kubernetes_asyncio import client, config

Object = dict[str, Any]
Key = tuple[str, str]

NOTEBOOKS = ("kubeflow.org", "v1", "notebooks")
STATEFUL_SETS = ("apps", "v1", "statefulsets")
SERVICES = ("v1", "services")
PODS = ("v1", "pods")
LABEL = "notebook-name"
OURS = {LABEL: kopf.PRESENT}
STOPPED = "kubeflow-resource-stopped"
HISTORY = 10

status_locks: defaultdict[Key, asyncio.Lock] = defaultdict(asyncio.Lock)
written_statuses: dict[Key, Object] = {}


@kopf.on.login()
def login(settings: kopf.OperatorSettings, **_: object) -> kopf.ConnectionInfo | None:
    return kopf.login_with_kubeconfig(settings=settings)


@kopf.on.startup()
async def start(settings: kopf.OperatorSettings, memo: kopf.Memo, **_: object) -> None:
    settings.posting.enabled = False
    for resource in (STATEFUL_SETS, SERVICES, PODS):
        settings.watching.label_selectors[resource] = LABEL
    await config.load_kube_config()
    memo.api = client.ApiClient()


@kopf.on.cleanup()
async def stop(memo: kopf.Memo, **_: object) -> None:
    await memo.api.close()


@kopf.index(*NOTEBOOKS)
async def notebooks(namespace: str, name: str, body: kopf.Body, **_: object) -> dict[Key, Object]:
    return {(namespace, name): dict(body)}


@kopf.index(*STATEFUL_SETS, labels=OURS)
async def ready(namespace: str, name: str, status: kopf.Status, **_: object) -> dict[Key, int]:
    return {(namespace, name): status.get("readyReplicas", 0)}


@kopf.index(*SERVICES, labels=OURS)
async def services(namespace: str, name: str, **_: object) -> dict[Key, bool]:
    return {(namespace, name): True}


@kopf.index(*PODS, labels=OURS)
async def states(
    namespace: str, labels: kopf.Labels, status: kopf.Status, **_: object
) -> dict[Key, Object]:
    return {(namespace, labels[LABEL]): status.get("containerStatuses", [{}])[0].get("state", {})}


def first(index: kopf.Index, key: Key) -> Any:  # noqa: ANN401
    return next(iter(index.get(key, ())), None)


def children(notebook: Object) -> dict[str, Object]:
    metadata = notebook["metadata"]
    name, namespace = metadata["name"], metadata["namespace"]
    pod = copy.deepcopy(notebook["spec"]["template"]["spec"])
    pod.setdefault("securityContext", {"fsGroup": 100})
    server = pod["containers"][0]
    server.setdefault("workingDir", "/home/jovyan")
    server.setdefault("ports", [{"name": "notebook-port", "containerPort": 8888}])
    prefix = {"name": "NB_PREFIX", "value": f"/notebook/{namespace}/{name}"}
    server.setdefault("env", []).append(prefix)
    selector = {"statefulset": name}
    labels = metadata.get("labels", {}) | selector | {LABEL: name}
    stateful_set = {
        "replicas": 0 if STOPPED in metadata.get("annotations", {}) else 1,
        "selector": {"matchLabels": selector},
        "template": {"metadata": {"labels": labels}, "spec": pod},
    }
    port = {"name": f"http-{name}", "port": 80, "targetPort": server["ports"][0]["containerPort"]}
    service = {"selector": selector, "ports": [port]}
    found: dict[str, Object] = {
        "StatefulSet": {"apiVersion": "apps/v1", "spec": stateful_set},
        "Service": {"apiVersion": "v1", "spec": service},
    }
    for kind, child in found.items():
        child.update(kind=kind, metadata={"name": name, "labels": {LABEL: name}})
        kopf.adopt(child, owner=kopf.Body(notebook))
    return found


async def checked(reply: Any) -> None:  # noqa: ANN401
    """Turning each reply into the client's models would take longer than all the rest."""
    await reply.read()
    reply.raise_for_status()


async def apply(api: client.ApiClient, child: Object) -> None:
    if child["kind"] == "Service":
        patch = client.CoreV1Api(api).patch_namespaced_service
    else:
        patch = client.AppsV1Api(api).patch_namespaced_stateful_set
    reply = await patch(
        child["metadata"]["name"],
        child["metadata"]["namespace"],
        child,
        field_manager="kopf",
        force=True,
        _content_type="application/apply-patch+yaml",
        _preload_content=False,
    )
    await checked(reply)


@kopf.on.create(*NOTEBOOKS)
@kopf.on.update(*NOTEBOOKS)
async def reconcile(body: kopf.Body, memo: kopf.Memo, **_: object) -> None:
    await asyncio.gather(*(apply(memo.api, child) for child in children(dict(body)).values()))


@kopf.on.resume(*NOTEBOOKS)
async def resume(
    namespace: str,
    name: str,
    body: kopf.Body,
    memo: kopf.Memo,
    ready: kopf.Index,
    services: kopf.Index,
    **_: object,
) -> None:
    """Brings back the children that were deleted while no controller ran."""
    for kind, index in [("StatefulSet", ready), ("Service", services)]:
        if (namespace, name) not in index:
            await apply(memo.api, children(dict(body))[kind])


@kopf.on.event(*STATEFUL_SETS, labels=OURS)
@kopf.on.event(*SERVICES, labels=OURS)
async def repair(
    event: kopf.RawEvent,
    namespace: str,
    name: str,
    resource: kopf.Resource,
    memo: kopf.Memo,
    notebooks: kopf.Index,
    **_: object,
) -> None:
    notebook = first(notebooks, (namespace, name))
    if event["type"] == "DELETED" and notebook and "deletionTimestamp" not in notebook["metadata"]:
        await apply(memo.api, children(notebook)[resource.kind])


def conditions_after(earlier: list[Object], state: Object) -> list[Object]:
    for phase, cause in state.items():
        new = {"type": phase.capitalize(), "status": "True"}
        new |= {key: cause[key] for key in ("reason", "message") if key in cause}
        if not earlier or any(earlier[0].get(key) != value for key, value in new.items()):
            now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
            return [new | {"lastProbeTime": now, "lastTransitionTime": now}, *earlier][:HISTORY]
    return earlier


@kopf.on.event(*STATEFUL_SETS, labels=OURS)
@kopf.on.event(*PODS, labels=OURS)
async def report(
    namespace: str,
    labels: kopf.Labels,
    memo: kopf.Memo,
    notebooks: kopf.Index,
    ready: kopf.Index,
    states: kopf.Index,
    **_: object,
) -> None:
    key = (namespace, labels[LABEL])
    # A pod's events and a StatefulSet's are handled side by side, and their writes must not cross.
    async with status_locks[key]:
        notebook = first(notebooks, key)
        if notebook is None:
            written_statuses.pop(key, None)
            return
        old = written_statuses.get(key, notebook.get("status", {}))
        state = first(states, key) or {}
        new = {
            "readyReplicas": first(ready, key) or 0,
            "containerState": state,
            "conditions": conditions_after(old.get("conditions", []), state),
        }
        if new != old:
            reply = await client.CustomObjectsApi(memo.api).patch_namespaced_custom_object_status(
                *NOTEBOOKS[:2],
                namespace,
                NOTEBOOKS[2],
                key[1],
                [{"op": "add", "path": "/status", "value": new}],
                _content_type="application/json-patch+json",
                _preload_content=False,
            )
            await checked(reply)
            written_statuses[key] = new
