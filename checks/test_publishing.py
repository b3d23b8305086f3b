"""The commands in docs/publishing.md release a charm, with the real Charmcraft and a mock store."""

import shutil
import sys

import pytest

from charmhub import Release, serving
from support import ROOT, kubecharm, output_of
from test_manual import BLOCK, Reader

PAGE = (ROOT / "docs/publishing.md").read_text()
IMAGE = "docker://registry.example/shop:1"
SIDECAR = """\
name: shop
summary: Runs a shop
description: Runs a shop.
containers: {server: {resource: oci-image}}
resources: {oci-image: {type: oci-image, upstream-source: "registry.example/shop:1"}}
steps: [{name: server, containers: {server: {layer: layer.yaml.j2}}}]
"""


def blocks(heading, language="sh"):
    section = PAGE.split(f"# {heading}\n")[1].partition("\n##")[0]
    return [block for kind, block in BLOCK.findall(section) if kind == language]


@pytest.fixture(scope="module")
def charmcraft():
    """Has its own environment, so that its dependencies need not agree with the checks'."""
    pins, venv = ROOT / "checks/charmcraft-requirements.txt", ROOT / "target/checks-charmcraft"
    installed = venv / pins.name
    if not installed.exists() or installed.read_text() != pins.read_text():
        output_of(sys.executable, "-m", "venv", "--clear", venv)
        output_of(venv / "bin/pip", "install", "--quiet", "--requirement", pins)
        shutil.copy(pins, installed)
    return venv / "bin/charmcraft"


@pytest.fixture
def store():
    with serving() as running:
        yield running


@pytest.fixture
def author(charmcraft, store, tmp_path):
    """Is in a new charm's folder, has saved the page's files, and has registered the name."""
    reader = Reader(tmp_path, terminals=None)
    (tmp_path / ".bin/charmcraft").symlink_to(charmcraft)
    reader.env |= store.environment()
    reader.env |= {"XDG_STATE_HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path)}
    reader.enter("kubecharm init shop && cd shop")
    for block in blocks("Charmhub", "yaml"):
        reader.save(block)
    reader.enter(blocks("Charmhub")[0])
    assert store.name == "shop"
    return reader


@pytest.fixture
def sidecar(author, store):
    """Makes the charm a sidecar charm, and gives the archive that stands in for its image."""
    skopeo = shutil.which("skopeo")
    assert skopeo, "skopeo is not on PATH; checks/run fetches it"
    # The mock has no TLS, and Charmcraft has no option to tell skopeo so.
    registries, wrapper = author.home / "registries.conf", author.home / ".bin/skopeo"
    registries.write_text(f'[[registry]]\nlocation = "{store.address}"\ninsecure = true\n')
    wrapper.write_text(f'#!/bin/sh\nexec "{skopeo}" --registries-conf "{registries}" "$@"\n')
    wrapper.chmod(0o755)

    image = author.home / "image.tar"
    pack_image(image, "notebook-controller")
    for name in ("actions.yaml", "config.yaml", "templates/workload.yaml.j2"):
        (author.folder / name).unlink()
    files = {
        "charm.yaml": SIDECAR,
        "templates/layer.yaml.j2": "services: {shop: {override: replace, command: shop}}\n",
        "scenarios/default.yaml": "- deploy: {}\n- expect: {status: active}\n",
    }
    for name, text in files.items():
        (author.folder / name).write_text(text)
    return image


def pack_image(archive, example):
    kubecharm("-C", ROOT / "examples" / example, "pack", "--image", "-o", archive)


def with_image(script, archive):
    assert IMAGE in script
    return script.replace(IMAGE, f"oci-archive:{archive}")


def change(author):
    (author.folder / "README.md").write_text("Now with a README.\n")


def assert_released(author, store, expected):
    assert store.releases == expected
    same = store.charms[expected[-1].revision - 1] == (author.folder / "shop.charm").read_bytes()
    assert same, "the release is not what was packed"


def test_a_charm_is_published(author, store):
    author.enter(blocks("Charmhub")[-1])
    assert_released(author, store, [Release("edge", 1, {})])


def test_a_sidecar_charm_is_published(author, store, sidecar):
    author.enter(with_image(blocks("With an image")[0], sidecar))
    assert_released(author, store, [Release("edge", 1, {"oci-image": 1})])


def test_ci_releases_a_charm_that_is_new_unchanged_changed_or_reverted(author, store):
    script = blocks("CI")[0]
    author.enter(script)
    author.enter(script)
    change(author)
    author.enter(script)
    (author.folder / "README.md").unlink()
    author.enter(script)
    assert_released(author, store, [Release("edge", number, {}) for number in (1, 1, 2, 1)])


def test_ci_releases_a_sidecar_charm_with_its_image(author, store, sidecar):
    plain, ending = blocks("CI")
    script = with_image("".join(plain.splitlines(keepends=True)[:-1]) + ending, sidecar)
    author.enter(script)
    author.enter(script)
    # Charmhub may instead accept a known image, and answer with its revision.
    store.refuses_known_images = False
    change(author)
    author.enter(script)
    pack_image(sidecar, "seldon-runtime")
    author.enter(script)
    pairs = [(1, 1), (1, 1), (2, 1), (2, 2)]
    expected = [Release("edge", charm, {"oci-image": image}) for charm, image in pairs]
    assert_released(author, store, expected)


def test_ci_fails_on_any_other_refusal_and_shows_it(author, store):
    store.objection = "Revision 1 had a better icon"
    # Without the reader's `-e`: the script must stop by itself.
    with author.start(f"set +e +o pipefail\n{blocks('CI')[0]}") as shell:
        output = shell.stdout.read()
    assert shell.returncode == 1, output
    assert f"- review-error: {store.objection}" in output
    assert not store.releases
