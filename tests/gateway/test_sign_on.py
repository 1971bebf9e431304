"""OIDC access tokens, from a provider on loopback."""

import asyncio
import io
import json
import re
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import jwt
import mcp
import pytest
import tomli_w
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from mcp.client.oauth import BrowserAuth
from mcp.client.streamable_http import streamable_http_client

from tests.doubles.oidc_provider import OidcProvider
from tests.gateway.front import CHAT, MCP, MCP_HEADERS, SEARCH, Front, chat, tool_call
from tests.harness import free_ports, wait_for
from tests.provider.running import RealProvider
from triton_rag import Client, RagError
from triton_rag.cli.main import main
from triton_rag.gateway.auth import provider as provider_module
from triton_rag.gateway.auth.keys import create_key
from triton_rag.gateway.preflight import check_gateway
from triton_rag.settings.pipeline import load_pipeline

SALARIES = {"query": "salaries", "collection": "staff"}


@pytest.fixture
def provider(monkeypatch):
    monkeypatch.setattr(provider_module, "_PAUSE_SECONDS", 0.05)
    with OidcProvider() as started:
        yield started


@pytest.fixture
def signed_on(own_gateway, provider):
    """Starts a gateway with these OIDC settings. Returns a function from a token to its caller."""

    def start(**settings):
        port = own_gateway(oidc=provider.settings(**{"collections": ["staff"]} | settings)).port
        return lambda token: Front(port, token)

    return start


def seen(front, **fields):
    return {source["doc_id"] for source in front.send(SEARCH, SALARIES | fields).json["sources"]}


def outcome(front):
    reply = front.send("/v1/models")
    return 200 if reply.status == 200 else (reply.status, reply.json["error"]["code"])


def test_a_token_has_its_claims_groups_and_the_settings_rights(server, signed_on, provider):
    holder = signed_on(priority=3)
    ann, bob = holder(provider.token("ann", ["hr", "sales"])), holder(provider.token("bob"))

    assert seen(bob) == seen(bob, groups=["hr"]) == seen(ann, groups=["sales"]) == {"lunch.md"}
    assert seen(ann, user="bob") == {"lunch.md", "pay.md"}
    entry = json.loads((server.folder / "audit.jsonl").read_text().splitlines()[-1])
    assert (entry["key"], entry["user"]) == (None, "ann")
    assert [model["id"] for model in ann.send("/v1/models").json["data"] if "/" not in model["id"]] == [
        "staff"
    ]
    assert ann.send(CHAT, chat(model="default")).status == 404
    assert ann.send(CHAT, chat(priority=2)).status == 403
    assert Client(ann.url, ann.key).ask("When are salaries paid?").sources[0].doc_id == "pay.md"


def test_a_token_reaches_only_the_listed_collections(signed_on, provider):
    token = provider.token("ann")
    assert signed_on(collections=[])(token).send(SEARCH, SALARIES).status == 404
    assert signed_on(collections=["*"])(token).send(CHAT, chat(model="default")).status == 200


def test_setting_it_up_locks_the_gateway_and_keys_still_work(signed_on, provider):
    check_gateway(
        load_pipeline(
            "cpu", {"gateway": {"host": "0.0.0.0", "port": free_ports(1)[0], "oidc": provider.settings()}}
        )
    )
    holder = signed_on()
    assert outcome(holder(None)) == (401, "missing_api_key")
    assert outcome(holder("anything")) == (401, "invalid_api_key")
    assert outcome(holder(create_key("app")[0])) == outcome(holder(provider.token("ann"))) == 200


