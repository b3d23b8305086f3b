"""What the checks share: where things are, running the executable, comparing JSON."""

import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

Object = dict[str, Any]

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
CORPUS = SHARED / "corpus"
SAMPLES = SHARED / "samples"
CRD = "CustomResourceDefinition"
ABSENT = "<absent>"


def read_json(path: Path) -> Any:  # noqa: ANN401
    return json.loads(path.read_text(encoding="utf-8"))


def kubecharm(*args: str | Path) -> str:
    """Runs the executable, which must succeed, and returns its standard output."""
    return output_of(os.environ["KUBECHARM"], *args)


def output_of(*command: str | Path, env: dict[str, str] | None = None) -> str:
    """Runs a program, which must succeed, and returns its standard output."""
    result = subprocess.run(
        command, capture_output=True, text=True, env=env, timeout=900, check=False
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@contextmanager
def operating(charm: Path, kubeconfig: Path, *args: str) -> Iterator[None]:
    """Runs a charm's controllers."""
    flags = ["--listen=127.0.0.1:0", f"--kubeconfig={kubeconfig}", *args]
    with subprocess.Popen([os.environ["KUBECHARM"], "-C", charm, "operate", *flags]) as process:
        try:
            yield
        finally:
            process.terminate()


def eventually(what: str, look: Callable[[], Any]) -> Any:  # noqa: ANN401
    """Polls until `look` gives something."""
    deadline = time.monotonic() + 90
    while not (found := look()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.1)
    return found


def render(
    charm: Path = ROOT,
    app: str = "training-operator",
    namespace: str = "kubeflow",
    config: Mapping[str, str] | None = None,
) -> list[Object]:
    options = [f"--set={key}={value}" for key, value in (config or {}).items()]
    output = kubecharm("-C", charm, "render", "-o", "json", "-n", namespace, "--app", app, *options)
    objects: list[Object] = json.loads(output)
    return objects


def without_built_in_names(context: Object) -> Object:
    """A Python charm passes these to its templates itself, and kubecharm defines them."""
    return {name: value for name, value in context.items() if name not in {"app_name", "namespace"}}


def write_corpus_charm(source: Path, context: Object, folder: Path) -> None:
    """Makes a charm of a corpus entry's unmodified templates."""
    files = read_json(source / "source.json")["files"]
    charm = {
        "name": source.name,
        "summary": "A published charm's templates",
        "autoescape": False,
        "description": "Made by the checks.",
        "context": without_built_in_names(context),
        "steps": [{"name": "all", "templates": files}],
    }
    (folder / "templates").mkdir(parents=True)
    for name in files:
        (folder / "templates" / name).write_bytes((source / "templates" / name).read_bytes())
    (folder / "charm.yaml").write_text(json.dumps(charm, ensure_ascii=False), encoding="utf-8")


def by_identity(objects: list[Object]) -> dict[str, Object]:
    indexed = {f"{item['kind']}/{item['metadata']['name']}": item for item in objects}
    assert len(indexed) == len(objects), "two objects have the same kind and name"
    return indexed


class Difference(NamedTuple):
    path: str
    expected: object
    actual: object


def differences(expected: object, actual: object, path: str = "") -> Iterator[Difference]:
    """Compares path by path. Unlike `==`, it tells 1 from 1.0 and from true."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key in expected | actual:
            pair = expected.get(key, ABSENT), actual.get(key, ABSENT)
            yield from differences(*pair, f"{path}.{key}")
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        for index, pair in enumerate(zip(expected, actual, strict=True)):
            yield from differences(*pair, f"{path}[{index}]")
    elif type(expected) is not type(actual) or expected != actual:
        yield Difference(path, expected, actual)


def assert_same(expected: object, actual: object) -> None:
    found = [
        f"{item.path}: expected {item.expected!r:.200}, got {item.actual!r:.200}"
        for item in differences(expected, actual)
    ]
    assert not found, "\n".join([f"{len(found)} differences", *found[:20]])
