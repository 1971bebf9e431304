"""Measures how many PDF pages one core reads in a second of CPU time.

    python benchmarks/pdf_reading.py FILE_OR_FOLDER...

pdfplumber and pypdf are timed beside our reader if they are installed.
"""

import argparse
import importlib.util
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import pypdfium2 as pdfium

from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.formats import read_blocks
from triton_rag.documents.model import UnreadableFile
from triton_rag.documents.writing import write
from triton_rag.settings.documents import DocumentSettings

TARGET_PAGES_A_SECOND = 20


def read_with_ours(file: Path) -> None:
    draft = DocumentDraft(file.name, DocumentSettings(ocr=False))
    write(draft, read_blocks(file.read_bytes(), draft)).finish()


def read_with_pdfplumber(file: Path) -> None:
    import pdfplumber

    with pdfplumber.open(file) as document:
        for page in document.pages:
            page.extract_words()
            page.find_tables()
            page.close()


def read_with_pypdf(file: Path) -> None:
    import pypdf

    for page in pypdf.PdfReader(file).pages:
        page.extract_text()


def cpu_seconds(read: Callable[[Path], None], file: Path) -> float:
    start = time.process_time()
    read(file)
    return time.process_time() - start


def text_pdfs(paths: list[Path]) -> dict[Path, int]:
    """The page count of each file that has text and no password."""
    pages = {}
    for file in (
        file for path in paths for file in (sorted(path.rglob("*.pdf")) if path.is_dir() else [path])
    ):
        try:
            read_with_ours(file)
        except UnreadableFile as error:
            print(f"left out {file.name}: {error}")
        else:
            pages[file] = len(pdfium.PdfDocument(file))
    return pages


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("paths", type=Path, nargs="+")
    pages = text_pdfs(parser.parse_args().paths)
    print(f"{len(pages)} files, {sum(pages.values())} pages; target {TARGET_PAGES_A_SECOND} pages/s")
    readers = {"triton_rag": read_with_ours, "pdfplumber": read_with_pdfplumber, "pypdf": read_with_pypdf}
    for name, read in readers.items():
        if not importlib.util.find_spec(name):
            continue
        read(min(pages, key=pages.__getitem__))  # Pays for the imports.
        seconds = {file: cpu_seconds(read, file) for file in pages}
        rates = {file.name: pages[file] / seconds[file] for file in pages}
        slowest = min(rates, key=rates.__getitem__)
        print(
            f"{name}: {sum(pages.values()) / sum(seconds.values()):.1f} pages/s in all, median file "
            f"{statistics.median(rates.values()):.1f}, slowest {rates[slowest]:.1f} ({slowest}), "
            f"{sum(rate < TARGET_PAGES_A_SECOND for rate in rates.values())} files under the target"
        )


if __name__ == "__main__":
    main()
