"""From a file's cells to the result of a query."""

import random
import statistics
from contextlib import suppress
from datetime import date, timedelta
from decimal import Decimal
from itertools import product
from typing import get_args

import pytest
from msgspec.structs import asdict, replace

from tests.documents import samples
from tests.documents.table_files import WRITERS, as_csv, as_xlsx
from triton_rag.documents import tree
from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.writing import write
from triton_rag.search.tables import database
from triton_rag.search.tables.model import (
    BadQuery,
    Compute,
    Condition,
    QueryStopped,
    TableQuery,
    TableRef,
    describe_query,
)
from triton_rag.search.tables.naming import values_named
from triton_rag.search.tables.query import run_query
from triton_rag.settings.documents import DocumentSettings
from triton_rag.store.collection import CollectionFolder
from triton_rag.store.segment import table_file


@pytest.fixture
def tables(read):
    def tables(name, content, **settings):
        if not (data := read(name, content, **settings)[-1].data):
            return []
        place = {"collection": "c", "doc_id": name, "segment": "segments/0", "file": "0" * 32}
        file = table_file(CollectionFolder("c").path / place["segment"], place["file"])
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data.database)
        return [TableRef(**asdict(table), **place) for table in data.tables]

    return tables


@pytest.fixture
def table(tables):
    """Takes lines with bars between their cells."""

    def table(*lines):
        [only] = tables("a.csv", as_csv([line.split("|") for line in lines]))
        return only

    return table


@pytest.fixture
def column(table):
    return lambda *cells: table("Name|Value", *(f"{chr(97 + n)}x|{cell}" for n, cell in enumerate(cells)))


def run(ref, compute="rows", column=None, *where, **options):
    conditions = tuple(Condition(*each) for each in where)
    return run_query(ref, TableQuery(compute=compute, column=column, where=conditions, **options))


def value(*arguments):
    [[only]] = run(*arguments).rows
    return only


@pytest.mark.parametrize(
    ("cells", "total"),
    [
        (["1,200", "35", "1,000,000"], "1,001,235"),
        (["1.200,50", "3,5", "1.000"], "2,204.00"),
        (["1 200,5", "1'000", "7"], "2,207.5"),
        (["1,00,000", "5"], "100,005"),
        (["$1,200.10", "($200.00)", "-$0.10", "$ -"], "$1,000.00"),
        (["12,50 €", "−2,25 €"], "€10.25"),
        (["EUR 5", "7 EUR"], "12 EUR"),
        (["12.5%", "(2.5%)", "1 %"], "11.0%"),
        (["100-", "30", "+5"], "-65"),
        (["5", "n/a", "", "-", "7*", "1[2]"], "13"),
        (["0.1"] * 3, "0.3"),
        (["1.5e+3", ".5"], "1,500.5"),
        (["9999999999999.01", "0.01"], "9,999,999,999,999.02"),
        (["0.123456789", "0.2"], "0.323456789"),
    ],
)
def test_numbers_are_read_as_they_were_saved(column, cells, total):
    result = run(column(*cells), "sum", "Value")
    assert (result.rows, result.is_doubtful) == ([[total]], False)


def test_the_rest_of_a_file_tells_a_decimal_point_from_a_separator(tables):
    def total(text):
        return value(*tables("a.csv", text), "sum", "Size")

    assert total("Name,Size\na,1.250\nb,2.500") == "3.75"
    assert total("Name;Size\na;1.250\nb;2.500") == "3,750"
    assert total("Name;Size;Rate\na;1.250;0.5\nb;2.500;0.7") == "3.75"


@pytest.mark.parametrize(
    "cells",
    [
        ["02134", "10001", "94105"],
        ["4111111111111111", "4111111111111112"],
        ["1.2.3", "1.10.0"],
        ["03/04/2024", "05/06/2024"],
        ["13/04/2024", "04/13/2024"],
        ["2010-11", "2011-12"],
        ["10-20", "20-30"],
        ["5", "many", "few"],
    ],
)
def test_codes_and_undecided_dates_are_text(column, cells):
    ref = column(*cells)
    assert ref.columns[1].kind == "text"
    assert run(ref, "rows", None, ("Value", "=", cells[0])).rows == [["ax", cells[0]]]
    for query in [("sum", "Value"), ("max", "Value"), ("count", None, ("Value", ">", "1"))]:
        with pytest.raises(BadQuery, match="'Value' is text"):
            run(ref, *query)