def test_wrong_expired_and_unsigned_tokens_are_refused(signed_on, provider):
    holder, claims, header = signed_on(), provider.claims("ann", ["hr"]), {"kid": provider.key_id}
    stranger = rsa.generate_private_key(65537, 2048)
    head, _, signature = provider.token("ann").split(".")
    wrong = {
        "another issuer": provider.token("ann", iss=f"{provider.issuer}/other"),
        "no issuer": provider.token("ann", iss=None),
        "another audience": provider.token("ann", aud="other"),
        "no audience": provider.token("ann", aud=None),
        "no expiry": provider.token("ann", exp=None),
        "not valid yet": provider.token("ann", nbf=time.time() + 600),
        "no user": provider.token("ann", sub=None),
        "unsigned": jwt.encode(claims, None, "none", header),
        "shared secret": jwt.encode(claims, "s" * 32, "HS256", header),
        "another's key": jwt.encode(claims, stranger, "RS256", header),
        "another kind of key": jwt.encode(claims, ec.generate_private_key(ec.SECP256R1()), "ES256", header),
        "an unknown key": jwt.encode(claims, stranger, "RS256", {"kid": "unknown"}),
        "changed claims": f"{head}.{provider.token('ann', ['hr']).split('.')[1]}.{signature}",
        "no signature": provider.token("ann").rpartition(".")[0] + ".",
        "not a token": "a.b.c",
        "not text": "\xff.\xfe.\xfd",
    }
    outcomes = {name: outcome(holder(token)) for name, token in wrong.items()}
    assert outcomes == dict.fromkeys(wrong, (401, "invalid_token"))
    assert outcome(holder(provider.token("ann", exp=time.time() - 61))) == (401, "expired_token")
    assert outcome(holder(provider.token("ann", nbf=time.time() + 30))) == 200
    assert outcome(holder(provider.token("ann", aud=["other", claims["aud"]], iat=time.time() + 5))) == 200


@pytest.mark.parametrize(
    ("name", "claims", "sees_pay"),
    [
        ("groups", {"groups": "hr"}, True),
        ("groups", {"groups": [f"{number:036}" for number in range(200)] + ["hr"]}, True),
        ("groups", {"groups": {"hr": True}}, False),
        ("groups", {"groups": [["hr"], 7, None]}, False),
        ("realm_access.roles", {"realm_access": {"roles": ["hr"]}}, True),
        ("realm_access.roles", {"realm_access": "hr", "groups": ["hr"]}, False),
        ("https://example.com/groups", {"https://example.com/groups": ["hr"]}, True),
    ],
)
def test_the_forms_in_which_providers_give_groups(signed_on, provider, name, claims, sees_pay):
    assert ("pay.md" in seen(signed_on(groups_claim=name)(provider.token("ann", **claims)))) == sees_pay


def test_a_key_that_names_no_algorithm_serves_any_of_its_kind(signed_on, provider):
    holder, key, header = signed_on(), provider.keys[provider.key_id], {"kid": provider.key_id}
    for algorithm in ("RS512", "PS256"):
        assert outcome(holder(jwt.encode(provider.claims("ann"), key, algorithm, header))) == 200


def test_a_new_key_works_at_once_and_a_withdrawn_one_stops(signed_on, provider, monkeypatch):
    holder = signed_on()
    old = holder(provider.token("ann"))
    assert [outcome(old) for _ in range(3)] == [200] * 3 and provider.requests.count("/keys") == 1
    provider.rotate()
    assert outcome(holder(provider.token("ann"))) == outcome(old) == 200

    provider.rotate(keep_old=False)
    monkeypatch.setattr(provider_module, "_FRESH_SECONDS", 0)
    assert outcome(old) == (401, "invalid_token")


def test_a_provider_that_lists_no_key_has_withdrawn_them_all(signed_on, provider, monkeypatch):
    ann = signed_on()(provider.token("ann"))
    assert outcome(ann) == 200

    provider.keys.clear()
    monkeypatch.setattr(provider_module, "_FRESH_SECONDS", 0)
    assert outcome(ann) == (401, "invalid_token")


