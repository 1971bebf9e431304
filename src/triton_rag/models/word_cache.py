"""Tokenizes a word once, and afterwards looks it up. The ids are exactly the tokenizer's own."""

import json
import re
import threading
from array import array
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer
from tokenizers.pre_tokenizers import BertPreTokenizer

Ids = NDArray[np.int32]

# A space that follows other white space may share a token with it.
_BETWEEN_WORDS = re.compile(r" (?<!\s )")
# These keep a cache of English words under about 20 MB. A chat template's runs of tags count as words.
_MAX_WORDS, _MAX_FIRST_WORDS, _MAX_WORD_CHARS = 100_000, 10_000, 64
# Other expressions, such as BLOOM's, can keep symbols together across a space.
_LLAMA_AND_QWEN_SPLITS = [
    rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
    for digits in (r"\p{N}{1,3}", r"\p{N}")
]
_PROBE = "It's 1 234,5 of the  way (in) a.\n\n [2] To\t be: - - é 中 文 I 'm  \n end "


class WordCache:
    """Tokenizes texts word by word, and adds no special tokens.

    Its tokenizer must neither pad nor truncate.
    """

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer, self._lock = tokenizer, threading.Lock()
        # The token ids of each word, as it is tokenized after a space.
        self._known: dict[str, bytes] = {}
        self._known_firsts = lru_cache(_MAX_FIRST_WORDS)(lambda word: self._whole([word])[0])
        self._ignores_spaces = isinstance(tokenizer.pre_tokenizer, BertPreTokenizer)
        added = "".join(token.content for token in tokenizer.get_added_tokens_decoder().values())
        self._signs = [sign for sign in ",.()-\n" if sign not in added]
        self.in_use = _works_word_by_word(tokenizer) and self._by_word([_PROBE]) == self._whole([_PROBE])

    def ids(self, texts: list[str]) -> list[Ids]:
        encode = self._by_word if self.in_use else self._whole
        with self._lock:
            return [np.frombuffer(ids, np.int32) for ids in encode(texts)]

    def _whole(self, texts: list[str]) -> list[bytes]:
        encodings = self._tokenizer.encode_batch_fast(texts, add_special_tokens=False)
        return [array("i", encoding.ids).tobytes() for encoding in encodings]

    def _by_word(self, texts: list[str]) -> list[bytes]:
        if self._ignores_spaces:
            return self._look_up([self._set_apart(text).split(" ") for text in texts])
        split = [_BETWEEN_WORDS.split(text) for text in texts]
        firsts = [self._first_word(words.pop(0)) for words in split]
        return [first + later for first, later in zip(firsts, self._look_up(split), strict=True)]

    def _set_apart(self, text: str) -> str:
        """BERT cuts at these signs anyway. With them attached, there are half as many words again."""
        for sign in self._signs:
            text = text.replace(sign, f" {sign} ")
        return text

    def _first_word(self, word: str) -> bytes:
        """A text's first word has no space before it, which gives it other tokens."""
        return self._known_firsts(word) if len(word) <= _MAX_WORD_CHARS else self._whole([word])[0]

    def _look_up(self, texts: list[list[str]]) -> list[bytes]:
        known = self._known
        with suppress(KeyError):
            return [b"".join(map(known.__getitem__, words)) for words in texts]
        new = list(set().union(*texts).difference(known))
        known.update(zip(new, self._whole([f" {word}" for word in new]), strict=True))
        ids = [b"".join(map(known.__getitem__, words)) for words in texts]
        for word in new:
            if len(word) > _MAX_WORD_CHARS:
                del known[word]
        # Clearing everything spares each hit the bookkeeping of an LRU cache, and common words soon return.
        if len(known) > _MAX_WORDS:
            known.clear()
        return ids


def _works_word_by_word(tokenizer: Tokenizer) -> bool:
    added = tokenizer.get_added_tokens_decoder().values()
    if any(token.lstrip or token.rstrip or " " in token.content for token in added):
        return False
    splitters = _parts(tokenizer.pre_tokenizer)
    return (
        all(part["type"] in ("BertNormalizer", "NFC") for part in _parts(tokenizer.normalizer))
        and all(_cuts_before_spaces(part) or part["type"] in ("ByteLevel", "Digits") for part in splitters)
        and any(map(_cuts_before_spaces, splitters))
    )


def _cuts_before_spaces(part: dict[str, Any]) -> bool:
    if part["type"] == "Split":
        isolates = part["behavior"] == "Isolated" and not part["invert"]
        return isolates and part["pattern"].get("Regex") in _LLAMA_AND_QWEN_SPLITS
    return bool(part["type"] == "BertPreTokenizer" or (part["type"] == "ByteLevel" and part["use_regex"]))


def _parts(component: Any) -> list[dict[str, Any]]:
    """Returns the steps of a normalizer or a pre-tokenizer, as tokenizer.json has them."""
    if component is None:
        return []
    saved = json.loads(component.__getstate__())
    return list(saved.get("normalizers", saved.get("pretokenizers", [saved])))
