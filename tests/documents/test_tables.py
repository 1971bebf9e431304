"""No value is put under a header that is not its own, and each passage of a table knows what it is about."""

import io

import docx
import pytest

from tests.documents import samples
from tests.documents.random_tables import Generator
from tests.documents.table_files import WRITERS, as_csv, as_docx, as_html, as_markdown
from triton_rag.documents.passages import split_passages
from triton_rag.settings.documents import DocumentSettings
from triton_rag.types import searchable_text


@pytest.fixture
def rows(read):
    return lambda name, content: read(name, content)[-1].text.split("\n\n")


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("kind", WRITERS)
def test_no_value_is_under_a_header_that_is_not_its_own(kind, seed, rows):
    generator = Generator(f"{kind}{seed}")
    labelled = generator.check(rows(f"a.{kind}", WRITERS[kind](generator.table())))
    # CSV and Markdown cannot merge cells, so their groups of columns may be in doubt.
    assert labelled or kind in ("csv", "md")


@pytest.mark.parametrize("seed", range(60))
@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_tables_that_share_a_sheet_keep_their_own_headers(kind, seed, rows):
    generator = Generator(f"sheet{kind}{seed}")
    chance, grid = generator.chance, []
    for _ in range(chance.randint(2, 3)):
        beside = chance.random() < 0.4
        band = generator.table(plain=beside)
        if beside:
            right, width = generator.table(plain=True), len(band[0])
            band += [[""] * width] * (len(right) - len(band))
            band = [[*row, "", *(right[n] if n < len(right) else [])] for n, row in enumerate(band)]
        grid += band + [[]] * chance.randint(1, 2)
    labelled = generator.check(rows(f"a.{kind}", WRITERS[kind](grid)))
    assert labelled or kind == "csv"


def grid_of(text):
    return [[None if cell == "<" else cell for cell in line.split(",")] for line in text.split("/")]


@pytest.mark.parametrize(
    ("kind", "grid", "expected"),
    [
        (
            "html",
            "Item,2024,</Assets:,,/Cash,$,500/Liabilities:,,/Loan,$,900",
            "Liabilities | Item: Loan | 2024: $900",
        ),
        ("csv", "Item,2024,,2023,/Cash,$,500,$,400/Loan,,9,,8", "Item: Loan | 2024: 9 | 2023: 8"),
        ("html", "Item,2024,<,</Loss,$,(500,)/Margin,,12,%", "Item: Loss | 2024: $(500)"),
        ("csv", "Item,Code,Cost/,-,$/Tea,7,5", "Item: Tea | Code: 7 | Cost $: 5"),
        ("csv", "Item,Currency,Price/Tea,$,5", "Item: Tea | Currency: $ | Price: 5"),
        ("csv", "Part,Weight,Length/,kg,cm/Beam,5,7", "Part: Beam | Weight kg: 5 | Length cm: 7"),
        (
            "html",
            ",2024,<,<,</,H1,<,H2,</,In,Out,In,Out/Tea,1,2,3,4",
            "Tea | 2024 H1 In: 1 | 2024 H1 Out: 2 | 2024 H2 In: 3 | 2024 H2 Out: 4",
        ),
        (
            "csv",
            ",2024,,2023,/,In,Out,In,Out/Tea,1,2,3,4",
            "Tea | 2024 In: 1 | 2024 Out: 2 | 2023 In: 3 | 2023 Out: 4",
        ),
        (
            "csv",
            ",,North,,South/,Jan,Feb,Mar,Apr/Tea,1,2,3,4",
            "|  | North |  | South\n| Jan | Feb | Mar | Apr\nTea | 1 | 2 | 3 | 4",
        ),
        ("md", ",Less than,/Item,1 year,Later/Rent,5,7", "| Less than\nItem | 1 year | Later\nRent | 5 | 7"),
        ("md", ",2024,2023/Tea,1,2/,2022,2021/Tea,3,4", "Tea | 2022: 3 | 2021: 4"),
        ("html", ",Acme,Zenit/Founded,1999,2001/Staff,5,7", "Staff | Acme: 5 | Zenit: 7"),
        ("html", "Name,<,City/Ada,King,London/Bo,Berg,Oslo", "Name: Bo | Name: Berg | City: Oslo"),
        ("csv", "Item,Cost/Tea,5/Milk,/Bread,3", "Item: Bread | Cost: 3"),
        ("csv", "Item,Cost/Costs:,/Rent,5/Total costs,5/Tax,1", "Item: Tax | Cost: 1"),
        ("csv", "Item,Q1,Q2/Tea,n.a.,n.a./Milk,pending,pending/Jam,1,2", "Item: Jam | Q1: 1 | Q2: 2"),
        ("csv", "Rent,500,600,700/Food,200,210,220", "Food | 200 | 210 | 220"),
        ("csv", "Size,8,10,12/Waist,60,64,68", "Size: Waist | 8: 60 | 10: 64 | 12: 68"),
        ("csv", "INV-1,Ada,Oslo/INV-2,Bo,Bern", "INV-2 | Bo | Bern"),
        ("docx", "Name,Ada/Role,Engineer/Team,Core", "Role | Engineer"),
        ("docx", "Term,Definition/Lease,A contract", "Term: Lease | Definition: A contract"),
        ("xlsx", "Project,Apollo/Owner,Ada/Status,Open", "Owner | Ada"),
        (
            "xlsx",
            "System,Owner/Payroll,Ada//Supplier,Status/Northwind,Blocked",
            "Supplier: Northwind | Status: Blocked",
        ),
        ("xlsx", "System,Owner/Payroll,Ada//Wiki,Ada/Mail,Bo", "System: Mail | Owner: Bo"),
        ("xlsx", "System,Owner/Payroll,Ada//Wiki,Cy/Mail,Bo", "System | Owner\nWiki | Cy\nMail | Bo"),
        ("xlsx", "Item,Cost/Tea,5/City,Staff count/Bern,9", "City: Bern | Staff count: 9"),
        ("xlsx", "Item,Cost//Tea,5//Milk,2//Total,7", "Item: Milk | Cost: 2"),
        ("xlsx", "Item,2024,,2023,Change/Tea,5,,4,1/Jam,7,,5,2", "Item: Jam | 2024: 7 | 2023: 5 | Change: 2"),
        ("xlsx", "Item,Cost,,City,Staff/Tea,5,,Bern,9", "City: Bern | Staff: 9"),
    ],
)
def test_a_row_reads_as_a_person_would_read_it(kind, grid, expected, rows):
    assert expected in rows(f"a.{kind}", WRITERS[kind](grid_of(grid)))


