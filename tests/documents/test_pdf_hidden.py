import pytest

from tests.documents.pdf_pages import LETTER, annotation, patch, pdf, picture, prose, text

LINE = text(72, 200, "The fee is $480 a year.")
AMOUNT = 72 + 11 * LETTER - 1, 190, 72 + 15 * LETTER + 1, 203
BY_LETTER = [text(72 + n * LETTER, 200, letter) for n, letter in enumerate("The fee is $480 a year.")]
BLACK = "0 0 0"


def styled(style, drawn):
    return f"q {style} {drawn} Q"


@pytest.mark.parametrize("rotation", [0, 90, 180])
@pytest.mark.parametrize(
    "cover",
    [
        patch(*AMOUNT),
        patch(*AMOUNT, BLACK),
        picture([], *AMOUNT),
        annotation("Square", *AMOUNT, "/IC [0 0 0] /C [0 0 0] /F 4"),
        annotation("Highlight", *AMOUNT, "/C [0 0 0] /F 4"),
        f"q 13 w {AMOUNT[0]} 595.5 m {AMOUNT[2]} 595.5 l S Q",
    ],
    ids=["white patch", "black bar", "picture", "box comment", "black highlighter", "thick stroke"],
)
def test_covered_text_is_left_out_and_reported(read, cover, rotation):
    problem, document = read("a.pdf", pdf([LINE, cover], page_entries=f"/Rotate {rotation}"))
    assert document.text == "The fee is a year."
    assert "text on page 1" in problem.cause


@pytest.mark.parametrize(
    "page",
    [
        [LINE, patch(*AMOUNT, "1 1 0", "/Marker gs")],
        [LINE, patch(*AMOUNT, BLACK, "/Sheer gs")],
        [LINE, annotation("Highlight", *AMOUNT, "/C [1 1 0] /F 4")],
        [LINE, annotation("Square", *AMOUNT, "/C [1 0 0] /F 4")],
        [patch(60, 185, 300, 210, BLACK), styled("1 g", LINE)],
        [patch(60, 185, 300, 210), LINE],
        [*BY_LETTER, patch(60, 185, 300, 210, "1 1 0", "/Marker gs")],
    ],
    ids=["marker", "sheer", "highlighter", "frame", "white on black", "ground", "letter by letter"],
)
def test_text_that_shows_through_stays(read, page):
    [document] = read("a.pdf", pdf(page))
    assert document.text == "The fee is $480 a year."


@pytest.mark.parametrize(
    "correction",
    [text(72 + 11 * LETTER, 200, "$520"), annotation("FreeText", *AMOUNT, "/Contents ($520)")],
    ids=["drawn", "typed on"],
)
def test_a_correction_takes_the_place_of_what_it_covers(read, correction):
    data = pdf([LINE, *prose(212, "Lockers are included."), patch(*AMOUNT), correction])
    assert read("a.pdf", data)[-1].text == "The fee is $520 a year.\nLockers are included."
    [document] = read("a.pdf", data, include_hidden=True)
    assert {"$480", "$520"} <= set(document.text.split())


def test_a_line_that_is_patched_and_written_again_is_there_once(read):
    assert read("a.pdf", pdf([LINE, patch(60, 185, 300, 210), LINE]))[-1].text == "The fee is $480 a year."


def test_what_is_left_of_a_number_is_no_other_number(read):
    page = [text(72, 200, "Card 12345678"), patch(72 + 7 * LETTER, 190, 72 + 11 * LETTER, 203, BLACK)]
    assert read("a.pdf", pdf(page))[-1].text == "Card 12 | 78"


SECRET = text(72, 600, "Our cost is 310.")


@pytest.mark.parametrize(
    ("drawn", "entries"),
    [
        (SECRET, "/CropBox [0 400 612 792]"),
        (text(700, 600, "Our cost is 310."), ""),
        (styled("0 400 612 392 re W n", SECRET), ""),
        (styled("1 g", SECRET), ""),
        (patch(60, 585, 300, 610, BLACK) + " " + SECRET, ""),
        (styled("3 Tr", SECRET), ""),
    ],
    ids=["cropped", "off the page", "clipped", "white on white", "black on black", "invisible"],
)
def test_text_that_the_page_does_not_show_is_left_out(read, drawn, entries):
    data = pdf([LINE, drawn], page_entries=entries)
    problem, document = read("a.pdf", data)
    assert (document.text, "hidden" in problem.cause) == ("The fee is $480 a year.", True)
    assert "310" in read("a.pdf", data, include_hidden=True)[0].text


@pytest.mark.parametrize("layer", ["invisible", "under the picture"])
def test_the_text_layer_of_a_scan_counts_unless_a_bar_covers_it(read, layer):
    scan = picture([LINE])
    page = [scan, styled("3 Tr", LINE)] if layer == "invisible" else [LINE, scan]
    [document] = read("a.pdf", pdf(page))
    assert document.text == "The fee is $480 a year."
    assert read("a.pdf", pdf([*page, patch(*AMOUNT, BLACK)]))[-1].text == "The fee is a year."
    assert read("a.pdf", pdf([*page, annotation("Highlight", *AMOUNT, "/C [1 1 0]")])) == [document]
