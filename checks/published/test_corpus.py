"""Templates written for Python's Jinja2 and PyYAML give the same objects here."""

from pathlib import Path

import pytest

from support import CORPUS, assert_same, read_json, render, write_corpus_charm

ANSWERS = sorted(CORPUS.glob("*/objects*.json"))


def test_the_corpus_is_complete() -> None:
    assert len({answer.parent for answer in ANSWERS}) == 13


@pytest.mark.parametrize("answer", ANSWERS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_renders_to_exactly_the_published_objects(answer: Path, tmp_path: Path) -> None:
    context = read_json(answer.with_name(answer.name.replace("objects", "context")))
    write_corpus_charm(answer.parent, context, tmp_path)
    assert_same(
        read_json(answer), render(tmp_path, app=context.get("app_name", answer.parent.name))
    )
