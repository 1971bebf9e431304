"""What the form lets an LLM choose, and the query that each choice gives."""

import json
import random
from datetime import date

import jsonschema
import pytest

from tests.retrieval.corpus import passage
from tests.steps.forms import form
from triton_rag.documents.model import Column
from triton_rag.rag.model import Candidate, FoundTable
from triton_rag.rag.steps.table_choice import Fit, check_rivals
from triton_rag.rag.steps.table_faults import is_literal
from triton_rag.rag.steps.table_form import Form
from triton_rag.search.tables.conditions import has_words
from triton_rag.search.tables.model import (
    BadQuery,
    Condition,
    NamedValue,
    TableQuery,
    TableRef,
    describe_query,
)

COLUMNS = (
    Column("Ticket", "text", ("T-1", "T-2"), 900),
    Column("Team", "text", ("Finance", "Design", "Stores", "Legal", "IT"), 5),
    Column("Site", "text", ("Wichita, Kansas", "Little Rock, Arkansas"), 60),
    Column("Hours", "number", ("1", "40"), 40),
    Column('Cost "net"', "number", ("10", "9000"), 700),
    Column("Owner ID", "number", ("1", "80"), 80),
    Column("Opened", "date", ("2024-01-02", "2026-12-30"), 600),
)
FINANCE, DESIGN = NamedValue("Finance", True), NamedValue("Design", True)
IN_FINANCE = (Condition("Team", "=", "Finance"),)


def fit(doc_id="tickets.csv", rows=900, **named):
    ref = TableRef(name="", rows=rows, columns=COLUMNS, collection="c", doc_id=doc_id, segment="", file="")
    return Fit(FoundTable(ref, Candidate(passage=passage("", doc_id), score=1)), named, 1, set())


def form_for(question, **named):
    return Form(fit(**named), question, date(2026, 12, 31))


def choices(field):
    return [value for kind in field.get("anyOf", [field]) for value in kind.get("enum", [None])]


def fields(question, **named):
    return json.loads(form_for(question, **named).schema())["properties"]


def test_a_named_cell_and_a_bound_cannot_be_dropped():
    where = fields("How many Finance tickets took 8 hours or more this year?", Team=[FINANCE])["where"]
    assert {said: choices(field) for said, field in where["properties"].items()} == {
        "Finance": ["Team = Finance"],
        "8 hours or more": ["Hours >= 8"],
        "2026": ["Opened = 2026"],
        "other": [None],
    }


@pytest.mark.parametrize(
    ("question", "allowed"),
    [
        ("How many tickets are there?", ["COUNT(*)"]),
        ("How many hours were spent?", ["SUM(Hours)"]),
        ("How many teams are there?", ["COUNT(DISTINCT Team)", "COUNT(*)"]),
        ("What does a ticket take on average?", ["AVG(Hours)", "AVG(Cost net)"]),
        ("What share of tickets are from 2025?", ["PERCENT(*)"]),
    ],
)
def test_the_wording_narrows_what_is_worked_out(question, allowed):
    assert choices(fields(question)["select"]) == allowed


@pytest.mark.parametrize(
    ("question", "named", "reply", "query"),
    [
        (
            "Which three teams spent the most?",
            {},
            form("Cost net", per="Team", order="highest"),
            'sum of Cost "net", by Team, highest first, top 3',
        ),
        (
            "Which ticket was the cheapest?",
            {},
            form("SUM(Cost net)", per="Ticket", order="lowest"),
            'rows, lowest Cost "net" first, top 1',
        ),
        (
            "Does Finance have more tickets than Design?",
            {"Team": [FINANCE, DESIGN]},
            form("SUM(Hours)", {"Finance": "Team = Finance", "Design": "Team = Design"}),
            'sum of Hours where Team = "Finance" or Team = "Design", by Team',
        ),
        (
            "How many tickets are not from Finance?",
            {"Team": [FINANCE]},
            form("COUNT(*)", {"Finance": "Team != Finance"}),
            'number of rows where Team != "Finance"',
        ),
        (
            "How many tickets came from Kansas in Q2 2025?",
            {"Site": [NamedValue("Wichita, Kansas", False)]},
            form(
                "COUNT(*)",
                {
                    "Kansas": "Site contains Kansas",
                    "Q2 2025": "Opened >= 2025-04-01 and Opened <= 2025-06-30",
                },
            ),
            'number of rows where Site contains "Kansas" '
            'and Opened >= "2025-04-01" and Opened <= "2025-06-30"',
        ),
    ],
)
def test_a_filled_form_becomes_a_query(question, named, reply, query):
    filled = form_for(question, **named)
    jsonschema.validate(json.loads(reply), json.loads(filled.schema()))
    assert describe_query(filled.read(reply)) == query