def test_a_provider_whose_tokens_name_no_key_can_replace_it(signed_on, provider):
    def holder_of_a_new_token():
        return holder(jwt.encode(provider.claims("ann"), provider.keys[provider.key_id], "RS256"))

    holder = signed_on()
    assert outcome(old := holder_of_a_new_token()) == 200
    provider.rotate(keep_old=False)
    assert (outcome(holder_of_a_new_token()), outcome(old)) == (200, (401, "invalid_token"))


def test_a_token_has_the_same_rights_in_the_tools_for_agents(signed_on, provider):
    def shown(token, tool, **arguments):
        return holder(token).send(MCP, tool_call(tool, **arguments), MCP_HEADERS).text

    holder, ann, bob = signed_on(), provider.token("ann", ["hr"]), provider.token("bob")
    for tool, arguments in (("search", SALARIES), ("ask", SALARIES), ("read_document", {"doc_id": "pay.md"})):
        assert "25th" in shown(ann, tool, **arguments) and "25th" not in shown(bob, tool, **arguments)
    assert "model_not_found" in shown(ann, "read_document", doc_id="backups.md", collection="default")


def test_while_the_provider_is_down_known_keys_work_and_others_get_503(signed_on, provider, monkeypatch):
    holder, provider.down = signed_on(), True
    known = holder(provider.token("ann"))
    assert outcome(known) == (503, "unavailable")
    provider.down = False
    wait_for(lambda: outcome(known) == 200)

    provider.down = True
    provider.rotate()
    monkeypatch.setattr(provider_module, "_FRESH_SECONDS", 0)
    assert (outcome(known), outcome(holder(provider.token("ann")))) == (200, (503, "unavailable"))


def test_a_hung_provider_holds_up_only_those_who_need_it_and_is_asked_once(signed_on, provider):
    holder = signed_on()
    known = holder(provider.token("ann"))
    assert outcome(known) == 200
    provider.rotate()
    provider.answering.clear()
    provider.requests.clear()
    with ThreadPoolExecutor(8) as pool:
        waiting = [pool.submit(outcome, holder(provider.token("bob"))) for _ in range(8)]
        wait_for(lambda: provider.requests)
        assert outcome(known) == outcome(holder(create_key("app")[0])) == 200
        assert not any(each.done() for each in waiting)
        provider.answering.set()
    assert [each.result() for each in waiting] == [200] * 8 and provider.requests.count("/keys") == 1


def test_each_user_has_a_rate_limit_that_a_new_token_does_not_reset(signed_on, provider):
    holder = signed_on(rate_limit=2, user_claim="email")
    tokens = [provider.token(str(n), email=name) for n, name in enumerate(["ann", "ann", "ann", "bob"])]
    assert [outcome(holder(token)) for token in tokens] == [200, 200, (429, "rate_limit_exceeded"), 200]


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"oidc": {"issuer": "http://login.example.com", "audience": "a"}}, "https"),
        ({"oidc": {"issuer": "https://login.example.com"}}, "audience"),
        ({"cors_origins": ["*"]}, "not an origin"),
        ({"cors_origins": ["https://wiki.example.com/page"]}, "not an origin"),
    ],
)
def test_unsafe_settings_are_refused(settings, named):
    with pytest.raises(RagError, match=named):
        load_pipeline("cpu", {"gateway": settings})


@pytest.mark.parametrize(
    ("claims", "groups"),
    [
        ({"groups": ["/hr", "/sales/leads", "/"]}, ["/", "/hr", "/sales/leads", "hr", "sales/leads"]),
        ({"email": "Ann@Example.com", "email_verified": True}, ["user:ann@example.com"]),
        ({"email": "ann@example.com", "xms_edov": True}, ["user:ann@example.com"]),
        ({"email": "ann@example.com", "xms_edov": "1"}, ["user:ann@example.com"]),
        ({"email": "ann@example.com", "xms_edov": "0"}, []),
        ({"email": "ann@example.com", "upn": "ann@example.com", "preferred_username": "ann@example.com"}, []),
        ({"email": "ann@example.com", "email_verified": "false"}, []),
        ({"email": "ann@example.com", "email_verified": False, "xms_edov": True}, []),
        ({"email": "\u212aate@example.com", "email_verified": True}, []),
        ({"groups": ["user:boss@example.com"]}, []),
        ({"groups": ["/user:boss@example.com"]}, ["/user:boss@example.com"]),
    ],
)
def test_paths_and_verified_addresses_become_groups(signed_on, provider, claims, groups):
    assert signed_on()(provider.token("ann", **claims)).send("/v1/me").json["groups"] == groups


