import random
from functools import cache
from itertools import pairwise

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from triton_rag.documents.model import Document, Section
from triton_rag.documents.passages import split_passages
from triton_rag.models.word_cache import WordCache
from triton_rag.settings.documents import DocumentSettings
from triton_rag.types import searchable_text

FRAGMENTS = [
    *["word ", "The cat sat down. ", "Dr. Who? ", "e.g. this, ", "\n", "\n\n", " \t ", "\u3000", "\n- item"],
    *["没有空格的句子", "。", "ภาษาไทย", "👩‍👩‍👧", "x" * 150, "[SEP]", "ﷺ", "!?", " " * 300],
]
word_cache = cache(WordCache)


@pytest.fixture(scope="module")
def byte_tokenizer():
    """The opposite of WordPiece: white space counts, and one character may be four tokens."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: n for n, letter in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel()
    return tokenizer


@pytest.fixture
def split(encoder):
    def split(text, sections=()):
        document = Document("d", "Title", text, sections=sections)
        return split_passages(document, encoder.words, encoder.passage_token_limit, DocumentSettings())

    return split


def sentences(count, first=0):
    return " ".join(
        f"Sentence {n} says a few plain words about nothing." for n in range(first, first + count)
    )


def jumble(chance, most):
    kinds = chance.sample(FRAGMENTS, chance.randint(1, len(FRAGMENTS)))
    return "".join(chance.choices(kinds, k=chance.randint(0, most)))


@pytest.mark.parametrize("seed", range(60))
def test_passages_fit_and_cover_the_text_at_their_offsets(seed, encoder, byte_tokenizer):
    chance = random.Random(seed)
    tokenizer, limit = chance.choice([encoder.tokenizer, byte_tokenizer]), chance.choice([8, 30, 254, 8000])
    text = jumble(chance, 200)
    cuts = [0, *sorted(chance.randint(0, len(text)) for _ in range(chance.randint(0, 3))), len(text)]
    sections = tuple(Section(a, b, jumble(chance, 9), page) for page, (a, b) in enumerate(pairwise(cuts)))
    settings = DocumentSettings(
        passage_tokens=chance.choice([16, 220]), overlap_tokens=chance.choice([0, 15])
    )
    document = Document("d", jumble(chance, 50), text, {"k": 1}, sections)
    covered = set()
    for passage in split_passages(document, word_cache(tokenizer), limit, settings):
        assert passage.text == text[passage.start : passage.end] == passage.text.strip() != ""
        assert sections[passage.page].start <= passage.start < passage.end <= sections[passage.page].end
        searched = searchable_text(passage.title, passage.heading, passage.text)
        assert len(tokenizer.encode(searched, add_special_tokens=False)) <= limit
        assert settings.overlap_tokens or passage.start not in covered
        covered.update(range(passage.start, passage.end))
    assert all(letter.isspace() or n in covered for n, letter in enumerate(text))


def test_a_repeated_paragraph_stays_whole_at_each_of_its_places(split):
    paragraph = sentences(20)
    passages = split("\n\n".join([paragraph] * 3))
    assert [(p.start, p.text) for p in passages] == [(n * (len(paragraph) + 2), paragraph) for n in range(3)]


def test_short_paragraphs_are_packed_and_a_stub_is_no_orphan(split):
    assert len(split("\n\n".join(sentences(2, n) for n in range(20)))) == 2
    assert min(len(p.text) for p in split(f"Intro\n\n{sentences(60)}\n\nThe end.")) > 500


def test_a_long_wrapped_paragraph_is_split_evenly_at_sentences_with_overlap(split):
    passages = split(sentences(70).replace("few plain", "few\nplain"))
    sizes = [len(passage.text) for passage in passages]
    assert max(sizes) < 1.2 * min(sizes)
    assert all(p.text.startswith("Sentence") and p.text.endswith(".") for p in passages)
    assert all(0 < a.end - b.start < 250 for a, b in pairwise(passages))


def test_chinese_is_split_at_its_full_stops(split):
    passages = split("这是一个没有空格的句子，它不太长。" * 60)
    assert len(passages) > 3
    assert all(passage.text.endswith("。") for passage in passages)


def test_a_huge_word_is_split_though_it_is_one_token(split):
    assert max(len(passage.text) for passage in split("x" * 50_000)) < 3000


def test_passages_carry_their_section(split):
    passages = split("One. Two.", (Section(0, 4, "A", 1), Section(4, 9, "B", 2)))
    assert [(p.title, p.heading, p.page, p.text) for p in passages] == [
        ("Title", "A", 1, "One."),
        ("Title", "B", 2, "Two."),
    ]
