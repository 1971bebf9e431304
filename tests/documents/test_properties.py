"""A document's title is one that a person would recognise, and its dates are its own."""

from datetime import datetime

import docx
import pytest

from tests.documents import samples
from tests.documents.office_files import converted, deck, run, text_box, word
from triton_rag.documents.parsing import extract
from triton_rag.settings.documents import DocumentSettings


def report(title, *paragraphs, created=None):
    source = docx.Document()
    source.core_properties.title = title
    if created:
        source.core_properties.created = source.core_properties.modified = created
    return word(*paragraphs, run("The travel policy for staff."), source=source)


@pytest.mark.parametrize(
    "noise",
    [
        "Document1",
        "Microsoft Word - a.doc",
        "Staff policy template",
        "0000320187-18-000142",
        "Acme Letterhead",
    ],
)
def test_a_title_that_is_noise_gives_way(noise, read):
    assert read("Trips.docx", report(noise))[0].title == "Trips"
    large = run("Going abroad", '<w:sz w:val="48"/>')
    assert read("Trips.docx", report(noise, run("May 2024"), large))[0].title == "Going abroad"


def test_a_title_that_fits_the_text_stays(read):
    assert read("a.docx", report("Travel Policy 2024"))[0].title == "Travel Policy 2024"


def test_a_slide_whose_title_is_a_text_box(read):
    source, slide = deck("")
    source.core_properties.title = "PowerPoint Presentation"
    text_box(slide, "Ann Lee", 1, 4)
    text_box(slide, "Budget 2025", 1, 2).text_frame.paragraphs[0].runs[0].font.size = 40 * 12700
    assert read("a.pptx", samples.saved(source))[0].title == "Budget 2025"


@pytest.mark.parametrize("kind", ["docx", *converted("odt", "rtf")])
def test_the_date_of_creation(kind, read, saved_as):
    [document] = read(*saved_as(kind, "dated.docx", report("", created=datetime(2021, 3, 4, 12, 30))))
    assert document.metadata["created"].startswith("2021-03-04T")


@pytest.mark.parametrize("created", [None, datetime(1980, 1, 1), datetime(2999, 1, 1)])
def test_the_date_of_a_template_or_a_wrong_clock_is_left_out(created, read):
    assert read("a.docx", report("", created=created))[0].metadata == {}


@pytest.mark.parametrize(
    ("head", "expected"),
    [
        (
            '<meta property="article:published_time" content="2021-03-04T01:00:00+02:00">',
            "2021-03-03T23:00:00Z",
        ),
        ('<meta name=date content=soon><meta name="DCTERMS.created" content="2021-03-04">', "2021-03-04"),
        ('<script type="application/ld+json">{"datePublished": "2021-03-04"}</script>', "2021-03-04"),
    ],
)
def test_the_date_of_a_web_page(head, expected, read):
    assert read("a.html", f"{head}<p>Text")[0].metadata == {"created": expected}


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.html", "<meta name=date content=2021-03-04>Text", "2019"),
        ("a.md", "---\ncreated: 2021-03-04\n---\nText", "2021-03-04"),
    ],
)
def test_a_sidecar_overrules_a_program_but_not_an_author(name, content, expected, write):
    write("_meta.yaml", "created: '2019'")
    [document] = extract(write(name, content), DocumentSettings())
    assert document.metadata["created"] == expected
