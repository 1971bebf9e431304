"""Generates a folder of short documents in mixed formats, for the indexing benchmarks."""

import io
import json
import random
import zipfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

import docx
import pptx
import xlsxwriter

TEAMS = 20
# In percent.
MIX = {
    "txt": 20,
    "md": 20,
    "html": 15,
    "pdf": 10,
    "docx": 10,
    "eml": 10,
    "csv": 5,
    "jsonl": 4,
    "xlsx": 3,
    "pptx": 3,
}

_WORDS = """
account agenda approval audit backup budget building claim contract customer deadline delivery device
discount engineer estimate expense factory forecast holiday incident invoice laptop lease manager meeting
network office order payment payroll policy printer project quarter refund release report request review
safety salary schedule server shipment supplier survey ticket training travel upgrade vendor visitor
warehouse
""".split()  # noqa: SIM905
_PLACEHOLDER = b"PLACEHOLDER"


def sentences(chance: random.Random, words: int) -> str:
    return " ".join(" ".join(chance.choices(_WORDS, k=10)).capitalize() + "." for _ in range(words // 10))


def write_mixed_files(folder: Path, count: int, words: int) -> None:
    chance = random.Random(0)
    for team in range(TEAMS):
        (folder / f"team{team}").mkdir(parents=True)
        (folder / f"team{team}" / ".meta.json").write_text(json.dumps({"team": team}))
    for number, kind in enumerate(chance.choices(list(MIX), list(MIX.values()), k=count)):
        content = _WRITERS[kind](number, sentences(chance, words))
        (folder / f"team{number % TEAMS}" / f"{number}.{kind}").write_bytes(content)


def write_records(folder: Path, count: int, words: int) -> None:
    chance = random.Random(0)
    folder.mkdir()
    with (folder / "records.jsonl").open("wb") as stream:
        stream.writelines(_record(number, sentences(chance, words)) for number in range(count))


def _record(number: int, text: str) -> bytes:
    return json.dumps({"_id": str(number), "text": text}).encode() + b"\n"


def one_page_pdf(_: int, text: str) -> bytes:
    lines = " ".join(f"({sentence}.) Tj T*" for sentence in text.removesuffix(".").split(". "))
    content = f"BT /F1 10 Tf 12 TL 50 750 Td {lines} ET"
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents 4 0 R/Resources<</Font<</F1 5 0 R>>>>>>",
        f"<</Length {len(content)}>>\nstream\n{content}\nendstream",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    body, table = "%PDF-1.4\n", "xref\n0 6\n0000000000 65535 f \n"
    for number, item in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{item}\nendobj\n"
    return f"{body}{table}trailer\n<</Size 6/Root 1 0 R>>\nstartxref\n{len(body)}\n%%EOF\n".encode()


@cache
def _office_template(kind: str) -> tuple[bytes, str, bytes]:
    """An archive of the parts that never change, and the name and content of the one with the text."""
    whole, fixed, text = io.BytesIO(), io.BytesIO(), _PLACEHOLDER.decode()
    if kind == "docx":
        document = docx.Document()
        document.add_paragraph(text)
        document.save(whole)
    elif kind == "pptx":
        slides = pptx.Presentation()
        slides.slides.add_slide(slides.slide_layouts[1]).placeholders[1].text = text
        slides.save(whole)
    else:
        with xlsxwriter.Workbook(whole) as book:
            book.add_worksheet().write_column(0, 0, ["note", text])
    with zipfile.ZipFile(whole) as source, zipfile.ZipFile(fixed, "w", zipfile.ZIP_DEFLATED) as target:
        parts = {name: source.read(name) for name in source.namelist()}
        [varying] = [name for name, content in parts.items() if _PLACEHOLDER in content]
        for name in (name for name in parts if name != varying):
            target.writestr(name, parts[name])
    return fixed.getvalue(), varying, parts[varying]


def _office(kind: str, text: str) -> bytes:
    fixed, name, content = _office_template(kind)
    archive = io.BytesIO(fixed)
    with zipfile.ZipFile(archive, "a", zipfile.ZIP_DEFLATED) as target:
        target.writestr(name, content.replace(_PLACEHOLDER, text.encode()))
    return archive.getvalue()


_WRITERS: dict[str, Callable[[int, str], bytes]] = {
    "txt": lambda _, text: text.encode(),
    "md": lambda number, text: f"# Note {number}\n\n{text}\n".encode(),
    "html": lambda number, text: (
        f"<html><title>Page {number}</title><body><p>{text}</p></body></html>".encode()
    ),
    "eml": lambda number, text: f"From: desk@example.com\nSubject: Mail {number}\n\n{text}\n".encode(),
    "csv": lambda number, text: f"number,note\n{number},{text}\n".encode(),
    "jsonl": _record,
    "pdf": one_page_pdf,
    "docx": lambda _, text: _office("docx", text),
    "pptx": lambda _, text: _office("pptx", text),
    "xlsx": lambda _, text: _office("xlsx", text),
}
