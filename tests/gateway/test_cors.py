"""Calls from other sites' pages."""

import pytest

from tests.gateway.front import CHAT, SEARCH, chat
from triton_rag.gateway.app import ROUTES
from triton_rag.gateway.auth.keys import create_key

PORTAL = "https://portal.example.com"


def preflight(front, origin, path=CHAT):
    headers = {"Origin": origin, "Access-Control-Request-Method": "POST"}
    return front.send(path, headers=headers, method="OPTIONS")


def granted(reply):
    return {name: value for name, value in reply.headers.items() if name.startswith("Access-Control")}


def test_no_site_is_allowed_by_default(front):
    assert not granted(preflight(front, PORTAL)) and not granted(front.send(CHAT, chat(), {"Origin": PORTAL}))


def test_a_listed_site_reads_answers_streams_and_errors(own_gateway):
    front = own_gateway(cors_origins=[PORTAL])

    asked = preflight(front, PORTAL)
    assert asked.status == 204 and "Authorization" in asked.headers["Access-Control-Allow-Headers"]
    for path, body, status in ((CHAT, chat(), 200), (CHAT, chat(stream=True), 200), (SEARCH, {}, 400)):
        reply = front.send(path, body, {"Origin": PORTAL})
        assert (reply.status, reply.headers["Vary"]) == (status, "Origin")
        assert granted(reply).keys() == {"Access-Control-Allow-Origin", "Access-Control-Expose-Headers"}
        assert reply.headers["Access-Control-Allow-Origin"] == PORTAL


def test_a_browser_may_ask_about_every_route_before_it_sends_its_key(own_gateway):
    front = own_gateway(cors_origins=[PORTAL])
    create_key("portal")

    assert {preflight(front, PORTAL, route.template).status for route in ROUTES} == {204}


@pytest.mark.parametrize("origin", ["null", f"{PORTAL}.example.org", "http://portal.example.com"])
def test_any_other_site_gets_nothing(own_gateway, origin):
    front = own_gateway(cors_origins=[PORTAL])
    reply = front.send(CHAT, chat(), {"Origin": origin})
    assert reply.status == 403 and not granted(reply) and not granted(preflight(front, origin))
