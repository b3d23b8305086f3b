"""What eight Python charms were recorded to do, and our charms with their published files."""

import json
import shutil
from pathlib import Path

from sandbox import Step
from support import CORPUS, SHARED, Object, read_json

RECORDS = SHARED / "sidecars"
OURS = Path(__file__).parent / "sidecars"
NAMES = sorted(folder.name for folder in OURS.iterdir())


def record(name: str) -> Object:
    content: Object = read_json(RECORDS / name / "sidecar.json")
    return content


def assemble(name: str, parent: Path) -> Path:
    """Our files, with the published options, templates and data files as they are."""
    charm = parent / name
    shutil.copytree(OURS / name, charm)
    templates = charm / "templates"
    for published in (CORPUS / name / "templates", RECORDS / name / "files"):
        if published.is_dir():
            shutil.copytree(published, templates, dirs_exist_ok=True)
    options = {
        option["name"]: {"type": option["type"], "default": option["default"]}
        for option in record(name)["options"]
    }
    (charm / "config.yaml").write_text(json.dumps({"options": options}))
    for file, content in unpublished_files(record(name)["cases"]["related"]["got"]).items():
        (templates / file).parent.mkdir(exist_ok=True)
        (templates / file).write_text(json.dumps(content))
    return charm


def unpublished_files(got: Object) -> Object:
    """The record has only the names of alerts and dashboards, and one list that was in the code."""
    files: Object = {}
    for bags in got["relations"].values():
        bag = bags["app_bag"]
        for alert in bag.get("alert_rules", {}).get("names", []):
            files[f"alerts/{alert}.rule"] = {"alert": alert, "expr": "up < 1"}
        for dashboard in bag.get("dashboards", {}).get("names", []):
            files[f"dashboards/{dashboard.removeprefix('file:')}.tmpl"] = {"title": dashboard}
        if excluded := json.loads(bag.get("spec", "{}")).get("exclude_resources"):
            files["not-backed-up.yaml"] = excluded
    return files


def steps_for(charm: Path, given: Object) -> list[Step]:
    """Deploys the charm with what the Python charm was given."""
    steps: list[Object] = [{"apply": each} for each in given.get("objects", [])]
    for uri, content in given["secrets"].items():
        steps.append({"secret": {"name": uri.removeprefix("secret:"), "content": content}})
    steps.append({"deploy": {"charm": str(charm), "trust": True, "config": given["config"]}})
    for endpoint, remote in given["relations"].items():
        bags = {"app-data": remote["app_bag"], "units": list(remote["units"].values())}
        steps.append({"integrate": {"endpoint": endpoint, "remote": remote["app"], **bags}})
    steps += [{"update-status": None}, {"expect": {"status": "active", "wrote": []}}]
    return [step | {"app": charm.name} for step in steps]
