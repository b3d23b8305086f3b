"""The README's own charm and every how-to do what they say, and no link is broken.

A block that opens with `# PATH` is that file. A `sh` block is run, and must print the `text` block
after it, in which `…` stands for anything.
"""

import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from support import ROOT

BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
TIME = re.compile(r"\(\d+\.\ds\)|\d+ ms|\d+\.\d+ s")
HOW_TOS = sorted((ROOT / "docs/how-to").iterdir())
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*/README.md")]


class Reader:
    def __init__(self, home, terminals):
        self.home = self.folder = home
        self.terminals = terminals
        (home / ".bin").mkdir()
        (home / ".bin/kubecharm").symlink_to(os.environ["KUBECHARM"])
        # One page needs a Python that has ops.
        path = f"{home}/.bin:{Path(sys.executable).parent}:{os.environ['PATH']}"
        self.env = os.environ | {"PATH": path, "KUBECONFIG": f"{home}/no-cluster-yet"}

    def start(self, script):
        command = ["bash", "-e", "-o", "pipefail", "-c", script]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(command, cwd=self.folder, env=self.env, text=True, **pipes)

    def enter(self, block):
        if block.endswith("--keep\n"):
            return self.keep_running(block)
        note = self.home / ".folder"
        with self.start(f"trap 'pwd > {note}' EXIT\n{block}") as shell:
            output = shell.stdout.read()
        assert shell.returncode == int(block.partition("# exits with ")[2] or 0), block + output
        self.folder = Path(note.read_text().strip())
        return output

    def keep_running(self, block):
        terminal = self.terminals.enter_context(self.start(f"exec {block}"))
        self.terminals.callback(terminal.terminate)
        output = ""
        for line in terminal.stdout:
            output += line
            if "export KUBECONFIG=" in line:
                self.env["KUBECONFIG"] = line.partition("=")[2].strip()
                return output
        pytest.fail(output)

    def save(self, block):
        name = re.match(r"# (\S+)\n", block)
        assert name, f"this block would go untested:\n{block}"
        path = self.folder / name[1]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(block)


def squeezed(text):
    return " ".join(TIME.sub("", text).split())


def follow(page, home):
    with ExitStack() as terminals:
        reader, output = Reader(home, terminals), None
        for language, block in BLOCK.findall(page):
            if language == "sh":
                output = reader.enter(block)
            elif language == "text":
                pattern = ".*".join(re.escape(squeezed(part)) for part in block.split("…"))
                assert re.search(pattern, squeezed(output)), f"expected\n{block}\nin\n{output}"
            else:
                reader.save(block)
        assert output is not None


@pytest.mark.parametrize("page", HOW_TOS, ids=lambda page: page.stem)
def test_a_how_to_can_be_followed(page, tmp_path):
    follow(page.read_text(), tmp_path)


def test_the_readmes_own_charm_can_be_followed(tmp_path):
    section = (ROOT / "README.md").read_text().partition("## Write a charm of your own")[2]
    follow(section.partition("\n## ")[0], tmp_path)


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        for link in re.findall(r"\]\((?!https:)([^)]+)\)", BLOCK.sub("", page.read_text())):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_in(target)):
                broken.append(f"{page.relative_to(ROOT)}: {link}")
    assert not broken
