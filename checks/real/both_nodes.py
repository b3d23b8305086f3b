"""Plays one scenario on the real node and on the stand-in, and compares the statuses."""

import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .bench import Bench
from sandbox import Step
from support import Object

HOOK_LINE = re.compile(r"^  \S+/\d+  (\S+) +[\d.]+ m?s(?:  (.*))?$", re.MULTILINE)
POD_NAME = re.compile(r"\bpod [a-z0-9-]+")


def statuses(transcript: str) -> list[tuple[str, str]]:
    """Each hook, and the status that it left."""
    return HOOK_LINE.findall(POD_NAME.sub("pod POD", transcript))


def play_on_both(
    bench: Bench,
    charm: Path,
    steps: Sequence[Step],
    node: Object,
    settings: Mapping[str, object] = {},
    synonyms: Mapping[str, str] = {},
) -> list[tuple[str, str]]:
    """`node` tells the stand-in what the images do. Returns the statuses, which must agree.

    On the real node, each key of `synonyms` counts as its value.
    """
    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(bench.play_on_stand_in, charm, [{"node": node}, *steps], settings)
        real = bench.play(charm, steps, settings).exits(0)
        stand_in = pending.result().exits(0)
    for words, meaning in synonyms.items():
        real = real.replace(words, meaning)
    assert statuses(real), f"no hook is shown in:\n{real}"
    assert statuses(real) == statuses(stand_in), f"Real:\n{real}\nStand-in:\n{stand_in}"
    return statuses(real)
