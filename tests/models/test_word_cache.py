"""Tokenizing by word must give exactly what the tokenizer gives."""

import random

import pytest
from tokenizers import AddedToken, Regex, Tokenizer, normalizers, pre_tokenizers

from tests.harness import SAMPLE, SMALL_LLM
from triton_rag.models import word_cache
from triton_rag.models.encoder import plain_tokenizer
from triton_rag.models.llm import describe_llm
from triton_rag.models.pairs import PairTokenizer
from triton_rag.models.reranker import reranker_export
from triton_rag.models.word_cache import WordCache
from triton_rag.settings.llm import LlmSettings
from triton_rag.settings.retrieval import RerankerSettings

PIECES = [
    *" " * 12,
    *"\n\n\t\r\x00\x1c\x85\xa0\u2003\u200b\u0301\u3000.,'-(1é中👧",
    *["the", "The", "'s", "1234", "backups", "[SEP]", "<|im_end|>", "x" * 120, "...", "\r\n"],
]


def awkward_texts(count=400):
    chance = random.Random(0)
    made_up = ["".join(chance.choices(PIECES, k=chance.randrange(30))) for _ in range(count)]
    return [*made_up, *(file.read_text() for file in sorted(SAMPLE.rglob("*.md")))]


@pytest.fixture(scope="module")
def reranker_folder():
    return reranker_export(RerankerSettings()).ensure()


@pytest.fixture
def smol():
    return Tokenizer.from_file(str(describe_llm(LlmSettings(model=SMALL_LLM)).tokenizer_file))


def check(tokenizer, in_use):
    cache = WordCache(tokenizer)
    assert cache.in_use == in_use
    for text in awkward_texts():
        assert cache.ids([text])[0].tolist() == tokenizer.encode(text, add_special_tokens=False).ids, repr(
            text
        )


def test_word_pieces(reranker_folder):
    check(plain_tokenizer(reranker_folder), in_use=True)


def test_byte_pairs(smol):
    check(smol, in_use=True)


def split_by(expression):
    split = pre_tokenizers.Split(Regex(expression), "isolated")
    return pre_tokenizers.Sequence([split, pre_tokenizers.ByteLevel(False, use_regex=False)])


def test_byte_pairs_split_as_llama_3_and_qwen_do(smol):
    from transformers.convert_slow_tokenizer import TikTokenConverter
    from transformers.models.qwen2.tokenization_qwen2 import PRETOKENIZE_REGEX

    smol.normalizer = normalizers.NFC()
    for expression in (TikTokenConverter().pattern, PRETOKENIZE_REGEX):
        smol.pre_tokenizer = split_by(expression)
        check(smol, in_use=True)


@pytest.mark.parametrize(
    ("part", "value"),
    [
        ("normalizer", normalizers.Replace("the backups", "them")),
        ("pre_tokenizer", split_by(r" ?\p{L}+")),
        ("pre_tokenizer", pre_tokenizers.ByteLevel(False, use_regex=False)),
    ],
)
def test_a_tokenizer_that_looks_across_spaces_gets_whole_texts(smol, part, value):
    setattr(smol, part, value)
    check(smol, in_use=False)


@pytest.mark.parametrize("token", [AddedToken("backups", rstrip=True), "the backups"])
def test_so_does_one_with_an_added_token_that_takes_spaces(smol, token):
    smol.add_tokens([token])
    check(smol, in_use=False)


def test_the_cache_stays_bounded(smol, monkeypatch):
    monkeypatch.setattr(word_cache, "_MAX_WORDS", 50)
    cache = WordCache(smol)
    for first, count in ((0, 30), (20, 30), (40, 30), (100, 500)):
        text = " ".join([*map(str, range(first, first + count)), "long" * 50])
        assert cache.ids([text])[0].tolist() == smol.encode(text).ids
        assert len(cache._known) <= 50
        assert "long" * 50 not in cache._known


@pytest.mark.parametrize("max_tokens", [24, 512])
def test_pairs_are_joined_and_truncated_as_the_tokenizer_does(reranker_folder, max_tokens):
    whole, texts = plain_tokenizer(reranker_folder), awkward_texts()
    whole.enable_truncation(max_tokens)
    pairs = list(zip(texts, reversed(texts), strict=True))

    ours = PairTokenizer(reranker_folder, max_tokens).encode(pairs)

    expected = [(each.ids, each.type_ids) for each in whole.encode_batch(pairs)]
    assert [(each.ids.tolist(), each.type_ids.tolist()) for each in ours] == expected
