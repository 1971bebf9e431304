import random

import pytest

from tests.harness import Deployment
from tests.soak import office
from tests.soak.clerk import Clerk
from tests.soak.questions import FEATURES, Chained
from tests.soak.report import Report
from tests.soak.run import soak
from tests.soak.usage import GROWTH, growth, leaks


def test_a_short_soak_ends_every_request_with_its_own_answer_and_loses_no_write(tmp_path):
    soak(tmp_path, report := Report(), requests=400, upsets=1, fault_names=["killed Triton"])

    assert report.problems == []
    assert report.endings["stop"] > 200 and report.endings["outage"] > 0
    assert (report.engine_kills, report.restarts, len(report.recoveries)) == (1, 1, 2)
    assert report.writes > 0 and report.audit_lines > 0 and len(report.releases) > 1
    assert {each.__name__ for each in FEATURES} <= {name.partition(":")[0] for name in report.seen}
    assert report.seen["purge"] > 0


def test_the_soak_finds_a_restricted_word_anywhere_in_a_reply(tmp_path):
    clerk, rng = Clerk(Deployment(tmp_path), "key", Report(), 1), random.Random(0)
    questions = (Chained(number, rng, clerk) for number in range(99))
    question = next(each for each in questions if not each.inputs["groups"])

    with pytest.raises(AssertionError, match="it shows"):
        question.check({"details": {"steps": [{"query": office.secret_of("wages.csv")}]}})


def test_the_soak_tells_growth_from_warming_up():
    def grew(amounts):
        return {too_much for _, too_much in growth([dict.fromkeys(GROWTH, amount) for amount in amounts])}

    assert grew(min(n, 20) for n in range(100)) == {False}
    assert grew(range(100)) == {True}
    found = leaks({"files": 30, "threads": 30}, {"files": 36, "threads": 31}, restarts=6)
    assert [leaked for _, leaked in found] == [True, False]
