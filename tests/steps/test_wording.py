"""What is read from a question's own words, with no LLM."""

from datetime import date

import pytest

from tests.retrieval.corpus import passage
from triton_rag.gateway.markdown import markdown_tree
from triton_rag.rag.model import Candidate, Listing, Question
from triton_rag.rag.question.bounds import read_bounds
from triton_rag.rag.question.lists import asked_list
from triton_rag.rag.steps.listing import why_not_listed, word_listing
from triton_rag.rag.steps.searching import read_searches
from triton_rag.text.markdown import as_text


@pytest.mark.parametrize(
    ("question", "tests"),
    [
        ("salaries over $100k", ["> 100000"]),
        ("a rating of 8.5 or higher", [">= 8.5"]),
        ("5 years or less", ["<= 5"]),
        ("no more than 1,200", ["<= 1200"]),
        ("not less than 3", [">= 3"]),
        ("cheaper than €2.5 million", ["< 2500000"]),
        ("below -5", ["< -5"]),
        ("between 10 and 14 days", [">= 10", "<= 14"]),
        ("sizes 10 and 14", ["= 10", "= 14"]),
        ("from July through September 2014", [">= 2014-07", "<= 2014-09"]),
        ("Oct 29 to Nov 4, 2012", [">= 2012-10-29", "<= 2012-11-04"]),
        ("bought this year", ["= 2026"]),
        ("last month", ["= 2026-11"]),
        ("in the past 30 days", [">= 2026-12-01", "<= 2026-12-31"]),
        ("before March", ["< 2021-03"]),
        ("since 2019", [">= 2019"]),
        ("May I see invoice 226-31-3081 and sku S2-77896?", []),
    ],
)
def test_numbers_and_dates_keep_their_comparison(question, tests):
    bounds, _ = read_bounds(question, date(2026, 12, 31), usual_year=2021)
    shown = [
        f"{op} {value.period.iso if value.period else format(value.numbers[0], 'f')}"
        for bound in bounds
        for op, value in bound.tests
    ]
    assert shown == tests


@pytest.mark.parametrize(
    ("question", "phrase"),
    [
        ("Which documents mention Xero?", "Xero"),
        ("how many of our files refer to ERR-5007", "ERR-5007"),
        ('Please list all pages that contain the phrase "force majeure".', "force majeure"),
        ("In which documents does Tallybook come up?", "Tallybook"),
        ("Where is Kubernetes mentioned?", "Kubernetes"),
        ("docs mentioning the Leeds office", "Leeds office"),
        ("Which files include C++?", "C++"),
        ("Which documents discuss remote work?", "remote work"),
        ("Which documents do I need for a visa?", None),
        ("Which documents should I mention in my application?", None),
        ("What do the reports mention about safety?", None),
        ("Do the docs mention parking?", None),
        ("Which files contain the server's settings?", None),
        ("Which document covers parking?", None),
        ("Which foods contain gluten?", None),
        ("Which policies cover theft?", None),
    ],
)
def test_only_a_question_about_documents_is_listed(question, phrase):
    asked = asked_list(question)
    assert (asked and asked.phrase) == phrase


def test_a_list_of_all_documents_is_no_sure_list_of_contracts():
    assert asked_list("Which contracts mention Xero?").is_narrowed
    assert not asked_list("Which files mention Xero?").is_narrowed


def test_a_pronoun_is_no_sure_word_to_list_by():
    assert asked_list("Which documents mention it?").is_subject
    assert not asked_list("Which documents mention IT?").is_subject


def listing(total, shown, is_whole=True):
    passages = [Candidate(passage=passage("Xero", f"a_{n}.md"), score=1) for n in range(shown)]
    return Listing("Xero", total, passages, is_whole)


@pytest.mark.parametrize(
    ("found", "opening"),
    [
        (listing(0, 0), "No document mentions “Xero”."),
        (listing(1, 1), "1 document mentions “Xero”:"),
        (listing(70, 50), "70 documents mention “Xero”. The list is cut short at the 50"),
        (listing(3, 3, is_whole=False), "At least 3 documents"),
    ],
)
def test_a_list_says_how_whole_it_is(found, opening):
    text, citations = word_listing(asked_list("Which documents mention Xero?"), found)
    assert text.startswith(opening) and len(citations) == len(found.passages)


@pytest.mark.parametrize(
    "question", ["Which documents mention Xero or Sage?", "Which files don't mention Xero?"]
)
def test_no_match_is_no_answer_to_what_the_index_cannot_tell(question):
    assert why_not_listed(asked_list(question), listing(0, 0), has_schema=False)


@pytest.mark.parametrize("text", ["**not bold**", "a_b _c_", "`x` ~~y~~", "[1] <b>"])
def test_a_cell_stays_text_in_markdown(text):
    [(_, _, children)] = markdown_tree(as_text(text))
    assert all(isinstance(child, str) for child in children) and "".join(children).replace("\\", "") == text


def test_searches_are_new_and_few():
    question = Question(text="Who founded the maker of the Osprey?")
    reply = (
        "Known: Tarn makes the Osprey.\n**Search:** Who founded Tarn?\nSearch: who FOUNDED tarn\nAnswer: Eric"
    )
    assert read_searches(reply, question) == ["Tarn makes the Osprey.", "Who founded Tarn?"]
    assert read_searches(f"Known: nothing yet.\nSearch: {question.text}", question) == []
    assert len(read_searches("\n".join(f"Search: thing{n}" for n in range(9)), question)) == 3
    question.searches = ["Who founded Tarn?"]
    assert read_searches(reply, question) == []