@pytest.mark.parametrize(
    ("cells", "ends"),
    [
        (["03/04/2024", "25/12/2023"], ("2023-12-25", "2024-04-03")),
        (["03/04/2024", "12/25/2023"], ("2023-12-25", "2024-03-04")),
        (["3/4/24 1:05 PM", "12/25/63"], ("1963-12-25", "2024-03-04 13:05:00")),
        (["03.04.2024", "1.2.2024"], ("2024-02-01", "2024-04-03")),
        (["5-Jan-24", "March 3rd, 2024", "1 Sept 2023"], ("2023-09-01", "2024-03-03")),
        (["2024-01-05T10:00:00Z", "2024/1/4", "n/a"], ("2024-01-04", "2024-01-05 10:00:00")),
        (["Jan 2024", "2023-11"], ("2023-11", "2024-01")),
    ],
)
def test_dates_are_read_in_one_order_for_the_whole_column(column, cells, ends):
    ref = column(*cells)
    assert ref.columns[1].examples == ends == (value(ref, "min", "Value"), value(ref, "max", "Value"))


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


@pytest.mark.parametrize("kind", ["xlsx", "xls", "ods"])
def test_a_sheet_gives_stored_values_and_says_what_it_hides(tables, saved_as, kind):
    def fill(book):
        sheet = book.add_worksheet("Costs")
        sheet.write_row(0, 0, ["Item", "Cost", "Share", "Postcode", "Day"])
        formats = [book.add_format({"num_format": code}) for code in ("$#,##0", "0%", "00000", "dd/mm/yyyy")]
        for row, cost in enumerate([1.4, 1.3, 1000.45, 7], 1):
            sheet.write(row, 0, f"Item {chr(96 + row)}")
            for x, cell in enumerate([cost, 0.104, 2134, date(2024, 3, row)]):
                sheet.write(row, x + 1, cell, formats[x])
        sheet.set_row(4, options={"hidden": True})

    file = saved_as(kind, "costs.xlsx", samples.workbook(fill))
    [ref] = tables(*file)
    assert (ref.name, [each.kind for each in ref.columns]) == (
        "Costs",
        ["text", "number", "number", "text", "date"],
    )
    assert (value(ref, "sum", "Share"), value(ref, "max", "Day")) == ("31.2%", "2024-03-03")
    result = run(ref, "sum", "Cost")
    assert (result.rows, result.is_doubtful) == ([["$1,003.15"]], True)
    assert result.notes == ["Left out: 1 hidden row(s) of the sheet."]
    result = run(*tables(*file, include_hidden=True), "sum", "Cost")
    assert (result.rows, result.notes) == ([["$1,010.15"]], [])


@pytest.mark.parametrize(
    "lines",
    [
        ["a|N|10", "b|N|20", "c|S|300", "Total||330"],
        ["a|N|10", "b|N|20", "c|S|300", "||330"],
        ["a|N|10", "b|N|20", "|N Total|30", "c|S|300", "|S Total|300", "|Grand Total|330"],
        ["a|N|10", "b|N|20", "Subtotal|N|30", "c|S|300", "Subtotal|S|300", "Total costs|Both|330"],
        ["North||", "a|N|10", "b|N|20", "Total||30", "South||", "c|S|300", "Total||300"],
        [
            "a|N|10",
            "b|N|20",
            "c|S|300",
            "",
            "Total||330",
            "Average||110",
            "",
            "Prices are net||",
            "* Estimate||",
        ],
        ["a|N|10", "b|N|20", "c|S|300", "Source: our ledger||"],
        ["a|N|10", "b|N|20", "Item|Region|Cost", "c|S|300"],
        ["a|N|10", "b|N|20", "", "c|S|300"],
        ["Total Recall|N|10", "Total|N|20", "All About Eve|S|300"],
        ["a|Average|10", "b|Good|20", "c|Average|300"],
        ["Total Care|N|10", "b|N|20", "Total Care|S|300"],
    ],
)
def test_totals_and_notes_are_no_records(table, lines):
    ref = table("Item|Region|Cost", *lines)
    result = run(ref, "sum", "Cost")
    assert (ref.rows, result.matched, result.rows, result.is_doubtful) == (3, 3, [["330"]], False)


