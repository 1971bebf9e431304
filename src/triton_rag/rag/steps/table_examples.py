"""Shows the LLM how a table query's form is filled in."""

import json

from triton_rag.rag.generation.model import Chat
from triton_rag.rag.steps.table_blanks import OTHER

_SYSTEM = """You turn a question about a table into a query, written as JSON.
- "where" gives the condition that each phrase means, or null if it sets none. "other" is null \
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
Insured: text, one of Y, N
State: text, one of Returned, Out"""
_SCHOOLS = """Table: schools.xlsx, 96 rows
School: text, such as Ash Grove, County High
Kind: text, one of Primary, Secondary
Girls: number, from 0 to 1010
Total: number, from 45 to 1900
Pass rate: number, from 0.31 to 0.99"""


def _reply(
    select: str, where: dict[str, str | None], per: str | None = None, order: str | None = None
) -> str:
    return json.dumps(
        {"where": where | {OTHER: where.get(OTHER)}, "select": select, "per": per, "order": order}
    )


_EXAMPLES = {
    _RENTALS: {
        "How many vans went out from Turku?": _reply(
            "COUNT(*)", {"vans": "Vehicle = Van", "Turku": "Depot contains Turku"}
        ),
        "what did brio pay in march 2023": _reply(
            "SUM(Fee)", {"brio": "Customer = Brio", "march 2023": "Start = 2023-03"}
        ),
        "Which depot has the most rentals not yet back?": _reply(
            "COUNT(*)", {"back": "State = Out"}, "Depot", "highest"
        ),
        "top 3 priciest truck rentals": _reply("Fee", {"truck": "Vehicle = Truck"}, "Rental No", "highest"),
        "Which customer brought in the most money?": _reply("SUM(Fee)", {}, "Customer", "highest"),
        "What did the insured rentals earn?": _reply("SUM(Fee)", {"insured": "Insured = Y", "earn": None}),
        "How many lorries did we hand over?": _reply(
            "COUNT(*)", {"lorries": "Vehicle = Truck", "hand": None}
        ),
        "How many rentals haven't started?": _reply("COUNT(*)", {OTHER: "Start is empty"}),
        "Who rented for over 20 days?": _reply("Customer", {"over 20": "Days > 20"}),
    },
    _SCHOOLS: {
        "How many pupils are there in the county schools list?": _reply("SUM(Total)", {"county": None}),
        "Which school has the worst results?": _reply("Pass rate", {}, "School", "lowest"),
        "number of primary schools": _reply("COUNT(*)", {"primary": "Kind = Primary"}),
    },
}


def example_turns() -> Chat:
    turns = [("system", _SYSTEM)]
    for table, replies in _EXAMPLES.items():
        for n, (asked, reply) in enumerate(replies.items()):
            turns += [("user", f"{table}\n\n" * (n == 0) + f"Question: {asked}"), ("assistant", reply)]
    return turns
