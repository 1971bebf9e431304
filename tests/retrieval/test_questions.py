"""Reading a question's wording, which needs no model."""

import pytest

from triton_rag.rag.checks.declines import declines
from triton_rag.rag.model import Question
from triton_rag.rag.question.followups import refers_back
from triton_rag.rag.question.needs import (
    asks_for_latest,
    asks_only_for_summary,
    is_small_talk,
    need_of,
    subject_of_summary,
)
from triton_rag.rag.question.rewriting import read_rewrites
from triton_rag.rag.retrieval.abbreviations import from_glossary
from triton_rag.rag.retrieval.recency import newest_of


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("and where?", True),
        ("what about contractors?", True),
        ("Can I buy a desk with it?", True),
        ("Can you give me more detail?", True),
        ("ok, and when does it open?", True),
        ("How much does it cost to park?", False),
        ("put that in a table", True),
        ("for contractors?", True),
        ("How do I contact IT?", False),
        ("Can employees bring their dogs?", False),
        ("Is it okay to bring a dog?", False),
        ("And is there a pension plan?", False),
        ("My laptop screen broke, who repairs it?", False),
        ("How many holidays are left this year?", False),
    ],
)
def test_follow_ups(text, expected):
    assert refers_back(text) is expected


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
    "text", ["hi, when is lunch?", "thanks, and in Lisbon?", "morning shift", "history", "?"]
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
    ],
)
def test_a_word_for_a_summary_can_be_the_subject(text):
    assert need_of(text) != "summary"


@pytest.mark.parametrize("text", ["thanks, that worked", "hey, how's it going?", "No thanks", "sounds good"])
def test_small_talk(text):
    assert is_small_talk(text)


def test_a_deadline_is_not_the_latest_of_anything():
    assert not asks_for_latest("What is the latest I can hand in my claim?")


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
