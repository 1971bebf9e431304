"""The text in a large picture, such as a scan or a screenshot that was pasted in."""

import io
from collections.abc import Iterator, Sequence

from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.readers.office.package import Package
from triton_rag.documents.tree import Node, verbatim

# On the page, in points. Logos and icons are smaller, and OCR takes seconds.
_LEAST_WIDTH, _LEAST_HEIGHT = 200, 70


def picture_text(
    package: Package, part: str, draft: DocumentDraft, size: Sequence[float] | None, cut: Sequence[float] = ()
) -> Iterator[Node]:
    """`cut` is the share that is cropped off on the left, top, right and bottom."""
    is_small = size is not None and (size[0] < _LEAST_WIDTH or size[1] < _LEAST_HEIGHT)
    if is_small or not draft.settings.ocr or part not in package.parts:
        return
    if (key := (part, *cut)) not in package.picture_texts:
        from triton_rag.documents.readers.ocr import read_picture

        data = package.read(part)
        package.picture_texts[key] = read_picture(_cropped(data, cut) if any(cut) else data, draft)
    if text := package.picture_texts[key]:
        yield verbatim(text)


def _cropped(data: bytes, cut: Sequence[float]) -> bytes:
    from PIL import Image

    left, top, right, bottom = (max(0, share) for share in cut)
    try:
        picture = Image.open(io.BytesIO(data))
        width, height = picture.size
        shown = picture.crop((left * width, top * height, (1 - right) * width, (1 - bottom) * height))
        shown.convert("RGBA").save(stream := io.BytesIO(), "PNG", compress_level=1)
    except (OSError, ValueError, Image.DecompressionBombError):
        return b""
    return stream.getvalue()
