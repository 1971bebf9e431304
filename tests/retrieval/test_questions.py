"""Reading a question's wording, which needs no model."""

from datetime import date

import pytest

from triton_rag.rag.checks.declines import declines
from triton_rag.rag.model import Question
from triton_rag.rag.question.followups import own_words
from triton_rag.rag.question.needs import (
    asks_only_for_summary,
    is_small_talk,
    need_of,
    subject_of_summary,
)
from triton_rag.rag.question.rewriting import read_rewrites
from triton_rag.rag.question.times import read_time
from triton_rag.rag.question.translating import Translator
from triton_rag.rag.retrieval.abbreviations import from_glossary
from triton_rag.rag.retrieval.recency import newest_of


@pytest.mark.parametrize(
    "text",
    ["Can you give me more detail?", "put that in a table", "Translate that into German", "make it shorter"],
)
def test_asking_for_the_last_answer_again_names_no_subject(text):
    assert own_words(text) == []


@pytest.mark.parametrize("text", ["How do I make a table?", "Write that letter to my landlord for me"])
def test_the_same_verbs_can_have_a_subject(text):
    assert own_words(text)


@pytest.mark.parametrize(
    ("text", "periods", "kind", "rest"),
    [
        ("sales last year", ["2025-01 2025-12"], "past", "sales"),
        ("sales in March last year", ["2025-03 2025-03"], "past", "sales in"),
        ("Q1 and Q3 2023 sales", ["2023-07 2023-09", "2023-01 2023-03"], "several past", "and sales"),
        ("sales from 2021 to 2023", ["2021-01 2023-12"], "several past", "sales from to"),
        ("changes in the latest quarter", [], "latest", "changes in the"),
        ("How have sales changed?", [], "several past", "How have sales changed?"),
        ("Who was our insurer?", [], "past", "Who was our insurer?"),
        ("What is the latest I can hand in my claim?", [], "", "What is the latest I can hand in my claim?"),
    ],
)
def test_the_time_that_a_question_asks_about(text, periods, kind, rest):
    time = read_time(text, date(2026, 12, 31))
    assert [f"{first:%Y-%m} {last:%Y-%m}" for first, last in time.periods] == periods
    assert [name for name in ("latest", "several", "past") if getattr(time, name)] == kind.split()
    assert time.rest == rest


@pytest.mark.parametrize(
    ("text", "subject"),
    [
        ("Summarize the on-call policy", "on-call policy"),
        ("Can you give me a quick overview of the travel rules, please?", "travel rules"),
        ("What is the code of conduct about?", "code of conduct"),
        ("Tell me about the A/B page", "A/B"),
        ("tl;dr pensions", "pensions"),
    ],
)
def test_a_summary_is_searched_by_its_subject(text, subject):
    assert (need_of(text), subject_of_summary(text)) == ("summary", subject)


@pytest.mark.parametrize(
    "text",
    [
        "hi, when is lunch?",
        "thanks, and in Lisbon?",
        "morning shift",
        "history",
        "?",
        "Hello, is it done today",
    ],
)
def test_a_question_is_not_small_talk(text):
    assert not is_small_talk(text)


def test_a_glossary_works_both_ways_and_minds_capitals():
    glossary = {"WFH": "working from home", "IT": "information technology"}
    assert from_glossary("is it ok to wfh?", glossary) == {"wfh": "working from home"}
    assert from_glossary("Working from home in IT", glossary) == {
        "IT": glossary["IT"],
        "Working from home": "WFH",
    }


@pytest.mark.parametrize(
    "series",
    [
        ["v2.9", "v2.10", "3.0.1"],
        ["minutes-2025-11-30", "31.12.2025", "Minutes of 2 January, 2026", "March 5, 2026"],
        ["Q4 2025", "Q1 2026", "2026 Q2"],
        ["1.9.0 (2024-03-01)", "2.0.0", "2.1.0"],
        ["0.17.1 (March 15th, 2021)", "0.28.1 (6th December, 2024)"],
    ],
)
def test_the_newest_of_a_series(series):
    for count in range(2, len(series) + 1):
        assert newest_of([[label] for label in series[:count]]) == count - 1


def test_numbered_headings_are_no_series():
    assert newest_of([["3.2 Timekeeping"], ["3.2.1 Leave"], ["Section 4.2"]]) is None


@pytest.mark.parametrize(
    "text",
    [
        "How do I create a gist?",
        "What is summary judgment?",
        "Where is the Overview tab?",
        "How to summarize rows",
        "the deadline for the executive summary",
    ],
)
def test_a_word_for_a_summary_can_be_the_subject(text):
    assert need_of(text) != "summary"


@pytest.mark.parametrize(
    "text", ["thanks, that worked", "hey, how's it going?", "No thanks", "sounds good", "What can you do?"]
)
def test_small_talk(text):
    assert is_small_talk(text)


def test_declining():
    assert declines("I couldn't find that in the documents.") and declines("The sources do not mention it.")
    assert not declines("If you can't find your badge, call security.")
    assert not declines("Visitors do not need a badge.") and not declines("Yes. The text does not say when.")


def test_rewrites_are_distinct_and_few():
    assert read_rewrites(Question(text="Why?"), "1. A?\n\n- A?\nwhy?\nB?\nC?") == ["A?", "B?"]


@pytest.mark.parametrize(
    ("text", "only_the_files"),
    [
        ("Summarize `it/vpn.md`, please", True),
        ("Summarize Terms and Conditions.pdf", True),
        ("Summarize vpn.md, and Terms and Conditions.pdf", True),
        ("Summarize vpn.md and IT", False),
        ("Summarize the report & vpn.md", False),
    ],
)
def test_whatever_is_listed_beside_a_file_is_a_second_subject(text, only_the_files):
    assert asks_only_for_summary(text, ["it/vpn.md", "Terms and Conditions.pdf"]) is only_the_files


@pytest.mark.parametrize(("colour", "expected"), [("green", "Where is the pool?"), ("red", "")])
def test_only_an_llm_that_passes_the_trial_translates(colour, expected):
    replies = {
        "Wie": "How many bikes are at the school on Monday?",
        "¿Qu": f"Who painted the {colour} kitchen door?",
    }

    def llm(chats):
        return [replies.get(chat[-1][1][:3], "Where is the pool?\nIt is a question.") for chat in chats]

    assert Translator().translate(["Wo ist das Schwimmbad?"], llm) == [expected]
