"""Turns (question, passage) pairs into a cross-encoder's token ids."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from triton_rag.models.encoder import plain_tokenizer
from triton_rag.models.word_cache import Ids, WordCache


class PairTokens(NamedTuple):
    ids: Ids
    type_ids: Ids


class PairTokenizer:
    def __init__(self, folder: Path, max_tokens: int) -> None:
        self._max_tokens = max_tokens
        self._words = WordCache(plain_tokenizer(folder))
        self._whole = plain_tokenizer(folder)
        self._whole.enable_truncation(max_tokens)
        # A sample shows which special tokens go before, between and after the texts, and each part's type.
        sample = self._whole.encode("a", "b")
        first, second = ([i for i, text in enumerate(sample.sequence_ids) if text == n] for n in (0, 1))
        cuts = [first[0], first[-1] + 1, second[0], second[-1] + 1]
        self._before, _, self._between, _, self._after = np.split(np.array(sample.ids, np.int32), cuts)
        kept = [i for i in range(len(sample)) if i not in (*first[1:], *second[1:])]
        self._types = np.array(sample.type_ids, np.int32)[kept]
        self._text_places = [kept.index(first[0]), kept.index(second[0])]

    def encode(self, pairs: Sequence[tuple[str, str]]) -> list[PairTokens]:
        if not self._words.in_use:
            return self._by_tokenizer(pairs)
        texts = list({text for pair in pairs for text in pair})
        ids = dict(zip(texts, self._words.ids(texts), strict=True))
        joined = [self._joined(ids[question], ids[passage]) for question, passage in pairs]
        return [
            tokens if len(tokens.ids) <= self._max_tokens else self._by_tokenizer([pair])[0]
            for tokens, pair in zip(joined, pairs, strict=True)
        ]

    def _joined(self, question: Ids, passage: Ids) -> PairTokens:
        repeats = [1] * len(self._types)
        repeats[self._text_places[0]], repeats[self._text_places[1]] = len(question), len(passage)
        ids = np.concatenate([self._before, question, self._between, passage, self._after])
        return PairTokens(ids, self._types.repeat(repeats))

    def _by_tokenizer(self, pairs: Sequence[tuple[str, str]]) -> list[PairTokens]:
        return [
            PairTokens(np.array(each.ids, np.int32), np.array(each.type_ids, np.int32))
            for each in self._whole.encode_batch_fast(list(pairs))
        ]
