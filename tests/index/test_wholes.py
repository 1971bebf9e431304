"""What the retriever says of the tables and lists that it finds."""

import time

import pytest

from triton_rag.rag.model import Question
from triton_rag.rag.pipeline import Rag
from triton_rag.rag.retrieval.reach import Reach


@pytest.fixture
def find(drive):
    for month, name in enumerate(["january", "february", "march"], 1):
        claims = [f"C{month}{day},Taxi,{10 * day},2024-0{month}-0{day}" for day in range(1, 6)]
        opening = "Claim,Category,Amount,Date"
        drive.write(f"claims-{name}-2024.csv", "\n".join([opening, *claims]))
    for year in (2023, 2024):
        prices = [f"{name},{year - 2000},{year}-01-01" for name in ("Widget", "Gadget", "Flange")]
        drive.write(f"prices-{year}.csv", "\n".join(["Product,Price,Valid from", *prices]))
    drive.write("archive/parts.md", "We sold the Widget, and it did well.")
    drive.index()
    rag, catalog = Rag(drive.pipeline), drive.catalog()
    rag.encoder = rag.retriever.encoder = drive.encoder

    def run(text, **fields):
        questions = [Question(text=text, **fields)]
        return rag.retrieve(catalog.get, questions, rag.encode(questions))[0]

    return run


def test_one_months_rows_do_not_stand_in_for_anothers(find):
    def claims(question):
        return [table for table in find(question).tables if table.ref.doc_id.startswith("claims")]

    tables = claims("What is the total amount of claims?")
    assert [(each.found_by.superseded, each.found_by.handicap) for each in tables] == [(False, 0)] * 3
    assert all(each.ref.gaps for each in tables + claims("Total amount of claims since February 2024"))
    assert all(each.ref.gaps for each in claims("Total amount of claims before March 2024"))
    whole = [each.ref.doc_id for each in claims("Total amount of claims in March") if not each.ref.gaps]
    assert whole == ["claims-march-2024.csv"]


def test_a_list_marks_superseded_documents(find):
    listed = find("Which documents mention Widget?").listing.passages
    expected = {"archive/parts.md": True, "prices-2023.csv": True, "prices-2024.csv": False}
    assert {each.passage.doc_id: each.superseded for each in listed} == expected


def test_a_list_leaves_time_to_answer(find, monkeypatch):
    assert not find("Which documents mention Widget?", deadline=time.monotonic()).listing.is_whole
    given, real = [], Reach.mentioning
    monkeypatch.setattr(Reach, "mentioning", lambda *each: given.append(each[-1]) or real(*each))
    find("Which documents mention Widget?", deadline=time.monotonic() + 3600)
    assert given == [1]
