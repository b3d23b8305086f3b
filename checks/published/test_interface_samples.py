"""The shipped interfaces whose libraries are not on PyPI, against recordings of those libraries."""

import json
from functools import cache
from ipaddress import ip_address

import pytest

from related import APP, JUJUS_KEYS, Side, literal, relate
from sandbox import MODEL
from support import ABSENT, SAMPLES, assert_same, differences, read_json

# By endpoint: the interface, the sample, and the side that the charm takes in it.
CASES = {
    "loki": ("loki", "loki_push_api", "requirer"),
    "prometheus": ("prometheus", "prometheus_scrape", "provider"),
    "ingress": ("ingress", "ingress_v2", "requirer"),
    "service": ("k8s-service-info", "k8s-service_plain", "requirer"),
    "own_service": ("k8s-service-info-provider", "k8s-service_plain", "provider"),
    "manifests": ("kubernetes-manifest", "kubernetes_manifest", "requirer"),
    "clear_manifests": ("kubernetes-manifest", "kubernetes_manifest", "requirer"),
    "velero": ("velero-backup", "velero_backup_config", "provider"),
    "mysql": ("mysql", "mysql_client", "requirer"),
    "postgresql": ("postgresql", "postgresql_client", "requirer"),
    "clear_mysql": ("mysql", "database_without_secrets", "requirer"),
    "s3": ("s3", "s3_v0", "requirer"),
}
DATABASE = {
    ".app.requested-secrets": "it asks only for what it reads; checked below",
    ".app.provided-secrets": "it sends no client certificate",
    ".unit.requested-secrets": "providers read only the application's bag",
    ".unit.provided-secrets": "providers read only the application's bag",
    ".unit.data": "the library's own record of what it last saw",
}
# Where the charm's bags differ from the library's, and why.
DELIBERATE = {
    "loki": {".app.metadata.model_uuid": "each model has its own"},
    "prometheus": {
        ".app.scrape_metadata.model_uuid": "each model has its own",
        ".app.alert_rules": "it adds no stock alerts",
        ".unit.prometheus_scrape_unit_address": "each pod has its own; checked below",
        ".unit.prometheus_scrape_unit_fqdn": "optional, and earlier patches do not send it",
    },
    "ingress": {".unit.ip": "each pod has its own; checked below"},
    "manifests": {".app.kubernetes_manifests": "each secret has its own URI"},
    "clear_manifests": {
        ".app.kubernetes_manifests": "patch 1 has the list itself here; checked below",
        ".app.is_secret": "patch 1 has no such key",
    },
    "mysql": DATABASE,
    "postgresql": DATABASE,
    "clear_mysql": {".app.requested-secrets": "it asks for secrets, and can do without"},
    "s3": {
        ".app.version": "it offers v1, which a v0 provider ignores",
        ".app.requested-secrets": "it offers v1, which a v0 provider ignores",
    },
}


@cache
def sample(name):
    """Our side and theirs, with the names of this charm, model and endpoint."""
    _, key, side = CASES[name]
    recorded = read_json(SAMPLES / "interface-samples.json")["samples"][key]
    other = "provider" if side == "requirer" else "requirer"
    text = json.dumps([recorded[side], recorded[other]])
    text = text.replace(recorded[side]["application"], APP).replace("demo", MODEL)
    return json.loads(text.replace('"rel"', f'"{name}"'))


def parsed(bag):
    """Only maps and lists, whose spacing is free. A scalar's quotes are part of the format."""
    return {
        key: json.loads(text) if text.startswith(("{", "[")) else text
        for key, text in bag.items()
        if key not in JUJUS_KEYS
    }


def sent(name):
    return parsed(sample(name)[0]["app_bag"])


def manifests():
    return sample("manifests")[1]["library_reads"]


def arguments(name):
    """What the sample's charm gave its library."""
    bag = sent(name)
    match CASES[name][0]:
        case "prometheus":
            (target,) = bag["scrape_jobs"][0]["static_configs"][0]["targets"]
            return {"ports": [int(target.removeprefix("*:"))]}
        case "ingress":
            return {"port": int(bag["port"]), "strip-prefix": True}
        case "k8s-service-info-provider":
            return {"port": int(bag["port"])}
        case "kubernetes-manifest":
            return {"objects": manifests(), "in-the-clear": name == "clear_manifests"}
        case "velero-backup":
            return {key.replace("_", "-"): value for key, value in bag["spec"].items() if value}
        case "mysql" | "postgresql":
            return {"database": bag["database"]}
        case "s3":
            return {"bucket": bag["bucket"]}
    return {}


