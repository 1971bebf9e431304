from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.doubles.scripted_engine import script
from tests.harness import wait_for
from tests.serving.test_admission import ENDLESS
from tests.serving.test_routes import BACKUPS


def test_an_engine_error_fails_that_request_alone(server):
    failed = server.ask([ENDLESS, script(fault="raise")])

    assert (failed.status, "scripted failure" in failed.error) == (500, True)
    assert server.ask("Next")["response"] == "Next"
    wait_for(lambda: len(server.journal("end")) == 3, seconds=20)


def test_a_killed_engine_fails_its_requests_and_comes_back(server):
    broken = server.folder / "broken"
    with ThreadPoolExecutor() as pool:
        whole, streamed = pool.submit(server.ask, ENDLESS), pool.submit(lambda: list(server.stream(ENDLESS)))
        wait_for(lambda: len(server.journal("start")) == 2)
        broken.touch()
        server.processes("engines.host")[0].kill()

    assert (whole.result().status, "engine stopped" in whole.result().error) == (503, True)
    assert "engine stopped" in streamed.result()[-1]["error"]
    wait_for(lambda: "told not to start; restarting in" in server.log.read_text())
    assert not server.healthy()
    assert "restarting" in server.ask(BACKUPS).error
    assert server.search(BACKUPS).status == 200

    broken.unlink()
    wait_for(server.healthy)
    assert server.ask("Back")["response"] == "Back"
    assert list(server.stream("Back"))[1] == {"response": "Back"}


@pytest.mark.parametrize("fault", ["freeze", "stall"])
def test_a_hung_engine_is_replaced(server, fault):
    (before,) = server.processes("engines.host")
    result = server.ask(script(fault=fault))

    assert (result.status, "engine stopped" in result.error) == (503, True)
    wait_for(server.healthy)
    assert not before.is_running()
    assert server.ask("Back")["response"] == "Back"
