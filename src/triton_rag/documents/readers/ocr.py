"""Reads the text in a picture with RapidOCR, whose wheel holds its models."""

import io
import logging
import signal
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from triton_rag.documents.draft import DocumentDraft
from triton_rag.machine import usable_cores
from triton_rag.models.onnx_session import open_session
from triton_rag.settings.documents import DocumentSettings

MAX_SIDE = 2000
UNCLEAR = "too unclear, or in a script that OCR does not know"
_SURE = 0.8
# Several files are read at once.
_MAX_THREADS = 4
_log = logging.getLogger(__name__)
_failed_gpus: set[int] = set()


class Phrase(NamedTuple):
    """Words side by side. Distances are in dots, along and across the picture's lines of text."""

    text: str
    left: float
    right: float
    middle: float
    height: float


class Reading(NamedTuple):
    phrases: list[Phrase]
    # False if much of what looks like text could not be read.
    is_whole: bool = True


def read_picture(data: bytes, draft: DocumentDraft, cut: Sequence[float] = ()) -> str:
    """The lines of a picture file. Nothing if it is no picture of text, or OCR is off.

    `cut` is the share that is cropped off on the left, top, right and bottom.
    """
    if not draft.settings.ocr:
        return ""
    try:
        picture: Image.Image = Image.open(io.BytesIO(data))
        if any(cut):
            (left, top, right, bottom), (width, height) = cut, picture.size
            picture = picture.crop((left * width, top * height, (1 - right) * width, (1 - bottom) * height))
        picture = ImageOps.exif_transpose(picture)
        picture.thumbnail((MAX_SIDE, MAX_SIDE))
        dots = np.asarray(
            Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA")).convert(
                "L"
            )
        )
    except (OSError, ValueError, Image.DecompressionBombError):
        return ""
    reading = recognize(dots, draft.settings) if looks_like_print(dots) else Reading([])
    if not reading.is_whole:
        draft.warn(f"a picture's text is {UNCLEAR}")
    text, above = "", None
    for phrase in reading.phrases:
        text += (
            " | " if above and abs(phrase.middle - above.middle) < phrase.height / 2 else "\n"
        ) + phrase.text
        above = phrase
    return text.strip()


def looks_like_print(dots: NDArray[np.uint8], *, is_page: bool = False) -> bool:
    """Whether a grey picture has rows of many sharp strokes on a plain ground, as no photograph has."""
    strokes = (np.abs(dots[::2, 2:].astype(np.int16) - dots[::2, :-2]) > 60).sum(axis=1)
    shades = np.convolve(np.bincount(dots[::4, ::4].ravel(), minlength=256), np.ones(48))
    # In a chart, most rows have only the edges of bars or lines.
    least = 3 if is_page else max(3, (strokes > 0).sum() / 5)
    return bool((strokes > 40).sum() > least and shades.max() > 0.6 * dots[::4, ::4].size)


def recognize(dots: NDArray[np.uint8], settings: DocumentSettings) -> Reading:
    """The phrases from top to bottom, even if the picture is tilted, on its side or upside down."""
    best = found = _run(dots, settings)
    on_its_side = sum(len(text) * np.sign(_width(box) - _height(box)) for box, text, _ in found) < 0
    for turns in (1, 3) if on_its_side else (0, 2):
        found = _run(np.rot90(dots, turns).copy(), settings) if turns else found
        best = found if turns == 1 or _sure_letters(found) > _sure_letters(best) else best
        if is_whole := _sure_letters(best) >= 0.7 * sum(len(text) for _, text, _ in best):
            break
    # With little that is sure, the rest are look-alikes of another script's letters.
    sure = [(box, text) for box, text, score in best if score >= (0.6 if is_whole else 0.95)]
    slopes = [(box[1, 1] - box[0, 1]) / _width(box) for box, _ in sure if _width(box) > 6 * _height(box)]
    slope = float(np.median(slopes or [0]))
    phrases = []
    for box, text in sure:
        x, y = box.mean(axis=0).tolist()
        along, half = x + slope * y, _width(box) / 2
        phrases.append(Phrase(text.strip(), along - half, along + half, y - slope * x, _height(box)))
    return Reading(_in_reading_order(phrases), is_whole)