def test_the_command_says_what_the_gateway_would(signed_on, provider, tmp_path, capsys, monkeypatch):
    file, holder = tmp_path / "company.toml", signed_on()
    file.write_text(tomli_w.dumps({"extends": "cpu", "gateway": {"oidc": provider.settings()}}))
    command = ["check-token", "--pipeline", str(file)]
    overflowing = provider.token("ann", None, _claim_names={"groups": "src1"})
    for token, reason in [
        (provider.token("ann", aud="account"), "aud is 'account', but gateway.oidc.audience is 'triton-rag'"),
        (provider.token("ann", iss="https://sts.example.com/"), "iss is 'https://sts.example.com/'"),
        (provider.token("ann", nbf=time.time() + 600), "check the clocks"),
        (overflowing, "more groups than the provider puts in a token"),
        (provider.token("ann", None, hasgroups=True), "more groups"),
        ("ya29.opaque", "not a JWT"),
    ]:
        assert reason in holder(token).send("/v1/me").json["error"]["message"]
        with pytest.raises(SystemExit, match=reason):
            main([*command, token])
        log = capsys.readouterr().err
        assert reason in log and token not in log

    token = provider.token("ann", ["hr"], roles=["editor"])
    monkeypatch.setattr("sys.stdin", io.StringIO(f"Bearer {token[:70]}\r\n{token[70:]}\r\n"))
    main(command)
    assert re.search(r"user +ann\ngroups +hr\ncollections +none\n.*roles", capsys.readouterr().out, re.DOTALL)


def test_a_refusal_names_the_metadata_at_the_address_that_the_client_used(signed_on, provider, front):
    anyone, proxy = signed_on()(None), {"Host": "rag.example.com", "X-Forwarded-Proto": "https"}
    path = "/.well-known/oauth-protected-resource"

    challenge = anyone.send(MCP, {}, proxy).headers["WWW-Authenticate"]
    assert challenge == f'Bearer resource_metadata="https://rag.example.com{path}/mcp"'
    assert anyone.send(f"{path}/mcp", headers=proxy).json["resource"] == "https://rag.example.com/mcp"
    assert anyone.send(path).json["authorization_servers"] == [provider.issuer]
    assert front.send(path).status == 404


def test_an_mcp_client_finds_the_provider_and_signs_in_there(own_gateway):
    async def sign_in_as_ann(url):
        async with httpx2.AsyncClient(follow_redirects=True) as browser:
            page = await browser.get(url)
            for prompt in ("login", "consent"):
                page = await browser.post(page.url, data={"prompt": prompt, "login": "ann"})

    async def search(url):
        visits = []

        async def open_url(start):
            visits.append(asyncio.create_task(sign_in_as_ann(start)))

        async with (
            httpx2.AsyncClient(auth=BrowserAuth("An agent", open_url=open_url), timeout=60) as http,
            mcp.Client(streamable_http_client(url, http_client=http)) as client,
        ):
            await asyncio.gather(*visits)
            return await client.call_tool("search", SALARIES)

    with RealProvider("http://127.0.0.1/") as provider:
        front = own_gateway(oidc=provider.settings(collections=["staff"]))
        found = asyncio.run(asyncio.wait_for(search(front.url + MCP), 90))
    assert found.structured_content["sources"][0]["doc_id"] == "pay.md"
