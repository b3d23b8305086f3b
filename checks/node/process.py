"""Running programs, and waiting."""

import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path


class NodeError(Exception):
    """The node cannot be installed, started or reached. The message says why."""


def run(*command: object, stdin: bytes = b"", cwd: Path | None = None) -> str:
    """Runs a program, which must succeed, and returns its standard output."""
    words = [str(word) for word in command]
    result = subprocess.run(words, input=stdin, cwd=cwd, capture_output=True, check=False)
    if result.returncode != 0:
        said = (result.stdout + result.stderr).decode(errors="replace")
        raise NodeError(f"{' '.join(words)} failed: {said}")
    return result.stdout.decode()


def until(check: Callable[[], object], what: str, seconds: float = 180) -> None:
    deadline = time.monotonic() + seconds
    while not check():
        if time.monotonic() > deadline:
            raise NodeError(f"timed out waiting for {what}")
        time.sleep(0.2)


def fork(work: Callable[[], None]) -> int:
    """Does `work` in a child, which never returns to the caller's code. Gives the child's id."""
    if pid := os.fork():
        return pid
    try:
        work()
    except BaseException as error:
        print(f"{work.__name__}: {error!r}", flush=True)
    os._exit(1)
