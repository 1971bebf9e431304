"""Tokenizes a word once, and afterwards looks it up. The ids are exactly the tokenizer's own."""

import json
import re
from array import array
from collections.abc import Callable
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
# A paragraph is counted alone, then under its title, and then tokenized for the encoder.
_MAX_LINES, _MAX_LINE_CHARS = 2000, 2000
# Other expressions, such as BLOOM's, can keep symbols together across a space.
_LLAMA_AND_QWEN_SPLITS = [
    rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
    for digits in (r"\p{N}{1,3}", r"\p{N}")
]
_PROBE = "It's 1 234,5 of the  way (in) a.\n\n [2] To\t be: - - é 中 文 I 'm  \n end "


class _Known(dict[str, bytes]):
    """Token ids by text. Clearing it when full spares each hit the bookkeeping of an LRU cache."""

    def __init__(self, tokenize: Callable[[str], bytes], most: int, longest: int) -> None:
        self._tokenize, self._most, self._longest = tokenize, most, longest

    def __missing__(self, text: str) -> bytes:
        ids = self._tokenize(text)
        if len(self) >= self._most:
            self.clear()
        return self.setdefault(text, ids) if len(text) <= self._longest else ids


class WordCache:
    """Tokenizes texts word by word, and adds no special tokens.

    Its tokenizer must neither pad nor truncate.
    """

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._known = _Known(self._later_word, _MAX_WORDS, _MAX_WORD_CHARS)
        # A text's first word has no space before it, which gives it other tokens.
        self._firsts = _Known(self._word, _MAX_FIRST_WORDS, _MAX_WORD_CHARS)
        self._lines = _Known(self._line, _MAX_LINES, _MAX_LINE_CHARS)
        tokens = [token.content for token in tokenizer.get_added_tokens_decoder().values()]
        added, normalizer = "".join(tokens), tokenizer.normalizer
        self._ignores_spaces = isinstance(tokenizer.pre_tokenizer, BertPreTokenizer) and "\n" not in added
        is_uncased = self._ignores_spaces and normalizer and normalizer.normalize_str("A") == "a"
        self._model = tokenizer.model if is_uncased and all("[" in token for token in tokens) else None
        self._signs = [sign for sign in ",.()-" if sign not in added]
        self.in_use = _works_word_by_word(tokenizer) and [self._by_word(_PROBE)] == self._whole([_PROBE])

    def ids(self, texts: list[str]) -> list[Ids]:
        return [np.frombuffer(ids, np.int32) for ids in self.packed(texts)]

    def packed(self, texts: list[str]) -> list[bytes]:
        """Each text's ids, as 32-bit integers."""
        return list(map(self._by_word, texts)) if self.in_use else self._whole(texts)

    def _whole(self, texts: list[str]) -> list[bytes]:
        encodings = self._tokenizer.encode_batch_fast(texts, add_special_tokens=False)
        return [array("i", encoding.ids).tobytes() for encoding in encodings]

    def _word(self, word: str) -> bytes:
        """A batch lets go of the interpreter's lock, which is worth it only for a long text."""
        if len(word) > _MAX_WORD_CHARS:
            return self._whole([word])[0]
        return array("i", self._tokenizer.encode(word, add_special_tokens=False).ids).tobytes()

    def _later_word(self, word: str) -> bytes:
        """An uncased BERT only lowers a plain word before its model sees it, which is faster done here."""
        if self._model is not None and word.isascii() and word.isalnum():
            return array("i", [token.id for token in self._model.tokenize(word.lower())]).tobytes()
        return self._word(f" {word}")

    def _by_word(self, text: str) -> bytes:
        if self._ignores_spaces:
            return b"".join(map(self._lines.__getitem__, text.split("\n")))
        first, *later = _BETWEEN_WORDS.split(text)
        return self._firsts[first] + b"".join(map(self._known.__getitem__, later))

    def _line(self, line: str) -> bytes:
        """BERT cuts at these signs anyway. With them attached, there are half as many words again."""
        for sign in self._signs:
            line = line.replace(sign, f" {sign} ")
        return b"".join(map(self._known.__getitem__, line.split(" ")))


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