def test_a_row_with_a_cell_too_many_stands_as_it_is_below_its_header(rows):
    assert rows("a.csv", "Name,City\nAda,Oslo\nBerg, Bo,Bern")[1:] == [
        "Name: Ada | City: Oslo",
        "Name | City\nBerg | Bo | Bern",
    ]


def test_a_blank_markdown_header_is_none(rows):
    assert rows("a.md", "| | |\n|-|-|\n| Owner | Ada |\n| Status | Open |")[-1] == "Status | Open"


def test_html_headers_beside_their_values_and_an_unseen_cell(rows):
    assert (
        rows("a.html", "<table><tr><th>Founded<td>long ago<tr><th>Seat<td>Bern</table>")[-1] == "Seat | Bern"
    )
    page = "<table><tr><th>A<th>B<th>C<tr><td style='visibility:hidden'>0<td><s>1</s><td>2</table>"
    assert rows("a.html", page)[-1].endswith("C: 2")


def test_a_period_in_two_cells_is_a_title(read):
    grid = grid_of("Period,2023/Item,Qty,Cost/Tea,1,5//Period:,2024/Owner:,Ada//Item,Qty,Cost/Tea,3,7")
    [document] = read("a.csv", as_csv(grid))
    assert [(s.heading, document.text[s.start : s.end].split("\n")[-1]) for s in document.sections] == [
        ("Period 2023", "Item: Tea | Qty: 1 | Cost: 5"),
        ("Period: 2024, Owner: Ada", "Item: Tea | Qty: 3 | Cost: 7"),
    ]


def test_a_blank_line_after_each_row_ends_no_table(rows):
    assert rows("a.csv", "Who,Where\r\r\nAda,Oslo\r\r\nBo,Bern\r\r\n")[-1] == "Who: Bo | Where: Bern"


def two_years(kind):
    def table(year, header=True):
        return [["Item", "Cost"]] * header + [[f"Part {n} of lot {year % 100}x", str(n)] for n in range(90)]

    if kind in ("csv", "xlsx"):
        return WRITERS[kind]([["Costs 2023"], *table(2023), [], ["Costs 2024"], [], *table(2024)])
    if kind == "tsv":
        grid = [["Costs 2023"], *table(2023), [], ["Costs 2024"], *table(2024, header=False)]
        return as_csv(grid).replace(",", "\t")
    if kind == "md":
        return "\n\n".join(f"Some words.\n\n**Costs {y}**\n\n{as_markdown(table(y))}" for y in (2023, 2024))
    if kind == "html":
        captioned = as_html(table(2023)).replace("<table>", "<table><caption>Costs 2023</caption>")
        return f"{captioned}<p>Costs 2024</p><p>(in thousands)</p>{as_html(table(2024))}"
    source = docx.Document()
    for year in (2023, 2024):
        source.add_paragraph(f"Table 1. Costs {year}.")
        source.element.body.insert(-1, docx.Document(io.BytesIO(as_docx(table(year)))).tables[0]._tbl)
    return samples.saved(source)


