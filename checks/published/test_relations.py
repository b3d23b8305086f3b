"""The root charm publishes what the Python charm does, and the real consumers accept it."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from cosl import DashboardPath40UID, LZMABase64

from sandbox import Step, bags_after
from support import ROOT, SAMPLES, Object, assert_same, read_json

APP = "training-operator"
SAMPLE = read_json(SAMPLES / "training-operator-relations.json")
DOWN, UNSTABLE = "KubeflowServiceDown", "KubeflowServiceIsNotStable"


@pytest.fixture(scope="module")
def bags(tmp_path_factory: pytest.TempPathFactory) -> dict[str, Object]:
    steps: list[Step] = [{"deploy": {"trust": True}}, *({"integrate": name} for name in SAMPLE)]
    return bags_after(steps, tmp_path_factory.mktemp("bags"))


@pytest.fixture(scope="module")
def uuid(bags: dict[str, Object]) -> str:
    return json.loads(bags["metrics-endpoint.app"]["scrape_metadata"])["model_uuid"]


@pytest.fixture(scope="module")
def dashboards(bags: dict[str, Object]) -> Object:
    return json.loads(bags["grafana-dashboard.app"]["dashboards"])


def sample(endpoint: str, uuid: str) -> Object:
    """The Python charm's application bag, as it would be in a model with that UUID."""
    theirs = json.loads(SAMPLE["metrics-endpoint"][APP]["scrape_metadata"])["model_uuid"]
    bag = SAMPLE[endpoint][APP].items()
    return {key: text.replace(theirs, uuid).replace(theirs[:8], uuid[:8]) for key, text in bag}


def promtool(*args: str | Path) -> str:
    result = subprocess.run(["promtool", *args], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("endpoint", SAMPLE)
def test_application_data_is_the_same_text_but_for_our_own_content(
    bags: dict[str, Object], uuid: str, endpoint: str
) -> None:
    def masked(bag: Object) -> Object:
        own = {"alert_rules", "dashboards"}
        return {key: list(json.loads(text)) if key in own else text for key, text in bag.items()}

    assert_same(masked(sample(endpoint, uuid)), masked(bags[f"{endpoint}.app"]))


@pytest.mark.parametrize("endpoint", SAMPLE)
def test_unit_data_is_the_same_but_for_the_address(bags: dict[str, Object], endpoint: str) -> None:
    def masked(bag: Object) -> Object:
        return {key: re.sub(r"^127(\.\d+){3}$", "ADDRESS", text) for key, text in bag.items()}

    assert_same(masked(SAMPLE[endpoint].get(f"{APP}/0", {})), masked(bags[f"{endpoint}.unit"]))


def test_the_rules_are_named_and_labelled_alike(bags: dict[str, Object], uuid: str) -> None:
    theirs = json.loads(sample("metrics-endpoint", uuid)["alert_rules"])["groups"][0]
    [ours] = json.loads(bags["metrics-endpoint.app"]["alert_rules"])["groups"]
    assert ours["name"] == theirs["name"].replace(
        "KubeflowTrainingOperatorServices", "availability"
    )
    labels = [{rule["alert"]: rule["labels"] for rule in side["rules"]} for side in (theirs, ours)]
    assert_same(*labels)


@pytest.mark.parametrize(
    ("up", "firing"),
    [
        ("1x20", None),
        ("1x14 0 0 1x3", None),
        ("1x10 0x9", DOWN),
        ("1x10 0 1 0 1 0 1x4", UNSTABLE),
    ],
    ids=["healthy", "one-restart", "down", "flapping"],
)
def test_promtool_sees_the_right_alert_fire(
    bags: dict[str, Object], tmp_path: Path, up: str, firing: str | None
) -> None:
    rules = tmp_path / "rules.json"
    rules.write_text(bags["metrics-endpoint.app"]["alert_rules"], encoding="utf-8")
    assert "2 rules found" in promtool("check", "rules", rules)
    expected = [{"labels": f'{{alertname="{firing}"}}', "value": 1}] if firing else []
    query = 'count by (alertname) (ALERTS{alertstate="firing"})'
    case = {
        "interval": "1m",
        "input_series": [{"series": f'up{{juju_application="{APP}"}}', "values": up}],
        "promql_expr_test": [{"expr": query, "eval_time": "20m", "exp_samples": expected}],
    }
    test = tmp_path / "test.json"
    test.write_text(json.dumps({"rule_files": [rules.name], "tests": [case]}), encoding="utf-8")
    promtool("test", "rules", test)


def test_cosl_decodes_the_dashboard_and_agrees_on_its_uid(dashboards: Object, uuid: str) -> None:
    [(key, entry)] = dashboards["templates"].items()
    source = ROOT / "templates" / "dashboards" / f"{key.removeprefix('file:')}.json"
    uid = DashboardPath40UID.generate(APP, f"src/grafana_dashboards/{source.name}")
    assert json.loads(LZMABase64.decompress(entry["content"])) == read_json(source) | {"uid": uid}
    # Both are SHAKE-256, whose shorter digests begin its longer ones.
    assert entry["dashboard_alt_uid"] == DashboardPath40UID.generate(APP, key)[:16]
    topology = {"model": "kubeflow", "model_uuid": uuid, "application": APP, "unit": f"{APP}/0"}
    assert entry["juju_topology"] == topology


def test_promtool_parses_every_query_of_the_dashboard(dashboards: Object, tmp_path: Path) -> None:
    [entry] = dashboards["templates"].values()
    panels = json.loads(LZMABase64.decompress(entry["content"]))["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    rules = [
        {"record": f"query{at}", "expr": re.sub(r"\$__\w+", "5m", query)}
        for at, query in enumerate(queries)
    ]
    file = tmp_path / "queries.json"
    file.write_text(json.dumps({"groups": [{"name": "all", "rules": rules}]}), encoding="utf-8")
    assert queries
    assert f"{len(queries)} rules found" in promtool("check", "rules", file)
