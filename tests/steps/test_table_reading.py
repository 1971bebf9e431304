"""What becomes of the query that an LLM writes: repaired, taken as it is, or refused."""

import json
import random
import re
from datetime import date

import jsonschema
import pytest
from msgspec.structs import replace

from tests.retrieval.corpus import passage
from triton_rag.documents.model import Column
from triton_rag.rag.checks.evidence import terms
from triton_rag.rag.model import Candidate, FoundTable
from triton_rag.rag.steps.table_choice import Fit, check_rivals
from triton_rag.rag.steps.table_examples import EXAMPLES
from triton_rag.rag.steps.table_language import identifiers, schema
from triton_rag.rag.steps.table_reading import Reading
from triton_rag.search.tables.conditions import has_words
from triton_rag.search.tables.model import BadQuery, NamedValue, TableRef, describe_query

COLUMNS = (
    Column("Ticket", "text", ("T-1", "T-2"), 900),
    Column("Team", "text", ("Finance", "Design", "Stores", "Legal", "IT"), 5),
    Column("Site", "text", ("Wichita, Kansas", "Little Rock, Arkansas"), 60),
    Column("Hours", "number", ("1", "40"), 40),
    Column('Cost "net"', "number", ("10", "9000"), 700),
    Column("Budget", "number", ("10", "9000"), 700),
    Column("Owner ID", "number", ("1", "80"), 80),
    Column("Opened", "date", ("2024-01-02", "2026-12-30"), 600),
)


def fit(question="", doc_id="tickets.csv", rows=900):
    ref = TableRef(name="", rows=rows, columns=COLUMNS, collection="c", doc_id=doc_id, segment="", file="")
    named = {
        "Team": [NamedValue(team, True) for team in COLUMNS[1].examples if team in question],
        "Site": [NamedValue("Wichita, Kansas", False)] * ("Kansas" in question),
    }
    lacking = terms(question) & terms("March Sales")
    return Fit(FoundTable(ref, Candidate(passage=passage("", doc_id), score=1)), named, {}, lacking, 1)


def read(question, sql):
    reading = Reading(fit(question), question, date(2026, 12, 31))
    select, rest = re.fullmatch(r"(.*?)((?: WHERE| GROUP| ORDER).*|)", sql).groups()
    return reading, reading.query(f"SELECT {select} FROM t{rest}")


@pytest.mark.parametrize(
    ("question", "sql", "query"),
    [
        ("How many took 8 hours or more?", "COUNT(*) WHERE hours > 8", 'number of rows where Hours >= "8"'),
        (
            "How many took over 20 hours and cost under 20?",
            "COUNT(*) WHERE hours > 20 AND cost_net <= 20",
            'number of rows where Hours > "20" and Cost "net" < "20"',
        ),
        (
            "How many came from Kansas in Q2 2025?",
            "COUNT(*) WHERE site = 'Kansas' AND YEAR(opened) = 2025",
            'number of rows where Site contains "Kansas" '
            'and Opened >= "2025-04-01" and Opened <= "2025-06-30"',
        ),
        (
            "How many were opened in March 2025?",
            "COUNT(*) WHERE YEAR(opened) = 2025 AND MONTH(opened) = 3",
            'number of rows where Opened = "2025-03"',
        ),
        (
            "How many were opened in March?",
            "COUNT(*) WHERE MONTH(opened) = 3",
            "number of rows where month of Opened = 03",
        ),
        ("How many has Finance?", "COUNT(*) WHERE site = 'finance'", 'number of rows where Team = "Finance"'),
        (
            "How many by March 2025?",
            "COUNT(*) WHERE opened <= '2025-03'",
            'number of rows where Opened <= "2025-03"',
        ),
        (
            "How many after 2024?",
            "COUNT(*) WHERE opened >= '2025-01-01'",
            'number of rows where Opened > "2024"',
        ),
        (
            "How many did not exceed 20 hours?",
            "COUNT(*) WHERE hours <= 20",
            'number of rows where Hours <= "20"',
        ),
        (
            "How many different teams besides IT?",
            "COUNT(DISTINCT team) WHERE team != 'IT'",
            'number of distinct Team where Team != "IT"',
        ),
        (
            "Rank the teams by hours",
            "team GROUP BY team ORDER BY SUM(hours) DESC",
            "sum of Hours, by Team, highest first",
        ),
        ("What are the total hours of the teams?", "SUM(hours) GROUP BY team", "sum of Hours, by Team"),
        (
            "Which team has the ticket with the most hours?",
            "team ORDER BY hours DESC LIMIT 1",
            "rows, highest Hours first, top 1",
        ),
        (
            "What share of tickets is in each team?",
            "team, COUNT(*) GROUP BY team",
            "percent of rows, by Team",
        ),
        ("How many tickets are there?", "COUNT(*) WHERE team = 'ticket'", "number of rows"),
        ("How many hours were spent?", "COUNT(*)", "sum of Hours"),
        (
            "How much did Design spend?",
            "cost_nett WHERE team = 'Design'",
            'sum of Cost "net" where Team = "Design"',
        ),
        ("What is the median budget?", "AVG(budget)", "median of Budget"),
        ("What is the highest budget?", "MAX(budget)", "highest Budget"),
        ("Which ticket has the highest budget?", "MAX(budget)", "rows, highest Budget first, top 1"),
        (
            "Which ticket took the fewest hours?",
            "ticket ORDER BY hours DESC LIMIT 1",
            "rows, lowest Hours first, top 1",
        ),
        (
            "Which three teams spent the most?",
            "team ORDER BY cost_net DESC LIMIT 3",
            'sum of Cost "net", by Team, highest first, top 3',
        ),
        (
            "How many are over budget?",
            "COUNT(*) WHERE cost_net > budget",
            'number of rows where Cost "net" > Budget',
        ),
        (
            "Does Finance have more tickets than Design?",
            "COUNT(*) WHERE team IN ('Finance', 'Design')",
            'number of rows where Team = "Finance" or Team = "Design", by Team',
        ),
        (
            "What share of Finance's tickets were over 8 hours?",
            "COUNT(*) WHERE team = 'Finance' AND hours > 8",
            'percent of rows where Hours > "8" among those where Team = "Finance"',
        ),
    ],
)
def test_the_question_decides_where_it_is_plain(question, sql, query):
    assert describe_query(read(question, sql)[1]) == query


