import pytest

from tests.documents.outlook_files import outlook_message

VENUE = "The offsite is at the Harbour Hall. Lunch is included."
REPLIES = {
    "plain": f"Is there parking?\n\nOn Monday, Ann wrote:\n> {VENUE}\n",
    "gmail": '<div>Is there parking?</div><div class="gmail_quote"><div>On Monday, Ann wrote:</div>'
    f'<blockquote class="gmail_quote"><div>{VENUE}</div></blockquote></div>',
    "outlook": "Is there parking?\n\n-----Original Message-----\nFrom: Ann\nSent: Monday\nTo: Bo\n"
    f"Subject: Offsite\n\n{VENUE}",
    "outlook html": "<p>Is there parking?</p><hr><div><b>Von:</b> Ann<br><b>Gesendet:</b> Montag<br>"
    f"<b>An:</b> Bo<br><b>Betreff:</b> Offsite</div><p>{VENUE}</p>",
}


def message(body, subject="Re: Offsite"):
    kind = "html" if "</" in body else "plain"
    return f"From: bo@example.com\nSubject: {subject}\nContent-Type: text/{kind}\n\n{body}"


def sections(document):
    return [(s.heading, document.text[s.start : s.end].strip()) for s in document.sections]


@pytest.mark.parametrize("kind", ["eml", "msg"])
@pytest.mark.parametrize("style", REPLIES)
def test_a_quotation_is_kept_in_a_section_that_names_its_author(read, style, kind):
    body = REPLIES[style].replace("\n", "\r\n")
    content = message(body) if kind == "eml" else outlook_message("Re: Offsite", body, html="</" in body)
    (own_heading, own), (heading, quoted) = sections(read(f"a.{kind}", content)[0])
    assert (own_heading, "Is there parking?" in own, quoted) == ("", True, VENUE)
    assert heading.startswith("Quoted message, ") and "Ann" in heading


@pytest.mark.parametrize("style", REPLIES)
def test_a_mailbox_holds_a_quoted_text_once(read, style):
    messages = [message(VENUE, "Offsite"), message(REPLIES[style]), message(REPLIES[style], "Other")]
    box = "".join(f"From a@example.com Mon Jan  1 10:00:00 2024\n{each}\n\n" for each in messages)
    headings = [heading for heading, text in sections(read("a.mbox", box)[0]) if VENUE in text]
    assert [heading.split(" > ")[0] for heading in headings] == ["Offsite", "Other"]


@pytest.mark.parametrize("line_end", ["\r\n", "\r", " \n"])
def test_line_ends_change_no_section(read, line_end):
    source = "Content-Transfer-Encoding: quoted-printable\n" + message(REPLIES["plain"])
    source = source.replace("\n", line_end).replace("Harbour", "Har=" + line_end.strip(" ") + "bour")
    source = source.replace("\n \n", "\n\n", 1).replace("printable ", "printable")
    assert sections(read("a.eml", source)[0])[-1] == ("Quoted message, On Monday, Ann wrote", VENUE)


def test_answers_stay_beside_the_questions_that_they_quote(read):
    body = "> How many seats?\nForty.\n\n> And the price?\n>= 5 euros."
    [(_, text)] = sections(read("a.eml", message(body))[0])
    assert text.endswith(body)


def test_a_reply_below_a_long_quotation_is_not_marked_as_quoted(read):
    [document] = read("a.eml", message(f"> {VENUE}\n" * 9 + "\nIt has moved."))
    assert sections(document)[-1] == ("", "It has moved.")


def test_quotations_of_any_depth_lose_nothing(read):
    [document] = read("a.eml", message("".join(f"{'>' * n} Line {n}.\n" for n in range(400))))
    assert all(f"Line {n}." in document.text for n in range(400))
