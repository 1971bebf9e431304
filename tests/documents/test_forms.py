"""Ticks, choices and filled fields read as they are shown."""

import re
import struct

import pytest

from tests.documents import samples
from tests.documents.office_files import converted, field, open_document, run, with_parts, word
from tests.documents.outlook_files import ole_file
from tests.documents.table_files import as_docx, as_xlsx


@pytest.fixture
def lines(read):
    return lambda name, content: [
        " ".join(line.split()) for line in read(name, content)[-1].text.split("\n\n")
    ]


def check_box(state):
    return field("FORMCHECKBOX", f"<w:name w:val='a'/><w:checkBox><w:sizeAuto/>{state}</w:checkBox>")


def symbol(font, code):
    return f'<w:r><w:sym w:font="{font}" w:char="{code}"/></w:r>'


@pytest.mark.parametrize("kind", ["docx", *converted("odt", "doc")])
def test_a_form_in_each_word_processor_format(kind, lines, saved_as):
    entries = "".join(f'<w:listEntry w:val="{each}"/>' for each in ("Low", "Medium", "High"))
    content = word(
        check_box('<w:default w:val="0"/>') + run(" Yes ") + check_box("<w:checked/>") + run(" No"),
        run("Risk: ")
        + field("FORMDROPDOWN", f'<w:name w:val="b"/><w:ddList><w:result w:val="2"/>{entries}</w:ddList>'),
        run("Name: ") + field("FORMTEXT", '<w:name w:val="c"/><w:textInput/>', "Ada"),
        run("Phone ") + symbol("Wingdings", "F0FB") + run(" Mail ") + symbol("Wingdings", "F0FC"),
        run("Signed ") + run("R", '<w:rFonts w:ascii="Wingdings 2" w:hAnsi="Wingdings 2"/>'),
    )
    expected = ["☐ Yes ☒ No", "Risk: High", "Name: Ada", "Phone ✗ Mail ✓", "Signed ☑"]
    assert lines(*saved_as(kind, "form.docx", content)) == expected


def test_a_form_in_rich_text(lines):
    def control(kind, data):
        return rf"{{\field{{\*\fldinst {kind} {{\*\formfield{{{data}}}}}}}{{\fldrslt }}}}"

    content = (
        r"{\rtf1{\fonttbl{\f0 Arial;}{\f1\fcharset2 Wingdings;}}"
        + control("FORMCHECKBOX", r"\fftype1\ffres25\ffdefres0")
        + " Yes "
        + control("FORMCHECKBOX", r"\fftype1\ffres1\ffdefres0")
        + r" No\par Risk: "
        + control("FORMDROPDOWN", r"\fftype2\ffres1{\*\ffl Low}{\*\ffl High}")
        + r"\par {\f1\'fb} "
        + r"""{\field{\*\fldinst SYMBOL 252 \\f "Wingdings" \\s 10}{\fldrslt x}}}"""
    )
    assert lines("a.rtf", content) == ["☐ Yes ☒ No", "Risk: High", "✗ ✓"]


def test_content_controls_give_their_values_and_not_their_prompts(lines):
    def control(properties, inside):
        return f"<w:sdt><w:sdtPr>{properties}</w:sdtPr><w:sdtContent>{inside}</w:sdtContent></w:sdt>"

    content = word(
        run("Owner: ") + control("<w:showingPlcHdr/>", run("Click or tap here to enter text.")),
        run("Site: ") + control("<w:showingPlcHdr/>", run("Leeds")),
        control('<w14:checkbox><w14:checked w14:val="1"/></w14:checkbox>', symbol("Wingdings", "F0FE"))
        + run(" Done"),
    )
    assert lines("a.docx", content) == ["Owner:", "Site: Leeds", "☑ Done"]


def test_radio_buttons_in_open_document(lines):
    content = open_document(
        '<office:forms><x:form><x:radio x:id="a" x:label="Hull"/>'
        '<x:radio x:id="b" x:label="York" x:current-selected="true"/></x:form></office:forms>'
        '<text:p>Venue: <x:control x:control="a"/> <x:control x:control="b"/></text:p>'
    )
    assert lines("a.odt", content) == ["Venue: ☐ Hull ☒ York"]


def test_an_activex_radio_button_in_word(lines):
    # It has a display style, a size, a value in single bytes and a caption in UTF-16.
    mask = 1 << 6 | 1 << 8 | 1 << 22 | 1 << 23
    contents = struct.pack("<BBHQB3xII8x4s", 0, 2, 36, mask, 5, 1 << 31 | 1, 4, b"1") + "東京".encode(
        "utf-16-le"
    )
    control = b'<ocx xmlns:a="a" a:classid="{8BD21D50-EC42-11CE-9E0D-00AA006002F3}"/>'
    content = word(
        run("Venue:") + '<w:r><w:object><w:control r:id="PART0"/></w:object></w:r>',
        parts=[("control.xml", "control", control)],
    )
    saved = {
        "word/_rels/control.xml.rels": '<Relationships><Relationship Id="a" Target="a.bin"/></Relationships>',
        "word/a.bin": ole_file({"contents": contents, "other": b"x", "third": b"x"}),
    }
    assert lines("a.docx", with_parts(content, lambda parts: parts.update(saved))) == ["Venue: ☒ 東京"]


