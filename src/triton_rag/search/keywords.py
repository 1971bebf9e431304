"""BM25 over a release's passages, by tantivy."""

import errno
import json
import math
import os
import secrets
import tempfile
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from contextlib import closing
from functools import cache, lru_cache
from itertools import accumulate, filterfalse
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tantivy
from numpy.typing import NDArray
from tantivy import Filter, Occur, Query

from triton_rag.errors import RagError
from triton_rag.search.terms import ANALYZER, SPELLINGS
from triton_rag.store.tables import Store
from triton_rag.text.paths import path_words
from triton_rag.text.words import words
from triton_rag.types import Hit, searchable_text

KEYWORDS_FOLDER = "keywords"

# Rows are also indexed in blocks, so that a filter on a whole folder needs few terms.
_BLOCK_ROWS = 256
# One term in a filter costs about as much as fetching this many hits.
_SIEVED_HITS_A_TERM = 8
# A key has this many bits for the row, and random ones above them.
_ROW_BITS = 28
# Links are made for each write that a server takes up. Here that is quick, and works on a full disk too.
_IN_MEMORY = "/dev/shm"
_META_FILE = "meta.json"
_LEAST_QUERY_TERMS, _MAX_QUERY_TERMS = 8, 256
# A score is a 32-bit float.
_BITS_IN_A_SCORE = 24
# Fetching more hits than this takes longer than reading one passage of each document.
_MAX_FETCHED = 300_000
_WRITER_BYTES = 64_000_000

_WORDS = tantivy.Tokenizer.regex(r"[\p{L}\p{N}\p{M}]+")
_is_in_words = lru_cache(1 << 15)(tantivy.TextAnalyzerBuilder(_WORDS).build().analyze)
_ASCII_BLANKED = bytes(code if code > 127 or _is_in_words(chr(code)) else ord(" ") for code in range(256))

# Rare in documents, so BM25 would take them for the point of a question.
_QUESTION_WORDS = ["what", "which", "when", "where", "why", "how", "do", "does", "did"]


class KeywordPart(NamedTuple):
    """One segment's keyword index."""

    folder: Path
    first_key: int
    rows: int


def new_first_key() -> int:
    return secrets.randbits(62 - _ROW_BITS) << _ROW_BITS


