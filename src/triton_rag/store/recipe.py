"""The settings that a build recorded: what it read, and how it tuned the vector index."""

from typing import Literal

import msgspec

Kind = Literal["flat", "hnsw", "ivf"]


class Tuning(msgspec.Struct, frozen=True):
    kind: Kind
    # IVF's nprobe, or HNSW's efSearch.
    effort: int = 0
    # recall@10 against exact search.
    recall: float = 1.0


class BuildInputs(msgspec.Struct, frozen=True, omit_defaults=True):
    """The inputs, besides the documents themselves, that decide what a release holds."""

    # URLs. A path is a file URI, since those can hold names in any encoding.
    sources: tuple[str, ...]
    # A fingerprint of the readers' version, the document settings and the tokenizer.
    reading: str
    kind: Kind
    min_recall: float
    exclude: tuple[str, ...] = ()
    # The names of the document settings that differed from their defaults.
    customised: tuple[str, ...] = ()
