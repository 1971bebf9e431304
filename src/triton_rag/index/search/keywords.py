"""BM25 over a release's passages, by tantivy."""

import json
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import tantivy
from numpy.typing import NDArray
from tantivy import Filter, Occur, Query

from triton_rag.errors import RagError
from triton_rag.index.search.terms import ANALYZER, SPELLINGS
from triton_rag.types import Hit

# Rows are also indexed in blocks, so that a filter on a whole folder needs few terms.
_BLOCK_ROWS = 256
# One term in a filter costs about as much as fetching this many hits.
_SIEVED_HITS_A_TERM = 8
_MAX_QUERY_TERMS = 256
_WRITER_BYTES = 64_000_000

# Rare in documents, so BM25 would take them for the point of a question.
_QUESTION_WORDS = ["what", "which", "when", "where", "why", "how", "do", "does", "did"]


def write_keyword_index(folder: Path, texts: Iterable[str]) -> None:
    """Indexes the texts as rows 0, 1, 2…, in bounded memory."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        index = tantivy.Index(_schema(ANALYZER), str(folder), reuse=False)
        index.register_tokenizer(ANALYZER, _analyzer())
        writer = index.writer(_WRITER_BYTES, num_threads=1)
        for row, text in enumerate(texts):
            document = tantivy.Document()
            document.add_text("text", SPELLINGS[ANALYZER](text))
            document.add_integer("row", row)
            document.add_integer("block", row // _BLOCK_ROWS)
            writer.add_document(document)
        writer.commit()
        writer.wait_merging_threads()
    except ValueError as error:
        raise RagError(f"cannot write the keyword index in {folder}: {error}") from error
    for lock in folder.glob(".tantivy-*.lock"):
        lock.unlink()


class KeywordIndex:
    """An open keyword index. It maps its files, so it keeps working after its folder is deleted."""

    def __init__(self, folder: Path) -> None:
        # Tantivy creates a lock file wherever it opens an index, and a release must stay untouched.
        with tempfile.TemporaryDirectory(
            prefix="triton-rag-keywords-", ignore_cleanup_errors=True
        ) as scratch:
            Path(links := f"{scratch}/links").mkdir()
            for file in folder.absolute().iterdir():
                Path(links, file.name).symlink_to(file)
            try:
                analyzer = _stored_analyzer(folder)
                self._spell_out = SPELLINGS[analyzer]
                index = tantivy.Index(_schema(analyzer), links, reuse=True)
            except FileNotFoundError:
                raise RagError(f"{folder} holds no keyword index; index again") from None
            except (ValueError, LookupError) as error:
                raise RagError(f"cannot open the keyword index in {folder} ({error}); index again") from None
            index.config_reader("manual")
            self._schema, self._searcher = index.schema, index.searcher()
            # The watcher of tantivy's first reader may still be about to make that lock file.
            Path(links).rename(f"{links}-done")
        self._analyzer = _analyzer()

    def search(self, text: str, k: int, allowed: NDArray[np.bool_] | None = None) -> list[Hit]:
        """The best `k` allowed rows that share a term with `text`, best first."""
        return self._search(self._any_term(text), k, allowed)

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
        return list(dict.fromkeys(self._analyzer.analyze(self._spell_out(text))))

    def _search(self, query: Query, k: int, allowed: NDArray[np.bool_] | None) -> list[Hit]:
        if allowed is None:
            return _hits(self._best(query, k))
        if not (count := int(np.count_nonzero(allowed))):
            return []
        # Search wide and sieve, if that is cheaper than handing the filter to tantivy and finds enough.
        blocks, rows = _blocks_and_rows(allowed)
        width = 2 * k * len(allowed) // count
        if width <= _SIEVED_HITS_A_TERM * (len(blocks) + len(rows)):
            found = self._best(query, width)
            kept = found[allowed[found["row"]]]
            if len(kept) >= k or len(found) < width:
                return _hits(kept[:k])
        members = [
            Query.term_set_query(self._schema, "block", blocks.tolist()),
            Query.term_set_query(self._schema, "row", rows.tolist()),
        ]
        only = Query.const_score_query(_any_of(members), 0.0)
        return _hits(self._best(Query.boolean_query([(Occur.Must, query), (Occur.Must, only)]), k))

    def _any_term(self, text: str) -> Query:
        terms = self.terms(text)
        if len(terms) > _MAX_QUERY_TERMS:
            counts = {term: self._searcher.doc_freq("text", term) for term in terms}
            terms = sorted(filter(counts.get, terms), key=counts.__getitem__)[:_MAX_QUERY_TERMS]
        return _any_of([Query.term_query(self._schema, "text", term, "freq") for term in terms])

    def _best(self, query: Query, k: int) -> NDArray[np.void]:
        limit = min(k, self._searcher.num_docs)
        found = self._searcher.search(query, limit, count=False).hits if limit else []
        best = np.empty(len(found), [("row", np.int64), ("score", np.float32)])
        best["row"] = self._searcher.fast_field_values("row", [address for _, address in found])
        best["score"] = [score for score, _ in found]
        return best


def _hits(found: NDArray[np.void]) -> list[Hit]:
    return [Hit(row, score) for row, score in found.tolist()]


def _blocks_and_rows(allowed: NDArray[np.bool_]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The blocks that are allowed whole, and the allowed rows outside them."""
    table = np.pad(allowed, (0, -len(allowed) % _BLOCK_ROWS)).reshape(-1, _BLOCK_ROWS)
    whole = table.all(axis=1)
    table[whole] = False
    return np.flatnonzero(whole), np.flatnonzero(table)


def _any_of(queries: list[Query]) -> Query:
    return Query.boolean_query([(Occur.Should, query) for query in queries])


def _stored_analyzer(folder: Path) -> str:
    """The analyzer's name is kept in the schema, and serves as the version of the terms."""
    text_field = json.loads((folder / "meta.json").read_bytes())["schema"][0]
    return text_field["options"]["indexing"]["tokenizer"]


def _schema(analyzer: str) -> tantivy.Schema:
    builder = tantivy.SchemaBuilder()
    builder.add_text_field("text", tokenizer_name=analyzer, index_option="freq")
    builder.add_integer_field("row", indexed=True, fast=True)
    builder.add_integer_field("block", indexed=True)
    return builder.build()


def _analyzer() -> tantivy.TextAnalyzer:
    builder = tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.regex(r"[\p{L}\p{N}\p{M}]+"))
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
