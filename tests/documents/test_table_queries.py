"""What a query on a table gives."""

import random
import statistics
from datetime import date, timedelta
from decimal import Decimal

import pytest
from msgspec.structs import replace

from tests.documents.table_queries import run, value
from triton_rag.search.tables import database
from triton_rag.search.tables.model import BadQuery, Condition, QueryStopped, TableQuery, describe_query
from triton_rag.search.tables.naming import values_named
from triton_rag.search.tables.query import run_query


def test_a_date_in_a_condition_is_a_period(column):
    ref = column("2023-12-31 23:00", "2024-01-01", "2024-01-31 09:00", "2024-02-01", "")
    for op, period, count in [
        *[("=", "2024", 3), ("=", "January 2024", 2), ("=", "2024-01-31", 1), ("=", "2024-01-01", 1)],
        *[(">", "2024-01", 1), (">=", "2024-01", 3), ("<", "2024", 1), ("<=", "2024-01-31", 3)],
        *[("!=", "2024", 2), ("is empty", "", 1), (">=", "2024-02-01", 1), ("<", "2024-02-01", 3)],
    ]:
        assert value(ref, "count", None, ("Value", op, period)) == str(count), (op, period)
    assert run(ref, "count", group_by="Value", period="year").rows == [
        ["(empty)", "1"],
        ["2023", "1"],
        ["2024", "3"],
    ]
    with pytest.raises(BadQuery, match="YYYY-MM-DD"):
        run(ref, "count", None, ("Value", "=", "01/02/2024"))


def test_a_total_counts_only_where_it_is_asked_for(table):
    people = {("F", "Young"): 11, ("F", "Old"): 23, ("M", "Young"): 47, ("M", "Old"): 95}
    lines = [
        f"{sex}|{age}|{sum(n for (s, a), n in people.items() if sex in (s, 'Total') and age in (a, 'All'))}"
        for sex in ("F", "M", "Total")
        for age in ("Young", "Old", "All")
    ]
    ref = table("Sex|Age|Count", *lines)
    assert run(ref, "sum", "Count").notes == ["Left out: 5 row(s) of totals."]
    for where in [(), (("Sex", "=", "total"),), (("Sex", "=", "total"), ("Age", "=", "all"))]:
        assert value(ref, "sum", "Count", *where) == "176"
    assert value(ref, "sum", "Count", ("Sex", "=", "F")) == "34"


def test_a_result_says_what_it_left_out(column):
    ref = column(*"1234567899", "over 500", "#DIV/0!", "")
    result = run(ref, "sum", "Value")
    assert (result.rows, result.matched, result.is_doubtful) == ([["54"]], 13, True)
    assert result.notes == [
        "Left out: 1 row(s) with no value in Value.",
        'Left out: 2 cell(s) of Value, such as "#div/0!", with no number.',
    ]
    assert run(ref, "count", None, ("Value", ">", "5")).is_doubtful
    assert not run(ref, "count").is_doubtful
    assert not run(ref, "sum", "Value", ("Name", "=", "ax")).is_doubtful
    top = run(ref, "rows", "Value", order="highest", limit=1, show=("Name",))
    assert (top.header, top.rows, top.is_cut) == (["Name", "Value"], [["ix", "9"], ["jx", "9"]], False)
    assert run(ref, limit=2).is_cut
    none = run(ref, "sum", "Value", ("Name", "=", "nobody"), ("Value", "<", "3"))
    assert (none.rows, none.unmatched) == ([["(empty)"]], [Condition("Name", "=", "nobody")])
    assert run(column("$5", "€6"), "sum", "Value").is_doubtful