@pytest.mark.parametrize(
    ("question", "sql", "cause"),
    [
        ("How many Finance tickets took over 8 hours?", "COUNT(*) WHERE hours > 8", 'leave out "Finance"'),
        ("How many Finance tickets took over 8 hours?", "COUNT(*) WHERE team = 'Finance'", 'out "over 8"'),
        ("How many are not from Finance?", "COUNT(*) WHERE team = 'Finance'", 'leave out "not"'),
        ("How many in Q1 2025 and Q3 2025?", "COUNT(*) WHERE opened = '2025-01'", 'leave out "Q3 2025"'),
        ("How many has the Sales team?", "COUNT(*)", 'no row has "Sales"'),
        ("How many were reopened?", "COUNT(*) WHERE reopened IS NULL", "no column like"),
        ("How many?", "COUNT(*) WHERE (hours > 20 AND team = 'IT') OR team = 'Legal'", "`or`"),
        ("How many?", "COUNT(*) WHERE site LIKE '%Little%' AND site LIKE '%Rock%'", "two words"),
        ("What is the total bonus?", "SUM(bonus)", 'no column like "bonus"'),
        ("What is the total bonus?", "SUM(owner_id)", "holds no amounts"),
        ("How many took under 2 hours or over 30?", "COUNT(*) WHERE hours < 2 OR hours > 30", "`or`"),
        ("How many took under 2 hours or over 30?", "COUNT(*) WHERE hours < 2 AND hours > 30", "`or`"),
        ("How many cost more than the average?", "COUNT(*) WHERE cost_net > 100", "than the average"),
        ("Which has the second highest cost?", "MAX(cost_net)", "second highest"),
        ("How many were opened on weekends?", "COUNT(*)", "weekends"),
        ("What is the average number of tickets per team?", "COUNT(*) GROUP BY team", 'leave out "average"'),
        ("How many teams have over 20 tickets?", "COUNT(*) GROUP BY team HAVING", "keep groups"),
        ("What does an hour cost?", "AVG(cost_net / hours)", "arithmetic"),
        ("Which tickets are Finance's?", "COUNT(*) WHERE team = 'Finance'", "no names"),
        ("How many are there?", "COUNT(*); DROP TABLE t", "wrote no query"),
    ],
)
def test_a_query_that_answers_another_question_is_refused(question, sql, cause):
    with pytest.raises(BadQuery, match=cause):
        read(question, sql)


