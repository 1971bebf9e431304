from tests.soak.report import Report
from tests.soak.run import soak
from tests.soak.usage import GROWTH, growth, leaks


def test_a_short_soak_ends_every_request_with_its_own_answer_and_loses_no_write(tmp_path):
    soak(tmp_path, report := Report(), requests=400, upsets=1, fault_names=["killed Triton"])

    assert report.problems == []
    assert report.endings["stop"] > 200 and report.endings["outage"] > 0
    assert (report.engine_kills, report.restarts, len(report.recoveries)) == (1, 1, 2)
    assert report.writes > 0 and report.audit_lines > 0 and len(report.releases) > 1


def test_the_soak_tells_growth_from_warming_up():
    def grew(amounts):
        return {too_much for _, too_much in growth([dict.fromkeys(GROWTH, amount) for amount in amounts])}

    assert grew(min(n, 20) for n in range(100)) == {False}
    assert grew(range(100)) == {True}
    found = leaks({"files": 30, "threads": 30}, {"files": 36, "threads": 31}, restarts=6)
    assert [leaked for _, leaked in found] == [True, False]