def remote_side(name):
    theirs = sample(name)[1]
    secrets = {secret["id"]: secret["content"] for secret in theirs.get("secrets", [])}
    bag = theirs["app_bag"]
    named = {key: secrets[uri] for key, uri in bag.items() if uri in secrets}
    return Side(bag, theirs["unit_bag"], named)


def log_targets():
    (layer,) = sample("loki")[0]["pebble_layers"].values()
    return layer["log-targets"]


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """The scenario itself checks Loki's layer and the shared secret, which are in no bag."""
    relations = {
        name: {"use": use, "with": {k: literal(v) for k, v in arguments(name).items()}}
        for name, (use, _, _) in CASES.items()
    }
    targets = json.loads(json.dumps(log_targets()))
    for target in targets.values():
        del target["labels"]["juju_model_uuid"]
        # A plan is what the layers add up to.
        del target["override"]
    (secret,) = sample("manifests")[0]["secrets"]
    secrets = {"kubernetes_manifests": {"content": secret["content"]}}
    expectations = [
        {"status": "active", "container": {"plan": {"log-targets": targets}}},
        {"relation": {"endpoint": "manifests", "secrets": secrets}},
    ]
    sides = {name: remote_side(name) for name in CASES}
    remote = sample("loki")[1]["application"]
    return relate(relations, sides, tmp_path_factory.mktemp("samples"), remote, expectations)


@pytest.mark.parametrize("name", CASES)
def test_bags_differ_only_on_purpose(name, outcomes):
    expected = {"app": sent(name), "unit": parsed(sample(name)[0]["unit_bag"])}
    actual = {"app": parsed(outcomes[name].app), "unit": parsed(outcomes[name].unit)}
    found = list(differences(expected, actual))
    assert {item.path for item in found} == set(DELIBERATE.get(name, {})), found
    assert all(item.actual != ABSENT for item in found if item.path.endswith("model_uuid"))
    assert outcomes[name].ready


def test_units_give_their_addresses(outcomes):
    plain = outcomes["prometheus"].unit["prometheus_scrape_unit_address"]
    assert ip_address(plain) == ip_address(json.loads(outcomes["ingress"].unit["ip"]))


def test_manifests_in_the_clear_are_the_list_itself(outcomes):
    assert_same({"kubernetes_manifests": manifests()}, parsed(outcomes["clear_manifests"].app))


def test_loki_is_read(outcomes):
    urls = {unit: target["location"] for unit, target in log_targets().items()}
    assert_same({"urls": urls}, outcomes["loki"].read)


def test_ingress_is_read(outcomes):
    assert_same({"url": sample("ingress")[0]["library_reads"]}, outcomes["ingress"].read)


def test_a_service_is_read(outcomes):
    read = sample("service")[0]["library_reads"]
    assert_same(read | {"port": int(read["port"])}, outcomes["service"].read)


@pytest.mark.parametrize("name", ["mysql", "postgresql"])
def test_a_database_is_asked_for_the_secrets_that_are_read(name, outcomes):
    unread = {"read-only-uris", "entity-name", "entity-password"}
    expected = [key for key in sent(name)["requested-secrets"] if key not in unread]
    assert parsed(outcomes[name].app)["requested-secrets"] == expected


@pytest.mark.parametrize("name", ["mysql", "postgresql", "clear_mysql"])
def test_a_database_is_read(name, outcomes):
    ours, theirs = sample(name)
    # No library was the requirer in the sample without secrets.
    read = theirs["app_bag"] if name == "clear_mysql" else ours["library_reads"]
    host, port = read["endpoints"].split(":")
    expected = {
        key: read[key] for key in ("username", "password", "database", "uris") if key in read
    }
    expected |= {key: [read[key]] for key in ("endpoints", "read-only-endpoints")}
    assert_same(expected | {"host": host, "port": int(port), "tls": False}, outcomes[name].read)


def test_a_bucket_is_read(outcomes):
    read = sample("s3")[0]["library_reads"]
    expected = {key: read[key] for key in ("access-key", "secret-key", "bucket", "region")} | {
        "url": read["endpoint"],
        "endpoint": read["endpoint"].removeprefix("https://"),
        "secure": True,
        "uri-style": read["s3-uri-style"],
        "ca": "\n".join(read["tls-ca-chain"]),
    }
    assert_same(expected, outcomes["s3"].read)