def test_names_and_values_stay_text(table):
    name, cell = 'x"); DROP TABLE rows0; --', "' OR 1=1 -- %_"
    ref = table(f"Name|{name}|Cost|Cost", f"a|{cell}|1|3", "b|Straße|2|4")
    assert [each.name for each in ref.columns] == ["Name", name, "Cost", "Cost (4)"]
    assert (
        value(ref, "sum", "Cost", (name, "=", cell))
        == value(ref, "count", None, (name, "contains", "%"))
        == "1"
    )
    assert value(ref, "sum", "cost (4)", (name, "=", " STRASSE ")) == "4"
    assert values_named(ref, 'NEAR("a" OR *) ^ straße') == {"Name": [("a", True)], name: [("Straße", True)]}
    with pytest.raises(BadQuery, match="no column 'Price'; the table has 'Name'"):
        run(ref, "sum", "Price")
    with pytest.raises(BadQuery, match="'lots' is no number"):
        run(ref, "count", None, ("Cost", ">", "lots"))


def test_a_query_can_be_stopped_and_has_a_time_limit(table, monkeypatch):
    ref, query = (
        table("Name|Cost", *(f"n{n}|{n}" for n in range(500))),
        TableQuery(compute="count", group_by="Name"),
    )
    result = run_query(ref, query)
    assert (len(result.rows), result.total, result.is_cut) == (50, 500, True)
    monkeypatch.setattr(database, "_STEPS_BETWEEN_LOOKS", 100)
    with pytest.raises(QueryStopped, match=r"stopped$"):
        run_query(ref, query, lambda: True)
    monkeypatch.setattr(database, "MAX_SECONDS", 0)
    with pytest.raises(QueryStopped, match="over 0 s"):
        run_query(ref, query)


@pytest.mark.parametrize(
    ("question", "named"),
    [
        ("how many laptops are in new york", [("Laptop", True), ("New York", True)]),
        ("what does Atlas cost", [("Project Atlas", False)]),
        ("Who is in IT, in Zurich?", [("IT", True), ("Zürich", True)]),
        ("is it paid by e-wallet", [("Ewallet", True)]),
        ("German healthcare companies", [("Company", True), ("Health Care", True), ("Germany", False)]),
        ("Colleen Zima's design", [("Zima, Colleen", True), ("Design", True)]),
        ("東京都の支店", [("東京", True)]),
        ("", []),
    ],
)
def test_a_question_names_values(table, question, named):
    things = ["Laptop", "Project Atlas", "IT", "Ewallet", "Health Care", "Company", "Zima, Colleen", "No"]
    places = ["New York", "York", "Zürich", "Germany", "Design", "Web Design", "東京", "The Hague"]
    ref = table("Name|Location", *map("|".join, zip(things, places, strict=True)))
    assert [each for values in values_named(ref, question).values() for each in values] == named


def test_a_query_is_worded_on_one_line():
    where = (Condition("Team", "=", "A"), Condition("Team", "=", "B\nC"), Condition("Left", "is empty"))
    query = TableQuery(where=where, compute="sum", column="Cost", group_by="Day", period="year")
    assert describe_query(replace(query, order="highest", limit=3)) == (
        'sum of Cost where (Team = "A" or Team = "B C") and Left is empty, '
        "by year of Day, highest first, top 3"
    )


TESTS = {
    "=": lambda cell, wanted: cell == wanted,
    "!=": lambda cell, wanted: cell != wanted,
    ">": lambda cell, wanted: cell is not None and cell > wanted,
    ">=": lambda cell, wanted: cell is not None and cell >= wanted,
    "<": lambda cell, wanted: cell is not None and cell < wanted,
    "<=": lambda cell, wanted: cell is not None and cell <= wanted,
    "is empty": lambda cell, _: cell is None,
    "is not empty": lambda cell, _: cell is not None,
}
COMPUTES = {"sum": sum, "average": statistics.mean, "median": statistics.median, "min": min, "max": max}


