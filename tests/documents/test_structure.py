"""What a passage says about its place in the document."""

import random

import pytest

from triton_rag.documents.model import Document
from triton_rag.documents.passages import split_passages
from triton_rag.documents.passages.blocks import find_blocks
from triton_rag.settings.documents import DocumentSettings

PROSE = "The office opens at nine and closes at five on each working day."


@pytest.fixture
def split(encoder):
    def split(document):
        document = Document("d", "", document) if isinstance(document, str) else document
        return split_passages(document, encoder.words, encoder.passage_token_limit, DocumentSettings())

    return split


def blocks_of(size):
    return {
        "tight list": "\n".join(f"- Pack item {n} in the blue box." for n in range(size)),
        "loose list": "\n\n".join(f"{n + 1}. Do step {n}.\n\n   Then wait." for n in range(size)),
        "code": "```python\n" + "\n\n".join(f"value{n} = {n}" for n in range(size)) + "\n```",
        "table": "| Firm | Fee |\n| --- | --- |\n"
        + "\n".join(f"| A. B. Ltd. X | {n} |" for n in range(size)),
    }


@pytest.mark.parametrize("kind", blocks_of(1))
def test_only_the_later_passages_of_a_long_block_continue(kind, split):
    block = blocks_of(150)[kind]
    text = f"{PROSE * 14}\n\n{block}\n\n{PROSE * 14}"
    passages = split(text)
    start = text.index(block)
    assert [p.continues for p in passages] == [start < p.start < start + len(block) for p in passages]
    assert sum(p.continues for p in passages) > 1
    if kind == "table":
        assert all(p.text.startswith("| A. B.") for p in passages if p.continues)


@pytest.mark.parametrize("kind", blocks_of(1))
@pytest.mark.parametrize("before", range(6, 20, 3))
def test_a_block_that_fits_is_not_cut(kind, before, split):
    block = blocks_of(14)[kind]
    passages = split("\n\n".join([PROSE] * before + [block] + [PROSE] * 9))
    assert any(block in passage.text for passage in passages)
    assert not any(passage.continues for passage in passages)


@pytest.mark.parametrize("seed", range(20))
def test_neighbours_join_into_the_text(seed, split):
    chance = random.Random(seed)
    parts = [f"{PROSE} " * 30, PROSE, *blocks_of(chance.randint(2, 60)).values()]
    text = "".join(chance.choice(parts) + chance.choice(["\n", "\n\n", " \n\t\n\n"]) for _ in range(8))
    joined = ""
    for passage in split(text):
        joined += passage.gap
        joined += passage.text[len(joined) - passage.start :]
    assert joined == text.rstrip()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Bring:\n- a\n  b\n- c.\nNot this.", ["- a\n  b\n- c."]),
        ("1. Alone\n\nProse.\n\n2. Alone too", []),
        ("Heading\n~~~~~~~\n\nProse.\n\nOther\n~~~~~~~\n", []),
        ("~~~\na\n\n- b\n- c\n~~~\n\nProse.", ["~~~\na\n\n- b\n- c\n~~~"]),
        ("Prose.\n\nFees 2024\n\na | b\n--|--\n1 | 2\n\nProse.", ["Fees 2024\n\na | b\n--|--\n1 | 2"]),
        ("Prose.\n\n+---+\n| a |\n+---+\nProse.", ["+---+\n| a |\n+---+"]),
    ],
)
def test_where_a_written_block_begins_and_ends(text, expected):
    assert [text[block.start : block.end] for block in find_blocks(Document("d", "", text))] == expected


def test_the_rows_of_a_long_sheet_continue(read, split):
    [document] = read("a.csv", "Item,Cost\n" + "\n".join(f"Tea {n},{n}" for n in range(200)))
    first, *later = split(document)
    assert not first.continues and later and all(passage.continues for passage in later)
