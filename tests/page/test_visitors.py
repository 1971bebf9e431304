"""Keys, signing in, and a server that comes and goes."""

import shutil
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from tests.doubles.oidc_provider import OidcProvider
from tests.doubles.scripted_engine import script
from tests.gateway.front import CHAT, Front, chat
from tests.harness import free_ports, wait_for
from tests.page.site import SALARIES, all_that_remains, ask, begin, give_key
from triton_rag.gateway import service
from triton_rag.gateway.auth.keys import revoke_key
from triton_rag.ingest.build import build_index
from triton_rag.protocol.call import RouteCall
from triton_rag.settings.pipeline import load_pipeline


def test_a_first_visit_is_met_with_plain_words(server, visit, with_key):
    page = visit(Front(server.gateway_port))
    expect(page.get_by_role("dialog")).to_contain_text("This server needs a key.")
    assert "Bearer" not in page.content() and page.locator(".error:visible").count() == 0
    give_key(page, "wrong")
    expect(page.get_by_role("dialog")).to_contain_text("That key is unknown or was revoked.")
    give_key(page, with_key().key)
    expect(page.get_by_label("Collection")).to_have_value("default")


def test_a_mistyped_key_leaves_the_working_one_and_its_chat(page):
    turn = ask(page, script(say="For 35 days."))
    give_key(page, "mistyped")
    expect(page.get_by_role("dialog")).to_contain_text("That key is unknown")
    page.keyboard.press("Escape")
    expect(turn).to_contain_text("For 35 days.")
    expect(ask(page, script(say="Still here."))).to_contain_text("Still here.")


@pytest.mark.parametrize("change", ["revoke", "switch", "sign out"])
def test_nothing_of_the_old_key_remains(server, visit, with_key, change):
    name = change.replace(" ", "-")
    page = visit(front := with_key(name, groups=("hr",)))
    page.get_by_label("Collection").select_option("staff")
    ask(page, SALARIES).locator(".citation").click()
    page.keyboard.press("Escape")
    late = begin(page, script("When are salaries paid?", say="25th " * 100, seconds=100))
    expect(late.locator(".answer")).to_contain_text("25th")
    page.get_by_label("Question").fill("And salaries in December?")

    if change == "revoke":
        revoke_key(name)
        expect(page.get_by_role("dialog")).to_contain_text("revoked")
    elif change == "switch":
        give_key(page, with_key(collections=("default",)).key)
        expect(page.get_by_label("Collection")).to_have_value("default")
    else:
        page.get_by_role("button", name="Key").click()
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_role("dialog")).to_contain_text("needs a key")
    wait_for(lambda: len(server.journal("end")) == 2, seconds=15)
    for _ in ("at once", "after a reload"):
        remains = all_that_remains(page)
        assert [word for word in ("25th", "alaries", "staff", "pay.md", front.key) if word in remains] == []
        page.reload()


def test_a_reply_to_the_old_key_cannot_arrive_late(visit, with_key):
    page, held = visit(with_key()), []
    page.route("**/page/visitor", lambda route: held.append((route, route.fetch())), times=1)
    wait_for(lambda: page.wait_for_timeout(50) or held)
    give_key(page, with_key(collections=("default",)).key)
    expect(page.get_by_label("Collection")).to_have_text("default")
    held[0][0].fulfill(response=held[0][1])
    ask(page, script(say="Later."))
    assert "staff" not in all_that_remains(page)


def test_the_page_catches_up_with_the_server_and_its_collections(server, visit, own_gateway, tmp_path):
    with own_gateway() as front:
        page = visit(front)
        ask(page, script(say="For 35 days."))
        page.route("**/page/visitor", lambda route: route.abort())
        page.reload()
    page.unroute("**/page/visitor")
    expect(page.locator("#notice")).to_contain_text("The server cannot be reached.")
    with own_gateway():
        expect(page.locator(".answer")).to_contain_text("For 35 days.")
        expect(page.locator("#notice")).to_be_hidden()
        build_index(load_pipeline(str(server.pipeline)), "passing", [server.folder / "staff"])
        page.get_by_label("Collection").select_option("passing")
        shutil.rmtree(server.folder / "home/collections/passing")
        expect(page.locator("#notice")).to_contain_text("“passing” is no longer available")
        expect(page.get_by_label("Collection")).to_have_value("default")


