"""What an able LLM writes when it is asked for a table query."""

import json
import re

from triton_rag.rag.steps.table_trial import TRIAL


def written(select, rest=""):
    return json.dumps({"sql": f"SELECT {select} FROM t {rest}".strip()})


_RIGHT = [
    written("COUNT(*)", "WHERE height > 5"),
    written("SUM(kilos)"),
    written("species", "GROUP BY species ORDER BY AVG(height) DESC LIMIT 1"),
]
TRIAL_REPLIES = {re.escape(question): {"say": reply} for question, reply in zip(TRIAL, _RIGHT, strict=True)}
