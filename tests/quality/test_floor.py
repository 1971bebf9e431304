"""The defaults must keep giving complete prompts for the kinds of question that people ask."""

from tests.quality.conftest import HANDBOOK
from triton_rag.evaluation.dataset import load_dataset
from triton_rag.evaluation.matching import is_right
from triton_rag.evaluation.quality.run import Options, report_on, run_systems


def test_the_handbook_is_answered_completely(pipeline, catalog):
    release, examples = catalog.get("handbook"), load_dataset(HANDBOOK).examples
    outcomes = run_systems(pipeline, release, examples, Options(0, 48, top_k=3), generate=None)
    report = report_on(pipeline, release, outcomes)
    ours, missed = report["pipeline"], [o.example.text for o in outcomes["pipeline"] if not is_right(o)]

    assert ours["complete"] >= 0.9, missed
    by_kind = [row["pipeline"]["complete"] for row in report["by_kind"].values()]
    assert min(share for share in by_kind if share is not None) >= 0.5, missed
    assert ours["complete"] > max(report[rival]["complete"] for rival in ("dense_top_5", "reranked_top_k"))
    assert ours["words"] <= 400
    assert ours["answerable_refused"] <= 0.04
    assert ours["answerable_low_confidence"] <= 0.35
    assert ours["unanswerable_refused_or_low"] >= 0.8, missed
