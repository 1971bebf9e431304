"""Puts any model's scores on the reference model's scale, for which all thresholds and weights are set.

Both models score the same probes, which gives a few anchors on each scale. Straight lines join them.
"""

import hashlib
import json
import os
import sys
import tomllib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

_Embed = Callable[[Sequence[str]], NDArray[np.float32]]


@dataclass(frozen=True)
class Calibration:
    """A rising map, so it never reorders. With no anchors it changes nothing."""

    own: Sequence[float] = ()
    reference: Sequence[float] = ()

    def __call__(self, scores: ArrayLike) -> NDArray[np.float32]:
        raw = np.asarray(scores, np.float32)
        if not self.own:
            return raw
        slope = (self.reference[-1] - self.reference[0]) / (self.own[-1] - self.own[0])
        beyond = raw - raw.clip(self.own[0], self.own[-1])
        return (np.interp(raw, self.own, self.reference) + slope * beyond).astype(np.float32)


@cache
def probes() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("probes.toml").read_text("utf-8"))


def similarity_anchors(embed_queries: _Embed, embed_passages: _Embed) -> list[float]:
    """The mean similarity of unrelated texts, of an unrelated question's best passage, and of an answer."""
    passages, asked = passages_and_questions()
    vectors = embed_passages([*passages, *probes()["scraps"]])
    unrelated = embed_queries(probes()["unrelated"]) @ vectors.T
    answers = (embed_queries([text for text, _ in asked]) * vectors[[place for _, place in asked]]).sum(1)
    return [float(each.mean()) for each in (unrelated, unrelated.max(1), answers)]


def logit_anchors(score: Callable[[Sequence[tuple[str, str]]], NDArray[np.float32]]) -> list[float]:
    """The mean logit of the less relevant half of the pairs, and of the other half.

    More anchors would copy how the reference flattens its low scores, and so blunt a better model.
    """
    passages, asked = passages_and_questions()
    # `place ^ 1` is the other passage on the same subject.
    pairs = [(text, passages[each]) for text, place in asked for each in (place, place ^ 1)]
    pairs += [(unanswered, passage) for passage, *_, unanswered in _rows()]
    pairs += zip(probes()["unrelated"], passages, strict=False)
    return [float(part.mean()) for part in np.array_split(np.sort(score(pairs)), 2)]


def calibrate(
    role: str, model: str, folder: Path, measure: Callable[[], list[float]], prefixes: Sequence[str] = ()
) -> Calibration:
    """Measures a model's anchors once, and keeps them beside its export."""
    reference = probes()["reference"][role]
    if model == reference["model"] and not any(prefixes):
        return Calibration()
    key = hashlib.sha256(json.dumps([probes(), prefixes]).encode()).hexdigest()[:12]
    file = folder / f"anchors-{key}.json"
    try:
        own = json.loads(file.read_bytes())
    except (OSError, ValueError):
        own = measure()
        # With a read-only cache, each start measures them again.
        with suppress(OSError):
            (partial := file.with_suffix(f".{os.getpid()}")).write_text(json.dumps(own))
            partial.replace(file)
    if not (np.diff(own) > 0).all():
        print(
            f"{model} cannot tell English answers from unrelated text, so its scores are not calibrated; "
            "check the thresholds in [context] with `triton-rag eval`",
            file=sys.stderr,
        )
        return Calibration()
    return Calibration(own, reference["anchors"])


def passages_and_questions() -> tuple[list[str], list[tuple[str, int]]]:
    """Each question comes with the place of the passage that answers it."""
    rows = _rows()
    return [row[0] for row in rows], [(text, place) for place, row in enumerate(rows) for text in row[1:3]]


def _rows() -> list[list[str]]:
    return [row for subject in probes()["subjects"] for row in subject["passages"]]