def write_keyword_index(folder: Path, texts: Iterable[str], first_key: int | None = None) -> KeywordPart:
    """Indexes the texts under consecutive keys, in bounded memory."""
    first_key = new_first_key() if first_key is None else first_key
    folder.mkdir(parents=True, exist_ok=True)
    try:
        index = tantivy.Index(_schema(ANALYZER), str(folder), reuse=False)
        index.register_tokenizer(ANALYZER, _analyzer(tantivy.Tokenizer.whitespace()))
        writer = index.writer(_WRITER_BYTES, num_threads=1)
        rows = 0
        for text in texts:
            document = tantivy.Document()
            document.add_text("text", _spaced(SPELLINGS[ANALYZER](text)))
            document.add_integer("row", first_key + rows)
            document.add_integer("block", (first_key + rows) // _BLOCK_ROWS)
            writer.add_document(document)
            rows += 1
        writer.commit()
        writer.wait_merging_threads()
    except ValueError as error:
        # Tantivy reports a failure of the disk as a ValueError.
        raise OSError(errno.EIO, "cannot write the keyword index; the disk may be full", str(error)) from None
    for lock in folder.glob(".tantivy-*.lock"):
        lock.unlink()
    return KeywordPart(folder, first_key, rows)


def write_keyword_part(built: Path, first_key: int, start: int, stop: int) -> Path:
    """The texts have the path's words too. The vectors do not, so that a file that moves keeps them."""
    with closing(Store(built)) as store:
        rows = store.stream(
            "SELECT id, title, heading, text FROM passages CROSS JOIN documents ON number = document "
            "WHERE row >= ? AND row < ? ORDER BY row",
            [start, stop],
        )
        texts = (f"{path_words(doc_id)}\n{searchable_text(*rest)}" for doc_id, *rest in rows)
        return write_keyword_index(built / KEYWORDS_FOLDER / str(start), texts, first_key + start).folder


def join_keyword_indexes(folder: Path, parts: Sequence[Path]) -> None:
    """Moves parts whose keys follow each other into one index."""
    metas = [json.loads((part / _META_FILE).read_bytes()) for part in parts]
    for part in parts:
        for file in list(part.iterdir()):
            file.replace(folder / file.name)
        part.rmdir()
    _write_meta(folder, metas)


class KeywordIndex:
    """Searches several parts as one index, so that BM25's statistics span them. Their rows follow each other.

    It maps its files, so it keeps working after their folders are deleted.
    """

    def __init__(self, parts: Sequence[KeywordPart]) -> None:
        self._parts = parts
        self._starts = np.cumsum([0, *(part.rows for part in parts)])
        # Tantivy creates a lock file wherever it opens an index, and a segment must stay untouched.
        with tempfile.TemporaryDirectory(
            prefix="triton-rag-keywords-", dir=_IN_MEMORY, ignore_cleanup_errors=True
        ) as scratch:
            (links := Path(scratch, "links")).mkdir()
            try:
                metas = [json.loads((part.folder / _META_FILE).read_bytes()) for part in parts]
                self._spellings = [SPELLINGS[name] for name in dict.fromkeys(map(_analyzer_name, metas))]
                index = _joined(links, parts, metas) if parts else tantivy.Index(_schema(ANALYZER))
            except (FileNotFoundError, ValueError, LookupError) as error:
                raise RagError(f"cannot open the keyword index ({error}); index again") from None
            index.config_reader("manual")
            self._schema, self._searcher = index.schema, index.searcher()
            # The watcher of tantivy's first reader may still be about to make that lock file.
            links.rename(f"{links}-done")
        # For each of tantivy's own segments, what turns its keys into rows.
        shifts = [start - part.first_key for start, part in zip(self._starts, parts, strict=False)]
        self._shifts = np.repeat(np.array(shifts, np.int64), [len(meta["segments"]) for meta in metas])
        self._analyzer = _analyzer(_WORDS)

    def search(
        self, text: str, k: int, allowed: NDArray[np.bool_] | None = None, max_matches: int | None = None
    ) -> list[Hit]:
        """Returns the best `k` allowed rows that share a term with `text`, best first.

        The time grows with the rows that each term matches. `max_matches` limits their sum, by leaving out
        the commonest terms.
        """
        return self._search(self._any_term(text, max_matches), k, allowed)

    def search_similar(self, word: str, edits: int, k: int, allowed: NDArray[np.bool_] | None) -> list[Hit]:
        """Returns allowed rows with a term within this many edits of the word's, or one that starts it."""
        terms = self.terms(word)[:1]
        near = [Query.fuzzy_term_query(self._schema, "text", term, edits) for term in terms]
        # A slip in the ending keeps the stemmer from removing it.
        starts = [term[:length] for term in terms for length in range(max(4, len(term) - 4), len(term))]
        stems = [Query.term_query(self._schema, "text", start, "freq") for start in starts]
        return self._search(
            _any_of([*near, *(Query.const_score_query(stem, 1) for stem in stems)]), k, allowed
        )

    def terms(self, text: str) -> list[str]:
        found = (term for spell_out in self._spellings for term in self._analyzer.analyze(spell_out(text)))
        return list(dict.fromkeys(found))

    def terms_held(self, rows: Sequence[int], terms: Sequence[str]) -> list[list[str]]:
        """Returns those of the terms that each row holds. The index tells this faster than the text would."""
        parts = np.searchsorted(self._starts, rows, "right") - 1
        keys = [
            int(row - self._starts[n]) + self._parts[n].first_key for row, n in zip(rows, parts, strict=True)
        ]
        # For so few rows, a term set takes longer to build than the whole search.
        only = Query.const_score_query(
            _any_of([Query.term_query(self._schema, "row", key, "basic") for key in keys]), 0.0
        )
        held: dict[int, list[str]] = {row: [] for row in rows}
        for start in range(0, len(terms), _BITS_IN_A_SCORE):
            # Each term scores one bit of its own.
            bits = {1 << n: term for n, term in enumerate(terms[start : start + _BITS_IN_A_SCORE])}
            optional = [
                (
                    Occur.Should,
                    Query.const_score_query(Query.term_query(self._schema, "text", term, "basic"), bit),
                )
                for bit, term in bits.items()
            ]
            for row, score in self._best(
                Query.boolean_query([(Occur.Must, only), *optional]), len(keys)
            ).tolist():
                held[row] += [term for bit, term in bits.items() if int(score) & bit]
        return [held[row] for row in rows]

    def may_start(self, phrases: Sequence[str], allowed: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Narrows the rows to those that hold a phrase's terms, alone or with the next row."""

        @cache
        def holding(term: str, count: int) -> NDArray[np.bool_]:
            held = np.zeros(len(allowed) + 1, np.bool_)
            held[self._best(Query.term_query(self._schema, "text", term, "basic"), count)["row"]] = True
            return held

        found = np.zeros_like(allowed)
        for parts in map(words, phrases):
            # The index spells the C of C++ in another way, and keeps a Greek word's last letter as it is.
            sure = (word for word in parts if (len(word) > 1 or not word.isascii()) and "σ" not in word)
            terms, rows = self._analyzer.analyze(" ".join(sure)), allowed
            for count, term in sorted((self._searcher.doc_freq("text", term), term) for term in terms):
                if count <= min(_MAX_FETCHED, 8 * int(np.count_nonzero(rows))):
                    held = holding(term, count)
                    rows = rows & (held[:-1] | held[1:] if len(parts) > 1 else held[:-1])
            found |= rows
        return found

    def _search(self, query: Query, k: int, allowed: NDArray[np.bool_] | None) -> list[Hit]:
        if allowed is None:
            return _hits(self._best(query, k))
        if not (count := int(np.count_nonzero(allowed))):
            return []
        # Search wide and sieve, if that is cheaper than handing the filter to tantivy and finds enough.
        blocks, rows = self._blocks_and_rows(allowed)
        if (width := 2 * k * len(allowed) // count) <= _SIEVED_HITS_A_TERM * (len(blocks) + len(rows)):
            found = self._best(query, width)
            if len(kept := found[allowed[found["row"]]]) >= k or len(found) < width:
                return _hits(kept[:k])
        members = [
            Query.term_set_query(self._schema, "block", blocks.tolist()),
            Query.term_set_query(self._schema, "row", rows.tolist()),
        ]
        only = Query.const_score_query(_any_of(members), 0.0)
        found = self._best(Query.boolean_query([(Occur.Must, query), (Occur.Must, only)]), k)
        # Keys are random, so permissions do not rest on two parts never sharing one.
        return _hits(found[allowed[found["row"]]])

    def _blocks_and_rows(self, allowed: NDArray[np.bool_]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Returns the keys of the blocks that are allowed whole, and of the allowed rows outside them."""
        blocks, rows = [], []
        for part, mask in zip(self._parts, np.split(allowed, self._starts[1:-1]), strict=True):
            table = np.pad(mask, (0, -len(mask) % _BLOCK_ROWS)).reshape(-1, _BLOCK_ROWS)
            whole = table.all(axis=1)
            table[whole] = False
            blocks.append(np.flatnonzero(whole) + part.first_key // _BLOCK_ROWS)
            rows.append(np.flatnonzero(table) + part.first_key)
        return np.concatenate(blocks), np.concatenate(rows)

    def _any_term(self, text: str, max_matches: int | None) -> Query:
        terms, limit = self.terms(text), max_matches or math.inf
        if len(terms) > _MAX_QUERY_TERMS or len(terms) * self._searcher.num_docs > limit:
            counts = {term: self._searcher.doc_freq("text", term) for term in terms}
            rarest = sorted(filter(counts.get, terms), key=counts.__getitem__)[:_MAX_QUERY_TERMS]
            within = bisect_right(list(accumulate(map(counts.__getitem__, rarest))), limit)
            terms = rarest[: max(within, _LEAST_QUERY_TERMS)]
        return _any_of([Query.term_query(self._schema, "text", term, "freq") for term in terms])

    def _best(self, query: Query, k: int) -> NDArray[np.void]:
        limit = min(k, self._searcher.num_docs)
        found = self._searcher.search(query, limit, count=False).hits if limit else []
        best = np.empty(len(found), [("row", np.int64), ("score", np.float32)])
        best["row"] = self._searcher.fast_field_values("row", [address for _, address in found])
        best["row"] += self._shifts[[address.segment_ord for _, address in found]]
        best["score"] = [score for score, _ in found]
        return best


def _hits(found: NDArray[np.void]) -> list[Hit]:
    return [Hit(row, score) for row, score in found.tolist()]


def _joined(links: Path, parts: Sequence[KeywordPart], metas: list[dict[str, Any]]) -> tantivy.Index:
    """Opens one index over links to the files of all parts."""
    for part in parts:
        for file in os.scandir(part.folder.absolute()):
            if not file.name.endswith(".json"):
                os.symlink(file.path, f"{links}/{file.name}")  # noqa: PTH211 (a Path for each is slow)
    _write_meta(links, metas)
    return tantivy.Index.open(str(links))


def _write_meta(folder: Path, metas: list[dict[str, Any]]) -> None:
    segments = [segment for meta in metas for segment in meta["segments"]]
    (folder / _META_FILE).write_text(json.dumps(metas[0] | {"segments": segments}))


def _any_of(queries: list[Query]) -> Query:
    return Query.boolean_query([(Occur.Should, query) for query in queries])


def _analyzer_name(meta: dict[str, Any]) -> str:
    """The analyzer's name is kept in the schema, and serves as the version of the terms."""
    return meta["schema"][0]["options"]["indexing"]["tokenizer"]


def _schema(analyzer: str) -> tantivy.Schema:
    builder = tantivy.SchemaBuilder()
    builder.add_text_field("text", tokenizer_name=analyzer, index_option="freq")
    builder.add_integer_field("row", indexed=True, fast=True)
    builder.add_integer_field("block", indexed=True)
    return builder.build()


def _spaced(text: str) -> str:
    """Blanks all but the words, which is faster than having `_WORDS` find them."""
    text = text.encode().translate(_ASCII_BLANKED).decode()
    for sign in () if text.isascii() else filterfalse(_is_in_words, set(text)):
        text = text.replace(sign, " ")
    return text


def _analyzer(tokenizer: tantivy.Tokenizer) -> tantivy.TextAnalyzer:
    builder = tantivy.TextAnalyzerBuilder(tokenizer)
    for step in (
        Filter.remove_long(130),
        Filter.lowercase(),
        Filter.stopword("english"),
        Filter.custom_stopword(_QUESTION_WORDS),
        Filter.ascii_fold(),
        Filter.stemmer("english"),
    ):
        builder = builder.filter(step)
    return builder.build()
