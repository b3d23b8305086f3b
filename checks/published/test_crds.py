"""The root charm's CRDs agree with the published ones, path by path."""

from copy import deepcopy

import pytest

from support import ABSENT, CRD, Object, differences

PLURALS = ["jaxjobs", "mpijobs", "paddlejobs", "pytorchjobs", "tfjobs", "xgboostjobs"]

# Optional fields that pods have gained since the published CRDs were generated.
NEWER_FIELDS = {
    "fileKeyRef",
    "hostnameOverride",
    "podCertificate",
    "resources",
    "restartPolicyRules",
    "seLinuxChangePolicy",
    "stopSignal",
}


def meaning(schema: Object) -> Object:
    """A schema without what has no effect, and with fields keyed as `/name`."""
    result = {}
    for keyword, value in schema.items():
        # A list is atomic unless it says otherwise.
        if keyword == "description" or (keyword, value) == ("x-kubernetes-list-type", "atomic"):
            continue
        if keyword == "properties":
            result |= {f"/{name}": meaning(field) for name, field in value.items()}
        elif keyword in ("items", "additionalProperties"):
            result[keyword] = meaning(value)
        else:
            result[keyword] = sorted(value) if keyword == "required" else value
    return result


def comparable(crd: Object) -> Object:
    crd = deepcopy(crd)
    # It names the generator of the published CRDs, which is not ours.
    annotations = crd["metadata"].setdefault("annotations", {})
    annotations.pop("controller-gen.kubebuilder.io/version", None)
    for version in crd["spec"]["versions"]:
        version["schema"] = meaning(version["schema"]["openAPIV3Schema"])
    return crd


def test_there_are_the_same_six(ours: dict[str, Object], published: dict[str, Object]) -> None:
    expected = {f"{CRD}/{plural}.kubeflow.org" for plural in PLURALS}
    for objects in (ours, published):
        assert {name for name, item in objects.items() if item["kind"] == CRD} == expected


@pytest.mark.parametrize("plural", PLURALS)
def test_only_newer_fields_differ(
    plural: str, ours: dict[str, Object], published: dict[str, Object]
) -> None:
    name = f"{CRD}/{plural}.kubeflow.org"
    added = set()
    for path, expected, actual in differences(comparable(published[name]), comparable(ours[name])):
        field = path.rpartition("./")[2]
        assert (expected, field in NEWER_FIELDS) == (ABSENT, True), f"{path} is {actual!r:.200}"
        added.add(field)
    assert added == NEWER_FIELDS