def test_a_row_that_is_only_called_a_total_is_left_out_with_a_warning(table):
    ref = table("Name|Type|Seconds", "a|Total|10", "b|Partial|20", "c|Total|300")
    assert run(ref, "count").notes == ["Left out: 2 row(s) that may be totals."]
    assert run(ref, "count").is_doubtful
    for kind, seconds in [("total", "310"), ("partial", "20")]:
        result = run(ref, "sum", "Seconds", ("Type", "=", kind))
        assert (result.rows, result.is_doubtful) == ([[seconds]], False)


def test_a_first_row_that_sums_up_the_rest_is_a_total_whatever_its_name(table, column):
    ref = table("Country|People", "World|780", *(f"{chr(97 + n)}x|{10 * n + 10}" for n in range(12)))
    result = run(ref, "sum", "People")
    assert (result.rows, result.is_doubtful) == ([["780"]], False)
    assert value(ref, "sum", "People", ("Country", "=", "world")) == "780"
    assert run(column(500, 250, 150, 100), "sum", "Value").is_doubtful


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


def test_each_table_of_a_sheet_is_its_own_and_sections_are_a_column(tables):
    lines = [
        "Costs",
        "Item|Cost",
        "Office:",
        "Desk|10",
        "Lamp|5",
        "Travel:",
        "Train|7",
        "",
        "Staff",
        "Name|Role|Age",
    ]
    costs, staff = tables(
        "a.xlsx", as_xlsx([line.split("|") for line in [*lines, "Ann|Cook|30", "Bo|Cook|41"]])
    )
    assert (costs.name, staff.name, staff.rows) == ("Data > Costs", "Data > Staff", 2)
    assert run(costs, "sum", "Cost", group_by="Section").rows == [["Office", "15"], ["Travel", "7"]]


@pytest.mark.parametrize("kind", ["md", "html", "docx"])
def test_only_a_long_table_in_a_text_is_data(tables, kind):
    grid = [["Item", "Cost"], *([f"Part {chr(97 + n)}", str(n)] for n in range(25))]
    assert value(*tables(f"a.{kind}", WRITERS[kind](grid)), "sum", "Cost") == "300"
    assert tables(f"a.{kind}", WRITERS[kind](grid[:6])) == []


def test_a_table_on_a_page_may_go_on_and_is_no_data():
    table = tree.Table([["Item", "Cost"], *([f"Part {chr(97 + n)}", str(n)] for n in range(25))])
    page = tree.Page(1, [table])
    for block, is_kept in [(table, True), (page, False), (tree.Attachment([page], 1), False)]:
        assert bool(write(DocumentDraft("a.eml", DocumentSettings()), [block]).finish().data) == is_kept


@pytest.mark.parametrize("seed", range(5))
def test_any_cells_can_be_kept_and_queried(tables, seed):
    pick = random.Random(seed)
    kinds = [
        ["1", "2", "3", "0", "-0", "1e+99", "9e-99", "0.0000001", "1,5", "(3", "٣", "1٣", "5%", "$-", "=A1"],
        ["2024-02-30", "0000-01-01", "2024-01-02", "1/2/03", "13/2/03 25:00", "May 2024", "9999-12-31"],
        ["Total", "All", "a total", "Average", "", "", "n/a", "Note: x", "e\u0301", "\u200b", "x" * 400],
    ]
    for _ in range(20):
        pools = [
            pick.sample(pick.choice(kinds), 3) + [""] * pick.randrange(2) for _ in range(pick.randint(1, 4))
        ]
        grid = [
            ["Name", "Cost", "", "Cost"],
            *([*map(pick.choice, pools)] for _ in range(pick.randint(1, 14))),
        ]
        for ref in tables("a.csv", as_csv(grid)):
            assert value(ref, "count") == str(ref.rows)
            for column, compute in product(ref.columns, get_args(Compute)):
                with suppress(BadQuery):
                    result = run(ref, compute, column.name, group_by=ref.columns[0].name, order="lowest")
                    assert all(isinstance(cell, str) for row in result.rows for cell in row)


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


def test_a_product_called_total_is_a_record_though_its_quantity_adds_up(table):
    rows = [
        "Soap|Ann|3.49|1",
        "Floss|Bo|2.10|1",
        "Paste, 2 tubes total|Cy|5.99|1",
        "Comb|Di|1.25|2",
        "Gel|Ed|4.00|1",
    ]
    assert value(table("Item|Buyer|Price|Quantity", *rows), "count") == "5"
