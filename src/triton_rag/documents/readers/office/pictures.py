"""The text in a large picture, such as a scan or a screenshot that was pasted in."""

from collections.abc import Iterator, Sequence

from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.readers.office.package import Package
from triton_rag.documents.tree import Node, verbatim

# On the page, in points. Logos and icons are smaller, and OCR takes seconds.
_LEAST_WIDTH, _LEAST_HEIGHT = 200, 70


def picture_text(
    package: Package, part: str, draft: DocumentDraft, size: Sequence[float] | None, cut: Sequence[float] = ()
) -> Iterator[Node]:
    is_small = size is not None and (size[0] < _LEAST_WIDTH or size[1] < _LEAST_HEIGHT)
    if is_small or not draft.settings.ocr or part not in package.parts:
        return
    if (key := (part, *cut)) not in package.picture_texts:
        from triton_rag.documents.readers.ocr import read_picture

        package.picture_texts[key] = read_picture(package.read(part), draft, cut)
    if text := package.picture_texts[key]:
        yield verbatim(text)
