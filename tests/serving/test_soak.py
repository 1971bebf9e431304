from tests.soak import soak


def test_a_short_soak_ends_every_request_with_its_own_answer_and_loses_no_write(tmp_path):
    report = soak(tmp_path, requests=400, upsets=1, fault_names=["killed Triton"])

    assert report.faults == []
    assert report.endings["stop"] > 200 and report.endings["outage"] > 0
    assert (report.engine_kills, len(report.recoveries)) == (1, 1)
    assert report.writes > 0 and len(report.releases) > 1
