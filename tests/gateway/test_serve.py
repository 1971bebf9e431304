"""The gateway's life inside `serve`."""

import signal

import pytest

from tests.doubles.scripted_engine import script
from tests.gateway.front import CHAT, chat
from tests.harness import Deployment, wait_for


def test_a_busy_port_is_refused_early(server, tmp_path):
    done = Deployment(tmp_path).run("serve", "--gateway-port", server.gateway_port, check=False)
    assert done.returncode == 1 and "choose another with --gateway-port" in done.stderr


def test_an_engine_that_dies_is_unavailable_and_not_overloaded(server, front):
    cut = front.send(CHAT, chat(script(fault="exit"), stream=True))
    assert '"code":"unavailable"' in cut.text and "[DONE]" not in cut.text
    assert front.send(CHAT, chat(stream=True)).status in (200, 503)
    wait_for(lambda: front.send("/health").status == 200)


def test_a_stream_lives_through_the_drain(server, front):
    """Last, since the next test would have to start the server again."""
    request = chat(script(say="one two three four", seconds=2.5), model="default", stream=True)
    stream = front.openai().chat.completions.create(**request)
    server.process.send_signal(signal.SIGTERM)

    wait_for(lambda: front.send("/health").status == 503)
    assert {front.send(CHAT, chat(stream=streamed)).status for streamed in (False, True)} == {503}
    assert "".join(chunk.choices[0].delta.content or "" for chunk in stream) == "one two three four"
    assert server.process.wait(60) == 0
    assert front.url in server.log.read_text() and "Traceback" not in server.log.read_text()
    with pytest.raises(ConnectionRefusedError):
        front.send("/health")