@pytest.mark.parametrize("seed", range(10))
def test_queries_agree_with_plain_python(table, seed):
    pick = random.Random(seed)
    rows = [
        {
            "Team": pick.choice(["red", "green", "blue", "teal", None]),
            "Cost": pick.choice([None, Decimal(5), *(Decimal(pick.randint(-9999, 999_999)) / 100,) * 4]),
            "Day": str(date(2023, 11, 13) + timedelta(pick.randrange(99))),
        }
        for _ in range(pick.randint(30, 90))
    ]

    def line(number, team, cost, day):
        money = (
            "" if cost is None else f"{cost:,.2f}".translate(str.maketrans(",.", ".,") if seed % 2 else {})
        )
        team = pick.choice([str.upper, str.title])(team or "")
        return f"R-{number}|{team}|{money}|{date.fromisoformat(day):%d/%m/%Y}"

    def meets(row, condition):
        name, op, wanted = condition
        cell = row[name][: len(wanted)] if name == "Day" else row[name]
        return TESTS[op](cell, Decimal(wanted) if name == "Cost" else wanted)

    ref = table("Id|Team|Cost|Day", *(line(number, *row.values()) for number, row in enumerate(rows)))
    for _ in range(60):
        some = pick.choice(rows)
        where = [
            ("Team", pick.choice(["=", "!=", "is empty"]), some["Team"] or "red"),
            ("Cost", pick.choice(list(TESTS)), str(some["Cost"] or 0)),
            ("Day", pick.choice(list(TESTS)), some["Day"][: pick.choice([4, 7, 10])]),
        ]
        where, compute = (
            pick.sample(where, pick.randint(0, 2)),
            pick.choice([*COMPUTES, "count", "count_distinct"]),
        )
        matched = [row for row in rows if all(meets(row, each) for each in where)]
        expected = {}
        for team in {row["Team"] for row in matched}:
            group = [row["Cost"] for row in matched if row["Team"] == team]
            costs = [cost for cost in group if cost is not None]
            counts = {"count": len(group), "count_distinct": len(set(costs))}
            expected[team or "(empty)"] = counts.get(
                compute, COMPUTES[compute](costs) if costs and compute in COMPUTES else None
            )
        result = run(ref, compute, "Cost", *where, group_by="Team")
        found = {
            team.lower(): None if text == "(empty)" else Decimal(text.replace(",", ""))
            for team, text in result.rows
        }
        assert found == (pytest.approx(expected, abs=Decimal("0.005")) if compute == "average" else expected)
        assert float(value(ref, "percent", None, *where)[:-1]) == pytest.approx(
            100 * len(matched) / len(rows), abs=0.006
        )
        costs = sorted((row["Cost"] for row in matched if row["Cost"] is not None), reverse=True)
        top = run(ref, "rows", "Cost", *where, order="highest", limit=3)
        assert [rows[int(row[0][2:])]["Cost"] for row in top.rows] == [
            cost for cost in costs if cost >= min(costs[:3])
        ]
        assert result.matched == top.matched == len(matched)


def test_two_columns_compare_whatever_their_decimals(table):
    costs = table("Item|Spent|Budget", "a|10.50|10", "b|9.99|10", "c|12|n/a", "d|30|30", "e|7|5")
    assert [value(costs, "count", None, ("Spent", op, "Budget", True)) for op in "><="] == ["2", "1", "1"]


def test_a_month_is_of_any_year_and_narrows_a_year(column):
    dates = column("2023-03-05", "2024-03-20", "2024-04-01")
    assert value(dates, "count", None, ("Value", "=", "--03")) == "2"
    assert value(dates, "count", None, ("Value", "=", "--03"), ("Value", "=", "2024")) == "1"


def test_a_missing_name_leads_no_ranking(column):
    themes = [f"Theme {letter}" for letter in "abcdefghijklmn"]
    ranking = {"group_by": "Value", "order": "highest", "limit": 1}
    result = run(column(*themes, "Theme c", "NA", "NA", "NULL"), "count", **ranking)
    assert (result.rows, result.notes) == ([["Theme c", "2"]], ["Left out: 3 row(s) with no value in Value."])
    assert run(column("EMEA", "NA", "NA"), "count", **ranking).rows == [["NA", "2"]]
