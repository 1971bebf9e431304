"""What an able LLM writes into the form of a table query."""

import json
import re

from triton_rag.rag.steps.querying import TRIAL


def form(select, *where, **more):
    conditions = [{"column": column, "op": op, "value": value} for column, op, value in where]
    fields = {"select": [select] if isinstance(select, str) else select, "where": conditions}
    return json.dumps(fields | {"group_by": None, "order_by": None, "limit": None} | more)


_RIGHT = [
    form("AVG(Height)", ("Tree", "=", "Pear"), ("Field", "=", "South")),
    form("COUNT(*)", ("Harvest", ">", "60")),
    form(["Field", "SUM(Harvest)"], group_by="Field", order_by="SUM(Harvest) ASC", limit=1),
]
TRIAL_REPLIES = {re.escape(question): {"say": reply} for question, reply in zip(TRIAL, _RIGHT, strict=True)}
