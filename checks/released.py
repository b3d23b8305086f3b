"""Earlier releases of kubecharm, taken from git and built."""

import json
import os
import shutil
import tomllib
from dataclasses import dataclass
from pathlib import Path

from support import ROOT, output_of

COMMITS = {"0.1.0": "c721ca3"}


@dataclass(frozen=True)
class Release:
    version: str
    source: Path
    executable: Path

    def charms(self) -> list[Path]:
        return [self.source, *sorted((self.source / "examples").iterdir())]


def build(version: str) -> Release:
    """Into the checkout's build folder, so that a second run compiles nothing."""
    folder = cargo_folders()["target"] / "released" / version
    source = folder / "source"
    if not source.exists():
        draft = folder / "draft"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        archive = folder / "source.tar"
        output_of("git", "-C", ROOT, "archive", "--output", archive, COMMITS[version])
        output_of("tar", "-xf", archive, "-C", draft)
        draft.rename(source)
    # As in its own profile. Without them, 0.1.0's errors do not name an undefined variable.
    assertions = "--config=profile.dev.package.minijinja.debug-assertions=true"
    arguments = ("build", "--locked", "--bin", "kubecharm", assertions)
    cargo(*arguments, source=source, target=folder / "target")
    return Release(version, source, folder / "target" / "debug" / "kubecharm")


def cargo(*args: str, source: Path, target: Path, env: dict[str, str] | None = None) -> None:
    """Reuses the checkout's compiled dependencies, and replaces none of its executables."""
    places = ("--manifest-path", source / "Cargo.toml", "--target-dir", target)
    shared = {"CARGO_BUILD_BUILD_DIR": str(cargo_folders()["build"])}
    output_of("cargo", *args, *places, *our_profile(), env=os.environ | shared | (env or {}))


def our_profile() -> list[str]:
    """Arguments that make another source tree compile its dependencies as the checkout does."""
    with (ROOT / "Cargo.toml").open("rb") as file:
        profile = tomllib.load(file)["profile"]["dev"]
    settings = {key: value for key, value in profile.items() if key != "package"}
    for name, overrides in profile["package"].items():
        settings |= {f"package.{name}.{key}": value for key, value in overrides.items()}
    return [f"--config=profile.dev.{key}={json.dumps(value)}" for key, value in settings.items()]


def cargo_folders() -> dict[str, Path]:
    manifest = ("--manifest-path", ROOT / "Cargo.toml")
    found = json.loads(output_of("cargo", "metadata", "--format-version=1", "--no-deps", *manifest))
    return {name: Path(found[f"{name}_directory"]) for name in ("target", "build")}
