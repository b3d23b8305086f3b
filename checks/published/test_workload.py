"""Apart from its CRDs, the root charm deploys what the Python charm does, under any name."""

import re
from itertools import product

import pytest

from support import CRD, Object, assert_same, by_identity, render

IMAGE = "training-operator-image"


def permissions(rules: list[Object]) -> dict[str, bool]:
    granted = {}
    for rule in rules:
        assert rule.keys() == {"apiGroups", "resources", "verbs"}, "would be ignored below"
        for words in product(rule["verbs"], rule["resources"], rule["apiGroups"]):
            granted[" ".join(words)] = True
    return granted


def facts(objects: dict[str, Object]) -> dict[str, Object]:
    """The objects other than CRDs, with the grouping and order of RBAC rules taken out."""
    return {
        name: item | {"rules": permissions(item["rules"])} if "rules" in item else item
        for name, item in objects.items()
        if item["kind"] != CRD
    }


def only(objects: list[Object], kind: str) -> Object:
    [item] = [item for item in objects if item["kind"] == kind]
    return item


def test_objects_equal_the_python_charms(
    ours: dict[str, Object], published: dict[str, Object]
) -> None:
    assert len(facts(published)) == 10
    assert_same(facts(published), facts(ours))


@pytest.mark.parametrize("app", ["trainer", "yes", "admin", "kubeflow-training-edit"])
def test_references_hold_under_another_name(app: str, published: dict[str, Object]) -> None:
    objects = render(app=app, namespace="ml")
    template = only(objects, "Deployment")["spec"]["template"]
    pod = template["spec"]
    service, secret, account = (
        only(objects, kind)["metadata"]["name"] for kind in ("Service", "Secret", "ServiceAccount")
    )

    binding = only(objects, "ClusterRoleBinding")
    role = by_identity(objects)[f"ClusterRole/{binding['roleRef']['name']}"]
    expected = published["ClusterRole/training-operator"]
    assert permissions(role["rules"]) == permissions(expected["rules"])
    assert binding["subjects"] == [{"kind": "ServiceAccount", "name": account, "namespace": "ml"}]
    assert pod["serviceAccountName"] == account != app

    assert pod["volumes"][0]["secret"]["secretName"] == secret
    assert pod["containers"][0]["args"] == [
        f"--webhook-service-name={service}",
        f"--webhook-secret-name={secret}",
    ]
    assert only(objects, "Service")["spec"]["selector"] == template["metadata"]["labels"]

    validator = only(objects, "ValidatingWebhookConfiguration")
    assert validator["metadata"]["name"] == "validator.training-operator.kubeflow.org"
    backends = [webhook["clientConfig"]["service"] for webhook in validator["webhooks"]]
    assert {(backend["namespace"], backend["name"]) for backend in backends} == {("ml", service)}


def test_another_name_keeps_the_python_charms_immutable_fields() -> None:
    objects = by_identity(render(app="trainer", namespace="ml"))
    assert objects["ClusterRoleBinding/trainer"]["roleRef"]["name"] == "trainer"
    selector = objects["Deployment/trainer"]["spec"]["selector"]
    assert selector == {"matchLabels": {"control-plane": "ml-trainer"}}


@pytest.mark.parametrize("app", ["admin", "cluster-admin", "edit", "view"])
def test_kubernetes_own_roles_are_not_overwritten(app: str) -> None:
    assert not {f"ClusterRole/{app}", f"ClusterRoleBinding/{app}"} & {*by_identity(render(app=app))}


@pytest.mark.parametrize("length", [55, 62, 63])
def test_a_long_model_name_gives_a_valid_label(length: int) -> None:
    deployment = only(render(namespace="m" * length), "Deployment")
    label = deployment["spec"]["selector"]["matchLabels"]["control-plane"]
    assert re.fullmatch(r"[a-z0-9-]{1,62}[a-z0-9]", label)


@pytest.mark.parametrize("image", ["", "  "])
def test_an_empty_image_means_the_default(image: str, ours: dict[str, Object]) -> None:
    assert_same(ours, by_identity(render(config={IMAGE: image})))


def test_the_image_option_reaches_the_pod() -> None:
    deployment = only(render(config={IMAGE: " example.test/operator:2 "}), "Deployment")
    [container] = deployment["spec"]["template"]["spec"]["containers"]
    assert container["image"] == "example.test/operator:2"
