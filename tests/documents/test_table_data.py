"""From a file's cells to typed rows."""

import random
from contextlib import suppress
from datetime import date
from itertools import product
from typing import get_args

import pytest

from tests.documents import samples
from tests.documents.table_files import WRITERS, as_csv, as_xlsx
from tests.documents.table_queries import run, value
from triton_rag.documents import tree
from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.writing import write
from triton_rag.search.tables.model import BadQuery, Compute
from triton_rag.settings.documents import DocumentSettings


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


def test_a_product_called_total_is_a_record_though_its_quantity_adds_up(table):
    rows = [
        "Soap|Ann|3.49|1",
        "Floss|Bo|2.10|1",
        "Paste, 2 tubes total|Cy|5.99|1",
        "Comb|Di|1.25|2",
        "Gel|Ed|4.00|1",
    ]
    assert value(table("Item|Buyer|Price|Quantity", *rows), "count") == "5"
