"""What a table that cannot be read means for the rest of a question's steps."""

import asyncio

import pytest
from msgspec.structs import replace

from triton_rag.rag.checks.model import Signs
from triton_rag.rag.model import Question
from triton_rag.rag.prepared import Leads, Prepared
from triton_rag.rag.steps.querying import Querying
from triton_rag.rag.steps.table_trial import trial_table
from triton_rag.rag.steps.task import Task


@pytest.mark.parametrize("missing_rows", [None, "needed"])
def test_a_table_that_is_gone_stops_only_a_question_about_its_rows(tmp_path, missing_rows):
    table = trial_table().table
    table.ref = replace(table.ref, collection="c", segment="segments/0", file="0" * 32)
    first = Prepared(None, signs=Signs(coverage=0.001, missing_rows=missing_rows))
    task = Task(Question(text="Where is the kit kept?"), "c", None, None, 0, None)
    outcome = asyncio.run(Querying(None, None, tmp_path).answer(task, first, Leads(tables=[table]), 2))
    assert (outcome, bool(first.signs.shortfall)) == ((first, True) if missing_rows else (None, False))