def test_a_share_is_of_what_the_question_names_first():
    filled = form_for("What share of Finance's tickets were over 8 hours?", Team=[FINANCE])
    query = filled.read(form("PERCENT(*)", {"Finance": "Team = Finance", "over 8": "Hours > 8"}))
    assert describe_query(query) == 'percent of rows where Hours > "8" among those where Team = "Finance"'


@pytest.mark.parametrize(
    "question",
    [
        "How many tickets were not opened from January to March 2025?",
        "How many tickets took under 2 hours or over 30 hours?",
        "How many tickets are Finance's or took over 30 hours?",
        "How many tickets were opened in Q1 2025 and Q3 2025?",
        "How many tickets cost more than the average?",
        "What is the average number of tickets per team?",
        "Which ticket has the second highest cost?",
        "the twenty most expensive tickets",
        "How many teams have more than 20 tickets?",
        "How many tickets were opened last quarter?",
        "How many tickets were opened on weekends?",
        "How many tickets are from the 1990s?",
    ],
)
def test_what_no_query_can_say_is_refused_whatever_the_llm_chooses(question):
    with pytest.raises(BadQuery):
        filled = form_for(question, Team=[FINANCE])
        schema = json.loads(filled.schema())["properties"]
        where = {said: choices(field)[0] for said, field in schema.pop("where")["properties"].items()}
        filled.read(
            json.dumps({name: choices(field)[0] for name, field in schema.items()} | {"where": where})
        )


@pytest.mark.parametrize(
    ("question", "query", "literal"),
    [
        ("total hours of Finance", TableQuery(compute="sum", column="Hours", where=IN_FINANCE), True),
        ("total hours of Finance", TableQuery(compute="sum", column="Hours"), False),
        ("total effort of Finance", TableQuery(compute="sum", column="Hours", where=IN_FINANCE), False),
        ("How many Finance tickets have a site?", TableQuery(compute="count", where=IN_FINANCE), False),
    ],
)
def test_only_a_query_that_leaves_no_word_over_is_sure(question, query, literal):
    assert is_literal(query, question, fit(Team=[FINANCE])) == literal


def test_a_month_is_no_missing_name():
    lacking = fit()._replace(lacking={"march"})
    assert "Opened = 2025-03" in Form(lacking, "tickets opened in 2025, in March", date(2026, 1, 1)).schema()


def test_a_part_of_a_cell_is_whole_words():
    assert has_words("wichita, kansas", "kansas") and not has_words("little rock, arkansas", "kansas")


def test_every_filling_gives_a_query_on_the_tables_own_columns_or_a_cause():
    chance, names = random.Random(7), {None, *(column.name for column in COLUMNS)}
    parts = [
        "how many",
        "which",
        "the top 3",
        "average",
        "total",
        "Finance",
        "not",
        "over 20",
        "in 2025",
        "hours",
    ]
    parts += [
        "by",
        "team",
        "cheapest",
        "what share of",
        "different",
        '"; DROP TABLE',
        "{0}",
        "50%",
        "or Design",
    ]
    queries = 0
    for _ in range(300):
        question = " ".join(chance.sample(parts, chance.randint(1, 6)))
        try:
            filled = form_for(question, Team=[FINANCE, DESIGN])
            schema = json.loads(filled.schema())["properties"]
            where = schema.pop("where")["properties"]
            reply = {name: chance.choice(choices(field)) for name, field in schema.items()}
            reply["where"] = {said: chance.choice(choices(field)) for said, field in where.items()}
            query = filled.read(json.dumps(reply))
        except BadQuery:
            continue
        queries += 1
        assert {query.column, query.group_by, *query.show, *(each.column for each in query.where)} <= names
    assert queries > 150


def test_a_total_is_not_taken_from_one_of_several_like_tables():
    north, south, copy = fit("north.csv"), fit("south.csv", rows=700), fit("north (1).csv")
    check_rivals(north, [north, copy])
    check_rivals(north, [north, south._replace(share=0.9)])
    with pytest.raises(BadQuery, match=r"south\.csv"):
        check_rivals(north, [north, south])