def test_asking_while_triton_is_away_gets_plain_words(visit, own_gateway):
    with own_gateway(server={"grpc_port": free_ports(1)[0]}) as front:
        page = visit(front)
        expect(ask(page, "Where is the canteen?").get_by_role("alert")).to_contain_text("may be restarting")
        expect(page.get_by_label("Question")).to_have_value("Where is the canteen?")


def test_asking_after_triton_has_unloaded_its_models_gets_plain_words(visit, own_gateway, monkeypatch):
    # Late in a shutdown, Triton answers as it does for a model that it never had.
    monkeypatch.setattr(service, "RouteCall", lambda route, *rest: RouteCall(f"unloaded_{route}", *rest))
    with own_gateway() as front:
        expect(ask(visit(front), "Where is the canteen?").get_by_role("alert")).to_contain_text("restarting")
        assert front.send(CHAT, chat()).status == 503


def test_an_open_page_does_not_use_up_a_rate_limit(with_key):
    front = with_key(rate_limit=1)
    statuses = [front.send(path).status for path in ("/page/visitor", "/page/visitor", "/v1/models")]
    assert statuses == [200, 200, 200]


@pytest.fixture
def provider():
    with OidcProvider(users={"ann": ["hr"], "bob": []}) as started:
        yield started


@pytest.fixture
def company_page(provider, own_gateway, visit):
    with own_gateway(gateway={"oidc": provider.settings(collections=["staff"])}) as front:
        yield visit(front, also=[f"{provider.issuer}/"])


def sign_in(page, choice):
    """Returns what the provider was asked."""
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("link", name=choice)).to_be_visible()
    asked = parse_qs(urlsplit(page.url).query)
    page.get_by_role("link", name=choice).click()
    return asked


def test_people_sign_in_and_out_as_themselves(company_page):
    page = company_page
    sign_in(page, "Cancel")
    expect(page.get_by_role("dialog")).to_contain_text("cancelled")
    sign_in(page, "ann")
    expect(ask(page, SALARIES).get_by_label("Sources")).to_contain_text("pay.md")
    assert "code=" not in page.url

    page.get_by_role("button", name="Account").click()
    expect(page.get_by_role("dialog")).to_contain_text("signed in as ann")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("dialog")).to_contain_text("Sign in to ask")
    sign_in(page, "Cancel")
    expect(page.get_by_role("dialog")).to_contain_text("cancelled")
    assert sign_in(page, "bob")["prompt"] == ["login"]
    ask(page, "When are salaries paid?")
    assert "25th" not in all_that_remains(page)


def test_a_code_that_this_tab_did_not_ask_for_is_not_redeemed(provider, company_page):
    home = company_page.url
    company_page.get_by_role("button", name="Sign in").click()
    link = company_page.get_by_role("link", name="ann").get_attribute("href")
    company_page.goto(link.replace("state=", "state=other"))
    expect(company_page.get_by_role("dialog")).to_contain_text("did not start in this tab")
    assert "/token" not in provider.requests and company_page.url == home


def test_a_provider_that_is_down_is_said_plainly(provider, company_page):
    provider.down = True
    company_page.get_by_role("button", name="Sign in").click()
    expect(company_page.get_by_role("dialog")).to_contain_text("not possible just now")


def test_a_token_is_renewed_and_new_groups_clear_the_chat(provider, company_page):
    provider.refresh_tokens, provider.token_seconds = True, 3
    sign_in(page := company_page, "ann")
    turn = ask(page, SALARIES)
    wait_for(lambda: page.wait_for_timeout(50) or provider.requests.count("/token") > 1)
    expect(turn).to_contain_text("25th")
    provider.users["ann"] = []
    expect(page.locator("article")).to_have_count(0)
    expect(page.get_by_label("Collection")).to_have_value("staff")


def test_a_chat_comes_back_to_its_owner_after_their_token_ran_out(provider, company_page):
    sign_in(page := company_page, "ann")
    ask(page, SALARIES)
    expired = {"secret": provider.token("ann", ["hr"], exp=1)}
    page.evaluate("held => sessionStorage.setItem('triton-rag-credential', JSON.stringify(held))", expired)
    expect(page.get_by_role("dialog")).to_contain_text("Your sign-in has run out.")
    assert "25th" not in page.content()
    sign_in(page, "ann")
    expect(page.locator(".answer")).to_contain_text("25th")
