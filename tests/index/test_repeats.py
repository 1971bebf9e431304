import textwrap

import pytest

from triton_rag.ingest.purge import purge_document

LINES = [
    "The offsite is at the Harbour Hall. Lunch is included.",
    "Is there parking?",
    "Yes.",
    "It has moved.",
]


@pytest.fixture
def thread(drive):
    """Four messages, each of which quotes all those before it, and wraps their lines anew."""
    body = ""
    for number, line in enumerate(LINES):
        quoted = textwrap.indent(body.replace("the Harbour", "the\nHarbour"), "> ", lambda _: True)
        body = f"{line}\n\nA colleague wrote:\n{quoted}" if body else line
        drive.write(
            f"{number}.eml", f"From: {number}@example.com\nSubject: {'Re: ' * number}Offsite\n\n{body}"
        )
    return drive


def holders(drive, word="Hall", **options):
    return [passage.doc_id for passage in drive.passages(**options) if word in passage.text]


def test_each_message_of_a_thread_is_searched_once(thread):
    thread.index()
    assert [passage.doc_id for passage in thread.passages()] == [f"{n}.eml" for n in range(4)]


def test_a_quotation_stands_in_for_an_original_that_is_out_of_reach(thread):
    thread.write("0.eml.meta.yaml", "groups: board")
    thread.index()
    assert holders(thread, groups=["board"]) == ["0.eml"]
    assert holders(thread, groups=[]) == ["1.eml"]
    assert holders(thread, groups=["board"], filter={"from": "3@example.com"}) == ["3.eml"]


def test_a_quotation_outlives_its_original(thread):
    thread.index()
    thread.remove("0.eml")
    thread.index()
    assert holders(thread) == ["1.eml"]
    purge_document(thread.folder, "1.eml")
    assert holders(thread) == holders(thread, "parking") == ["2.eml"]


def test_other_words_and_other_threads_hide_nothing(drive):
    drive.write("a.eml", "Subject: Budget\n\nNot approved. It costs 150 euros.")
    drive.write("b.eml", "Subject: Re: Budget\n\nThanks\n\n> Not approved. It costs 50 euros.")
    drive.write("c.eml", "Subject: Re: Leave\n\nThanks\n\n> Not approved.")
    drive.index()
    assert holders(drive, "Not approved") == ["a.eml", "b.eml", "c.eml"]
