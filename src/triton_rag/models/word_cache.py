"""Tokenizes a word once, and afterwards looks it up. The ids are exactly the tokenizer's own."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

Ids = NDArray[np.int32]

# A space that follows other white space may share a token with it.
_BETWEEN_WORDS = re.compile(r" (?<!\s )")
# Together these keep a cache under 30 MB.
_MAX_WORDS, _MAX_WORD_CHARS = 100_000, 24
# These treat a word the same whatever is beside it. SentencePiece's normalizer, for one, does not.
_WORDWISE_PARTS = {"BertNormalizer", "NFC", "BertPreTokenizer", "ByteLevel", "Digits", "Split"}
_PROBE = "It's 1 234,5 of the  way (in) a.\n\n [2] To\t be: - - é 中 文 I 'm  \n end "


class _Words(dict[str, bytes]):
    def __init__(self, encode: Callable[[str], bytes], prefix: str) -> None:
        self._encode, self._prefix = encode, prefix

    def __missing__(self, word: str) -> bytes:
        ids = self._encode(self._prefix + word)
        if len(word) <= _MAX_WORD_CHARS:
            # Common words are back within a few requests, and hits need no bookkeeping.
            if len(self) >= _MAX_WORDS:
                self.clear()
            self[word] = ids
        return ids


class WordCache:
    """For a tokenizer that neither pads nor truncates. It adds no special tokens."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._later_words = _Words(self._encode, " ")
        self.in_use = _works_word_by_word(tokenizer) and self._by_word(_PROBE) == self._encode(_PROBE)

    def ids(self, text: str) -> Ids:
        return np.frombuffer(self._by_word(text) if self.in_use else self._encode(text), np.int32)

    def _by_word(self, text: str) -> bytes:
        first, *later = _BETWEEN_WORDS.split(text)
        return self._encode(first) + b"".join(map(self._later_words.__getitem__, later))

    def _encode(self, text: str) -> bytes:
        return np.array(self._tokenizer.encode(text, add_special_tokens=False).ids, np.int32).tobytes()


def _works_word_by_word(tokenizer: Tokenizer) -> bool:
    added = tokenizer.get_added_tokens_decoder().values()
    if any(token.lstrip or token.rstrip or " " in token.content for token in added):
        return False
    parts = (part for part in (tokenizer.normalizer, tokenizer.pre_tokenizer) if part is not None)
    kinds = {kind for part in parts for kind in _kinds(json.loads(part.__getstate__()))}
    return tokenizer.pre_tokenizer is not None and kinds <= _WORDWISE_PARTS


def _kinds(part: dict[str, Any]) -> Iterator[str]:
    if part["type"] != "Sequence":
        yield part["type"]
    for inner in part.get("normalizers") or part.get("pretokenizers") or ():
        yield from _kinds(inner)
