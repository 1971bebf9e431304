"""What an able LLM writes into the form of a table query."""

import json
import re

from triton_rag.rag.steps.table_trial import TRIAL


def form(select, where=(), per=None, order=None):
    return json.dumps({"where": {"other": None, **dict(where)}, "select": select, "per": per, "order": order})


_RIGHT = [
    form("COUNT(*)", {"over 5": "Height > 5"}),
    form("SUM(Kilos)"),
    form("AVG(Height)", per="Species", order="highest"),
]
TRIAL_REPLIES = {re.escape(question): {"say": reply} for question, reply in zip(TRIAL, _RIGHT, strict=True)}
