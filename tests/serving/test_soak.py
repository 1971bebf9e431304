from tests.soak import soak


def test_a_short_soak_ends_every_request_with_its_own_answer(tmp_path):
    report = soak(tmp_path, requests=600, upsets=1)

    assert report.faults == []
    assert report.endings.total() == 600
    assert report.endings["stop"] > 200
    assert (report.engine_kills, len(report.releases)) == (1, 2)
