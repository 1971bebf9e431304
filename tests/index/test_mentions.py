"""The list of documents that mention a phrase is whole, and holds only what the caller may see."""

import random

import pytest

from triton_rag.rag.model import Question
from triton_rag.rag.retrieval import mentions
from triton_rag.rag.retrieval.reach import Reach
from triton_rag.search import keywords

# Each phrase, the texts that mention it, and those that only seem to.
CASES = {
    "Xero": (
        ["Ask XERO.", "Xero’s fee", "Buy Xero™ now", "我们使用Xero记账", "xero_export"],
        ["Xerox", "Axero"],
    ),
    "organ": (["Two organs", "An organ's pipes"], ["An organization", "organic"]),
    "policies": (["The policy", "All Policies"], ["police"]),
    "box": (["Boxes"], ["boxing", "inbox"]),
    "PDF": (["Three PDFs"], ["pdfplumber"]),
    "HTTP": (["Over http only"], ["Over HTTPS only"]),
    "Teams": (["In Teams"], ["One team"]),
    "Zurich": (["In Zürich", "In Zu\u0308rich"], ["Zurichsee"]),
    "ERR-5007": (["See err-5007.", "ERR5007", "Err 5007"], ["ERR-50071", "ERR-5008 or 5007"]),
    "C++": (["In C++.", "c++17"], ["In C#", "Plan C"]),
    "C": (["Plan C"], ["In C++.", "In C#"]),
    ".NET": (["On .NET 8"], ["example.net", "A net"]),
    "500": (["Pay $500."], ["Pay 1,500", "Pay 500.25"]),
    "The Who": (["By the Who."], ["Who is the one", "The whole"]),
    "on-call rota": (["The on call\nrotas", "**On-call** rota"], ["On call. Rota", "A rota on call"]),
    "数据库": (["这个数据库很大", "数据\n库"], ["数据在仓库"]),
    "οδός": (["Η οδός μας"], ["Η έξοδός μας"]),
    "कम": (["यह कम है।"], ["यह कमी है"]),
    "(a+)*[": ([], ["aaaa"]),
    "?": ([], ["Why?"]),
}


def mentioning(releases, phrase, limit=1000, seconds=60, **question):
    return Reach(releases, Question(text="", **question), None).mentioning(phrase, limit, seconds)


def ids(found):
    assert found.is_whole and found.total == len(found.candidates)
    return [candidate.passage.doc_id for candidate in found.candidates]


def test_only_whole_words_and_their_plurals_are_mentions(drive):
    texts = {text for right, wrong in CASES.values() for text in right + wrong}
    drive.write_records("all.jsonl", {f"d{n}": text for n, text in enumerate(sorted(texts))})
    drive.index()
    release = drive.live()
    for phrase, (right, _) in CASES.items():
        found = mentioning([release], phrase).candidates
        assert {candidate.passage.text for candidate in found} == set(right), phrase


def test_the_list_equals_a_plain_scan_even_across_passages(drive, monkeypatch):
    chance = random.Random(1)
    vocabulary = ["the", "of", "red", "run", "running", "pump", "valve", "oil", "tank", "cold", "night"]
    texts = {f"d{n:02}": chance.choices(vocabulary, k=chance.choice([3, 20, 150])) for n in range(30)}
    drive.write_records("all.jsonl", {name: " ".join(words) for name, words in texts.items()})
    for overlap in (0, 12):
        drive.settings = {"documents": {"passage_tokens": 32, "overlap_tokens": overlap}}
        drive.index()
        release = drive.live()
        for phrase in [chance.choices(vocabulary, k=k) for k in (1, 2, 3) for _ in range(25)]:
            counts = {name: occurrences(phrase, words) for name, words in texts.items()}
            expected = sorted(filter(counts.get, counts), key=lambda name: (-counts[name], name))
            found = mentioning([release], " ".join(phrase))
            assert sorted(ids(found)) == sorted(expected), phrase
            if phrase[0] != phrase[-1] or len(phrase) == 1:
                assert [(c.passage.doc_id, c.score) for c in found.candidates] == [
                    (n, counts[n]) for n in expected
                ]
            # As if the phrase were very common.
            with monkeypatch.context() as patch:
                patch.setattr(mentions, "_COUNTED_ROWS", 10)
                patch.setattr(mentions, "_ROWS_A_READ", 7)
                patch.setattr(keywords, "_MAX_FETCHED", 0)
                assert sorted(ids(mentioning([release], " ".join(phrase)))) == sorted(expected)


def occurrences(phrase, words):
    return sum(words[at : at + len(phrase)] == phrase for at in range(len(words)))


def test_the_list_keeps_to_the_callers_reach_and_follows_each_write(drive, make_drive, uploader):
    drive.write("open.md", "Xero is open.")
    drive.write("hr/pay.md", "---\ngroups: [hr]\n---\nXero pays. Xero files.")
    drive.write("titled.md", "---\ntitle: Xero\n---\nIt keeps the books.")
    drive.index()
    (other := make_drive("other")).write("open.md", "Xero, Xero and Xero.")
    other.index()
    uploader.put_texts({"new.txt": "Xero is new.", "gone.txt": "Xero goes.", "changed.txt": "Xero was here."})
    uploader.delete("default", "gone.txt", ())
    uploader.put_text("changed.txt", "Nothing is here.")
    live, public = drive.live(), ["new.txt", "open.md", "titled.md"]

    assert ids(mentioning([live], "xero")) == public
    assert ids(mentioning([live], "xero", groups=["hr"])) == ["hr/pay.md", *public]
    assert ids(mentioning([live], "xero", groups=["hr"], filter={"folder": "hr"})) == ["hr/pay.md"]
    assert ids(mentioning([live], "xero", filter={"folder": "hr"})) == []
    both = mentioning([live, other.live()], "xero", limit=2)
    assert both.total == 4
    assert [c.document for c in both.candidates] == [("other", "open.md"), ("default", "new.txt")]


@pytest.mark.parametrize("phrase", ["valve", "the"])
def test_a_list_that_ran_out_of_time_says_so(drive, phrase):
    drive.write("a.md", "Turn the valve.")
    drive.index()
    assert not mentioning([drive.live()], phrase, seconds=0).is_whole