@pytest.mark.parametrize(
    ("question", "sql", "literal"),
    [
        ("total hours of Finance", "SUM(hours) WHERE team = 'Finance'", True),
        ("total effort of Finance", "SUM(hours) WHERE team = 'Finance'", False),
        ("total hours of the lawyers", "SUM(hours) WHERE team = 'Legal'", False),
        ("total hours in Kansas", "SUM(hours) WHERE site LIKE '%Kansas%'", False),
    ],
)
def test_only_a_query_in_the_questions_own_words_is_sure(question, sql, literal):
    reading, query = read(question, sql)
    assert reading.is_literal(query) == literal


def test_a_year_may_be_kept_in_two_digits():
    table = fit()._replace(named={})
    table.table.ref = replace(table.ref, columns=(Column("model.year", "number", ("70", "82"), 13),))
    reading = Reading(table, "How many are from 1976?", date(2026, 5, 1))
    assert reading.query("SELECT COUNT(*) FROM t WHERE model_year = 1976").where[0].value == "76"


def test_the_llm_is_told_which_year_this_is():
    assert Reading(fit(), "How many this year?", date(2026, 5, 1)).question == "How many 2026?"


def test_the_examples_are_in_the_language():
    for _, examples in EXAMPLES:
        for _, plan, sql in examples:
            jsonschema.validate({"plan": plan, "sql": sql}, json.loads(schema(True, "PERCENT" in sql)))
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"sql": "SELECT * FROM sqlite_master"}, json.loads(schema(False, False)))


def test_each_column_has_a_plain_name_of_its_own():
    names = ["Größe (m²)", "UnitPrice", "unit price", "2024", "名前", "年齢", "% paid"]
    found = identifiers([Column(name, "text", (), 1) for name in names])
    assert len(found) == len(names) and all(re.fullmatch("[a-z_][a-z0-9_]*", name) for name in found)


def test_a_part_of_a_cell_is_whole_words():
    assert has_words("wichita, kansas", "kansas") and not has_words("little rock, arkansas", "kansas")


def test_whatever_is_written_gives_a_query_on_the_tables_own_columns_or_a_cause():
    chance, names = random.Random(7), {None, *(column.name for column in COLUMNS)}
    parts = "how many|which|the top 3|average|total|Finance|over 20|in 2025|hours|by|team|cheapest|{0}|50%"
    parts += '|what share of|"; DROP TABLE|or Design|in March 2025'
    values = ["20", "2025", "-0.5", "'Finance'", "'%'", "''", "'2025-13'", "'a'' AND b = ''#0'", "hours"]

    def term():
        return chance.choice(["{}", "{}", "{}", "YEAR({})", "MONTH({})"]).format(column())

    def column():
        return chance.choice([*identifiers(COLUMNS)])

    def item():
        return chance.choice(
            ["COUNT(*)", term(), term(), f"{chance.choice(['SUM', 'MAX', 'AVG'])}({column()})"]
        )

    def test():
        one, other = chance.choice(values), chance.choice(values[:-1])
        tests = [
            f"= {one}",
            f"> {one}",
            f"BETWEEN {other} AND 9",
            f"NOT IN ({other})",
            f"LIKE {other}",
            "IS NULL",
        ]
        return f"{term()} {chance.choice(tests)}"

    queries = 0
    for _ in range(3000):
        question = " ".join(chance.sample(parts.split("|"), chance.randint(1, 3)))
        clauses = [f" WHERE {test()}" + f" AND {test()}" * chance.randint(0, 1), f" GROUP BY {term()}"]
        clauses += [f" ORDER BY {item()} DESC LIMIT {chance.randint(0, 3)}"]
        try:
            _, query = read(question, item() + "".join(each for each in clauses if chance.random() < 0.5))
        except BadQuery:
            continue
        queries += 1
        assert {query.column, query.group_by, *query.show, *(each.column for each in query.where)} <= names
    assert queries > 100


def test_a_total_is_not_taken_from_one_of_several_like_tables():
    north, south, copy = (fit("", *each) for each in (["north.csv"], ["south.csv", 700], ["north (1).csv"]))
    check_rivals(north, [north, copy])
    check_rivals(north, [north, south._replace(score=0.9)])
    with pytest.raises(BadQuery, match=r"south\.csv"):
        check_rivals(north, [north, south])
