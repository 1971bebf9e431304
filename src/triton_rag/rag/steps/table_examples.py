"""Shows the LLM how a table query's form is filled in."""

import json

from triton_rag.rag.generation.model import Chat
from triton_rag.rag.steps.table_blanks import OTHER

_SYSTEM = """You turn a question about a table into a query, written as JSON.
- "where" gives the condition that each phrase means, or null if it only names the table. "other" is null \
unless the question sets one more condition.
- "select" is what to work out. COUNT(*) counts rows. If a column holds the quantity itself, take its SUM.
- "per" is the column whose values are ranked or compared, or null."""
_RENTALS = """Table: car-rentals.csv, 812 rows
Rental No: text, such as R-101, R-102
Customer: text, such as Adler Ltd, Brio
Vehicle: text, one of Van, Car, Truck
Depot: text, such as Bergen Harbour, Turku Airport
Days: number, from 1 to 30
Fee: number, from 40 to 5200
Start: date, from 2021-01-04 to 2024-12-20
Returned: text, one of Y, N"""
_SCHOOLS = """Table: schools.xlsx, 96 rows
School: text, such as Ash Grove, County High
Kind: text, one of Primary, Secondary
Girls: number, from 0 to 1010
Total: number, from 45 to 1900
Pass rate: number, from 0.31 to 0.99"""
# Each table, with its questions. Each of those has its `where`, `select`, `per` and `order`.
_EXAMPLES: dict[str, dict[str, tuple[dict[str, str | None], *tuple[str, ...]]]] = {
    _RENTALS: {
        "How many vans went out from Turku?": (
            {"vans": "Vehicle = Van", "Turku": "Depot contains Turku"},
            "COUNT(*)",
        ),
        "what did brio pay in march 2023": (
            {"brio": "Customer = Brio", "march 2023": "Start = 2023-03"},
            "SUM(Fee)",
        ),
        "Which depot has the most rentals still out?": (
            {OTHER: "Returned = N"},
            "COUNT(*)",
            "Depot",
            "highest",
        ),
        "top 3 priciest truck rentals": ({"truck": "Vehicle = Truck"}, "Fee", "Rental No", "highest"),
        "Which customer brought in the most money?": ({}, "SUM(Fee)", "Customer", "highest"),
        "Who rented for over 20 days?": ({"over 20": "Days > 20"}, "Customer"),
    },
    _SCHOOLS: {
        "How many pupils are there in the county schools list?": ({"county": None}, "SUM(Total)"),
        "Which school has the worst results?": ({}, "Pass rate", "School", "lowest"),
        "number of primary schools": ({"primary": "Kind = Primary"}, "COUNT(*)"),
    },
}


def example_turns() -> Chat:
    turns = [("system", _SYSTEM)]
    for table, questions in _EXAMPLES.items():
        for n, (asked, (where, *choices)) in enumerate(questions.items()):
            reply = {"where": where | {OTHER: where.get(OTHER)}}
            reply |= zip(("select", "per", "order"), [*choices, None, None], strict=False)  # type: ignore[arg-type]
            turns += [
                ("user", f"{table}\n\n" * (n == 0) + f"Question: {asked}"),
                ("assistant", json.dumps(reply)),
            ]
    return turns