def test_ticks_on_a_sheet(lines):
    def fill(book):
        sheet = book.add_worksheet("Tasks")
        for row, values in enumerate([["Task", "Status"], ["Backup"], ["Audit"], ["Review"]]):
            sheet.write_row(row, 0, values)
        sheet.write("B4", "ü", book.add_format({"font_name": "Wingdings"}))
        sheet.insert_button("B2", {"caption": "Done"})
        sheet.insert_button("B3", {"caption": "Done"})

    def as_check_boxes(parts):
        drawing = parts[name := "xl/drawings/vmlDrawing1.vml"].replace(b'"Button"', b'"Checkbox"')
        parts[name] = drawing.replace(b"</x:Anchor>", b"</x:Anchor><x:Checked>1</x:Checked>", 1)

    assert lines("a.xlsx", with_parts(samples.workbook(fill), as_check_boxes))[2:] == [
        *["Task: Backup | Status: ☒ Done", "Task: Audit | Status: ☐ Done", "Task: Review | Status: ✓"]
    ]


@pytest.mark.parametrize(
    "markup",
    [
        "<ul><li><input type=checkbox checked> Test<li><input type=checkbox> Ship</ul>",
        "<ul><li data-checked=true><label><input type=checkbox checked></label><div><p>Test</div>"
        "<li data-checked=false><label><input type=checkbox></label><div><p>Ship</div></ul>",
        "<style>.to-do-children-checked {text-decoration: line-through}</style><ul class=to-do-list>"
        "<li><div class='checkbox checkbox-on'></div> <span class=to-do-children-checked>Test</span>"
        "<li><div class='checkbox checkbox-off'></div> <span class=to-do-children-unchecked>Ship</span></ul>",
        "<ul class=inline-task-list><li class=checked>Test<li>Ship</ul>",
        "<ul style='--en-todo:true'><li style='--en-checked:true'>Test"
        "<li style='--en-checked:false'>Ship</ul>",
        "<ul data-checked=true><li>Test</ul><ul data-checked=false><li>Ship</ul>",
        "<ul><li role=checkbox aria-checked=true style='text-decoration:line-through'>Test"
        "<li role=checkbox aria-checked=false>Ship</ul>",
        "<p data-tag=to-do:completed>Test<p data-tag=to-do>Ship",
    ],
)
def test_task_lists_as_note_taking_programs_export_them(markup, lines):
    assert lines("a.html", markup) == ["- [x] Test", "- [ ] Ship"]


def test_a_form_on_a_web_page(lines):
    page = """<p>Cover: <input type=radio>Flood <input type=radio checked>Fire<p>Sum <input value="1,850">
    <p>Plan <select><option>Basic<option selected>Plus</select><p>Code <input type=password value=x>
    <input type=hidden value=y><p>Backup <font face=Wingdings>ü</font>"""
    assert lines("a.html", page) == ["Cover: ☐ Flood ☒ Fire", "Sum 1,850", "Plan Plus", "Code", "Backup ✓"]


@pytest.mark.parametrize("writer", [as_docx, as_xlsx])
@pytest.mark.parametrize(
    "grid",
    [
        [
            ["A - Office ____", "B - Type ____"],
            ["C - Valid until 2030", "D - Fee 20"],
            ["E - Notes", "F - Seal 2"],
        ],
        [["☐", "By mail", ""], ["☒", "By phone", "5 times"], ["☐", "By fax", "2 times"]],
        [
            ["", "", "Attach photo:"],
            ["Born in:", "Leeds", "40 mm"],
            ["Sex:", "F", ""],
            ["Passport:", "A12", ""],
        ],
    ],
)
def test_the_boxes_of_a_form_are_no_headers(writer, grid, lines):
    text = lines("a.docx" if writer is as_docx else "a.xlsx", writer(grid))
    assert not any(re.search(r": [^|]", line) for line in text) and len(text) <= len(grid) + 1


def test_values_beside_the_headers_get_no_labels(lines):
    grid = [["Name", "", "", "Status"], ["Code", "Site", "Depth", "Step"], ["A", "Hull", "deep", "wash"]]
    assert (
        lines("a.xlsx", as_xlsx(grid))[-1]
        == "Name | | | Status Code | Site | Depth | Step A | Hull | deep | wash"
    )
