import io
import signal
import subprocess
import sys

import numpy as np
import pypdfium2
import pytest
from PIL import Image, ImageFilter

from tests.documents.pdf_pages import patch, pdf, picture, prose, table, text
from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.model import UnreadableFile
from triton_rag.documents.readers import ocr
from triton_rag.settings.documents import DocumentSettings
from triton_rag.settings.pipeline import Pipeline

LINES = ["The invoice total is 4287 dollars.", "It is due on the first of June."]
PRINTED = prose(70, *LINES)
# Small pages keep the tests quick.
AREA, SMALL = (40, 40, 340, 160), {"page_entries": "/CropBox [40 632 340 752]"}
SCAN = picture(PRINTED, *AREA)


def found(read, *page):
    [document] = read("a.pdf", pdf(page, **SMALL))
    return document.text


@pytest.mark.parametrize("degrees", [0, 2, 180])
def test_a_scan_is_read_by_default(read, degrees):
    scan = picture(PRINTED, *AREA, lambda image: image.rotate(degrees, Image.BICUBIC, fillcolor=255))
    assert found(read, scan).splitlines() == LINES


@pytest.mark.parametrize("rotation", [90, 270])
def test_a_scan_on_its_side_is_read(read, rotation):
    data = pdf([SCAN], page_entries=f"{SMALL['page_entries']} /Rotate {rotation}")
    assert read("a.pdf", data)[0].text.splitlines() == LINES


def test_a_scan_is_read_under_a_stamp_but_not_under_a_bar(read):
    stamp = "Envelope ID: 7C1A90E4-52B7-4D0C-9A31-6F2E8B44D105"
    result = found(read, SCAN, text(45, 48, stamp, 6), patch(196, 61, 224, 73, "0 0 0"))
    assert result.startswith(stamp) and result.count("Envelope") == 1
    assert LINES[1] in result and "4287" not in result


def test_a_font_without_a_map_is_read_and_never_its_cipher(read):
    page = [text(72, 55, "Terms"), *(line.replace("/F ", "/C ") for line in PRINTED)]
    assert found(read, *page).split() == " ".join(["Terms", *LINES]).split()
    problem, document = read("a.pdf", pdf(page), ocr=False)
    assert (document.text, "documents.ocr" in problem.cause) == ("Terms", True)


def test_a_large_picture_of_a_table_is_read_in_its_place(read):
    rows = table(300, [["Item", "Price", "Count"], ["Tea", "15", "260"], ["Milk", "37", "480"]], [110] * 3)
    page = [
        *prose(200, "Our prices follow."),
        picture(rows, 50, 260, 420, 410),
        *prose(450, "They hold for a year."),
    ]
    parts = read("a.pdf", pdf(page))[0].text.split("\n\n")
    assert parts[0] == "Our prices follow."
    assert parts[-2:] == ["Item: Milk | Price: 37 | Count: 480", "They hold for a year."]


def test_columns_of_prose_are_read_one_after_the_other():
    phrases = [
        ocr.Phrase(f"{side} {n} " + "word " * 8, x, x + 280, 20 * n, 16)
        for n in range(5)
        for side, x in [("a", 0), ("b", 300)]
    ]
    assert [phrase.text[0] for phrase in ocr._in_reading_order(phrases)] == [*"aaaaabbbbb"]


def test_photographs_and_scans_with_a_text_layer_cost_no_ocr(read, monkeypatch):
    monkeypatch.setattr(ocr, "recognize", None)
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 255, (24, 60), dtype=np.uint8))
    photograph = picture([], *AREA, lambda image: noise.resize(image.size).filter(ImageFilter.SHARPEN))
    assert found(read, photograph, text(72, 70, "Our team")) == "Our team"
    assert found(read, SCAN, "3 Tr", *PRINTED).splitlines() == LINES


def test_without_ocr_a_scan_is_refused_and_a_scanned_page_reported(read):
    with pytest.raises(UnreadableFile, match=r"no text.*documents.ocr"):
        read("a.pdf", pdf([SCAN], **SMALL), ocr=False)
    problem, document = read("a.pdf", pdf([text(72, 70, "Cover")], [SCAN], **SMALL), ocr=False)
    assert ("scanned pages 2;" in problem.cause, document.text) == (True, "Cover")


def test_a_picture_file_gives_its_lines():
    pypdfium2.PdfDocument(pdf(PRINTED, **SMALL))[0].render(2).to_pil().save(stream := io.BytesIO(), "PNG")
    draft = DocumentDraft("a.docx", DocumentSettings())
    assert ocr.read_picture(stream.getvalue(), draft).splitlines() == LINES
    assert ocr.read_picture(b"no picture", draft) == ""


def test_ocr_does_not_use_up_the_time_for_a_file():
    before = signal.setitimer(signal.ITIMER_REAL, 100)
    with ocr._own_time_limit(5000):
        during, _ = signal.getitimer(signal.ITIMER_REAL)
    after, _ = signal.setitimer(signal.ITIMER_REAL, *before)
    assert during > 100 >= after


def test_ocr_asks_for_the_gpu_of_the_encoder_and_goes_on_without_it(caplog, monkeypatch):
    monkeypatch.setattr(ocr, "_failed_gpus", set())
    settings = Pipeline().changed(encoder={"gpus": [63]}).documents
    assert settings.model_dump() == DocumentSettings().model_dump()
    dots = pypdfium2.PdfDocument(pdf(PRINTED, **SMALL))[0].render(3, grayscale=True).to_numpy()
    assert [phrase.text for phrase in ocr.recognize(dots, settings).phrases] == LINES
    assert "cannot use GPU 63" in caplog.text


def test_only_one_process_at_a_time_reads_on_a_gpu():
    def is_given_to_another():
        script = "from triton_rag.documents.readers import ocr; print(bool(ocr._claim(62)))"
        return subprocess.check_output([sys.executable, "-c", script], text=True) == "True\n"

    assert is_given_to_another()
    with ocr._claim(62):
        assert not is_given_to_another()