@pytest.mark.parametrize("kind", ["csv", "tsv", "xlsx", "md", "html", "docx"])
def test_each_passage_of_a_table_carries_its_title(kind, read, encoder):
    [document] = read(f"a.{kind}", two_years(kind))
    passages = split_passages(document, encoder.words, encoder.passage_token_limit, DocumentSettings())
    for own, other in (("23", "24"), ("24", "23")):
        texts = [searchable_text(p.title, p.heading, p.text) for p in passages if f"lot {own}x" in p.text]
        assert len(texts) > 2
        assert all(f"Costs 20{own}" in text and f"20{other}" not in text for text in texts)
        assert all("Cost: " in text for text in texts)


@pytest.mark.parametrize("kind", ["html", "docx"])
@pytest.mark.parametrize(
    "grid",
    [
        [["Ann Lee", "Facilities", "Leeds"], ["Bo Chan", "Finance", "York"], ["Cy Dorn", "Legal", "Hull"]],
        [
            ["Tenant", "Acme", "Landlord", "Birch"],
            ["Start", "1 May", "End", "2 May"],
            ["Rent", "900", "Deposit", "300"],
        ],
        [["Name", "Ann", "Team", "Sales desk"], ["Role", "Clerk", "City", "York"]],
    ],
)
def test_a_first_row_like_the_others_is_no_header(rows, kind, grid):
    assert rows(f"a.{kind}", WRITERS[kind](grid)) == [" | ".join(row) for row in grid]


def test_a_word_table_style_can_mark_the_header(rows):
    source = docx.Document()
    table = source.add_table(0, 3, style="Light Grid")
    for row in (["Obst", "Farbe", "Herkunft"], ["Apfel", "rot", "Polen"]):
        for cell, text in zip(table.add_row().cells, row, strict=True):
            cell.text = text
    assert rows("a.docx", samples.saved(source))[-1] == "Obst: Apfel | Farbe: rot | Herkunft: Polen"


TOUCHING = [
    ["System", "Owner", "Tier"],
    ["Mail", "Ann", "Gold"],
    ["Vendor", "Contact", "Country"],
    ["Acme", "Cy", "Peru"],
]


@pytest.mark.parametrize("kind", WRITERS)
def test_a_second_header_among_words_ends_the_labels(rows, kind):
    assert rows(f"a.{kind}", WRITERS[kind](TOUCHING))[-3:] == [
        "System: Mail | Owner: Ann | Tier: Gold",
        "Vendor | Contact | Country",
        "System | Owner | Tier\nVendor | Contact | Country\nAcme | Cy | Peru",
    ]


def test_a_second_header_in_bold_starts_a_table(rows):
    grid = [
        [f"<b>{cell}</b>" if number % 2 == 0 else cell for cell in row] for number, row in enumerate(TOUCHING)
    ]
    assert rows("a.html", as_html(grid))[-1] == "Vendor: Acme | Contact: Cy | Country: Peru"


def test_a_header_may_have_just_its_first_cell_in_bold(rows):
    grid = [["<b>State</b>", "Rent", "Fee"], ["Ohio", "500", "20"], ["Utah", "600", "30"]]
    assert rows("a.html", as_html(grid))[-1] == "State: Utah | Rent: 600 | Fee: 30"


@pytest.mark.parametrize(("first", "second"), [("FY23", "FY24"), ("January", "February"), ("Q1", "Q2")])
def test_rows_under_a_new_period_leave_the_old_one(read, first, second):
    grid = [[first], ["Team", "Spend"], ["Ops", "10"], ["Dev", "20"], [second], ["Ops", "11"], ["Dev", "21"]]
    [document] = read("a.csv", as_csv(grid))
    assert [(s.heading, "Spend: 11" in document.text[s.start : s.end]) for s in document.sections] == [
        (first, False),
        (second, True),
    ]


def test_an_item_without_values_is_no_section_where_those_are_bold(rows):
    grid = [
        ["Item", "2024"],
        ["<b>Assets</b>", ""],
        ["Cash", "5"],
        ["Goodwill", ""],
        ["Stock", "7"],
        ["Total", "12"],
    ]
    assert rows("a.html", as_html(grid))[-2] == "Item: Stock | 2024: 7"


def test_numbers_above_each_other_and_pictures_in_a_cell(rows):
    grid = [["Plan", "Seats", "Support"], ["Team", "5<br>600", "<img alt=Yes>"]]
    assert rows("a.html", as_html(grid))[-1] == "Plan: Team | Seats: 5; 600 | Support: Yes"