_Found = list[tuple[NDArray[np.float32], str, float]]


def _width(box: NDArray[np.float32]) -> float:
    return float(np.hypot(*(box[1] - box[0])))


def _height(box: NDArray[np.float32]) -> float:
    return float(np.hypot(*(box[3] - box[0])))


def _sure_letters(found: _Found) -> int:
    return sum(len(text) for _, text, score in found if score >= _SURE)


def _in_reading_order(phrases: list[Phrase]) -> list[Phrase]:
    """Row by row, but one column of prose after the other."""
    rows: list[list[Phrase]] = []
    for phrase in sorted(phrases, key=lambda phrase: phrase.middle):
        if not rows or phrase.middle - rows[-1][0].middle > 0.5 * min(phrase.height, rows[-1][0].height):
            rows.append([])
        rows[-1].append(phrase)
    prose = [row for row in rows if len(row) == 2 and all(len(phrase.text) > 30 for phrase in row)]
    gutter = np.median([max(a.left, b.left) - a.height / 2 for a, b in prose]) if len(prose) > 3 else np.inf
    ordered: list[Phrase] = []
    beside: list[Phrase] = []
    for row in rows:
        row.sort(key=lambda phrase: phrase.left)
        if len(row) > 2 or any(phrase.left < gutter < phrase.right for phrase in row):
            ordered, beside = ordered + beside + row, []
        else:
            ordered += [phrase for phrase in row if phrase.left < gutter]
            beside += [phrase for phrase in row if phrase.left >= gutter]
    return ordered + beside


def _run(dots: NDArray[np.uint8], settings: DocumentSettings) -> _Found:
    gpu = next((gpu for gpu in settings.gpus if gpu not in _failed_gpus and _claim(gpu)), None)
    with _own_time_limit(settings.parse_seconds):
        try:
            result = _engine(gpu)(dots)
        except Exception as error:
            if gpu is None:
                raise
            # A running LLM may have left no memory.
            _log.warning("OCR cannot use GPU %d, and goes on without it: %s", gpu, str(error).strip()[-300:])
            _failed_gpus.add(gpu)
            _engine.cache_clear()
            return _run(dots, settings)
    return (
        list(zip(result.boxes, result.txts, result.scores, strict=True))
        if getattr(result, "txts", None)
        else []
    )


@cache
def _claim(gpu: int) -> socket.socket | None:
    """Gives a card to one process, until it ends. A session in every worker would crowd out the server."""
    holder = socket.socket(socket.AF_UNIX)
    try:
        holder.bind(f"\0triton-rag-ocr-{gpu}")
    except OSError:
        holder.close()
        return None
    return holder


@contextmanager
def _own_time_limit(seconds: float) -> Iterator[None]:
    """Stops the parsing process's clock for the file, so that a long scan does not run out of time."""
    left, _ = signal.getitimer(signal.ITIMER_REAL)
    signal.setitimer(signal.ITIMER_REAL, left and seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, left)


@cache
def _engine(gpu: int | None) -> Any:
    import rapidocr
    from omegaconf import OmegaConf

    # Its classifier of upside-down lines also turns good ones over.
    params = {"Global.log_level": "critical", "Global.use_cls": False, "Global.text_score": 0}
    engine: Any = rapidocr.RapidOCR(
        params=params | {"Global.max_side_len": MAX_SIDE, "Det.limit_side_len": 320}
    )
    # Our own sessions share the cores and report a GPU that does not work. Given those, it downloads nothing.
    engine.cfg = OmegaConf.create(OmegaConf.to_container(engine.cfg), flags={"allow_objects": True})
    for step in ("Det", "Rec"):
        [graph] = (Path(rapidocr.__file__).parent / "models").glob(f"*_{step.lower()}_*.onnx")
        engine.cfg[step].session = open_session(graph, gpu, min(_MAX_THREADS, usable_cores()))
    return engine
