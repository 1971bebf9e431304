"""Builds Word, PowerPoint and OpenDocument files from pieces of their markup."""

import io
import shutil
import zipfile

import docx
import pptx
import pytest
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from pptx.util import Inches

from tests.documents import samples

NAMESPACES = (
    nsdecls("w", "m", "r", "a", "c", "wp", "dgm", "w14")
    + ' xmlns:o="urn:schemas-microsoft-com:office:office"'
)
needs_libreoffice = pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not installed")


def converted(*kinds):
    return [pytest.param(kind, marks=needs_libreoffice) for kind in kinds]


def run(text, style=""):
    return f'<w:r><w:rPr>{style}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def field(instruction, data="", result=""):
    def mark(kind, inside=""):
        return f'<w:r><w:fldChar w:fldCharType="{kind}">{inside}</w:fldChar></w:r>'

    code = f'<w:r><w:instrText xml:space="preserve"> {instruction} </w:instrText></w:r>'
    saved = mark("separate") + run(result) if result else ""
    return mark("begin", data and f"<w:ffData>{data}</w:ffData>") + code + saved + mark("end")


def word(*blocks, parts=(), source=None):
    """A block that starts with a run is a paragraph. `PART0` is the link to the first (name, kind, bytes)."""
    source = source or docx.Document()
    body = "".join(
        each if each.startswith(("<w:altChunk", "<w:tbl>")) else f"<w:p>{each}</w:p>" for each in blocks
    )
    for number, (name, kind, content) in enumerate(parts):
        part = Part(PackURI(f"/word/{name}"), "application/xml", content, source.part.package)
        relation = f"http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}"
        body = body.replace(f"PART{number}", source.part.relate_to(part, relation))
    for block in list(parse_xml(f"<w:body {NAMESPACES}>{body}</w:body>")):
        source.element.body.insert(-1, block)
    return samples.saved(source)


def deck(*titles):
    source = pptx.Presentation()
    slides = [source.slides.add_slide(source.slide_layouts[5]) for _ in titles]
    for slide, title in zip(slides, titles, strict=True):
        slide.shapes.title.text = title
    return source, *slides


def text_box(slide, text, left, top, width=3, height=0.5, bold=None):
    shape = slide.shapes.add_textbox(*map(Inches, (left, top, width, height)))
    shape.text_frame.text, shape.text_frame.word_wrap = text, True
    shape.text_frame.paragraphs[0].runs[0].font.bold = bold
    return shape


def with_parts(content, change):
    """`change` gets the parts by name."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    change(parts)
    return zipped(parts)


ODF = " ".join(
    f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "text", "table")
)


def zipped(parts):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return stream.getvalue()


def open_document(body, kind="text", prolog=""):
    body = f"<office:body><office:{kind}>{body}</office:{kind}></office:body>"
    return zipped({"content.xml": f'{prolog}<office:document {ODF} xmlns:x="x">{body}</office:document>'})
