"""Signing in at a provider that we did not write."""

import contextlib
import time

import pytest
from playwright.sync_api import expect

from tests.gateway.front import Front
from tests.harness import wait_for
from tests.page.site import SALARIES, all_that_remains, ask, choose_files, until
from tests.provider.running import RealProvider
from triton_rag.gateway.auth import tokens
from triton_rag.gateway.auth.keys import create_key

RENEWING = "openid offline_access"


@pytest.fixture
def company(own_gateway, visit, monkeypatch):
    """Returns a function from OIDC settings to the provider and a page."""
    monkeypatch.setattr(tokens, "_CLOCK_SECONDS", 0)
    with contextlib.ExitStack() as stack:

        def start(collections=("staff",), **settings):
            provider = stack.enter_context(RealProvider(f"{own_gateway.front.url}/"))
            oidc = provider.settings(collections=list(collections), **settings)
            front = stack.enter_context(own_gateway(gateway={"oidc": oidc}))
            return provider, visit(front, also=[f"{provider.issuer}/"])

        yield start


def sign_in(page, user=None):
    """Without a user, the provider must still know who is there."""
    page.get_by_role("button", name="Sign in with").click()
    if user:
        page.locator("[name=login]").fill(user)
        page.locator("[name=password]").fill("anything")
        page.get_by_role("button", name="Sign-in").click()
    consent, back = page.get_by_role("button", name="Continue"), page.locator("#account-hint:not(:empty)")
    for _ in range(3):
        expect(consent.or_(back).or_(page.get_by_role("button", name="Account", exact=True))).to_be_visible()
        if not consent.is_visible():
            return
        with page.expect_navigation():
            consent.click()


def another_tab(page, url, duplicate=False):
    tab = page.context.new_page()
    if duplicate:
        tab.goto(f"{url}health")
        tab.evaluate("held => Object.assign(sessionStorage, held)", page.evaluate("({...sessionStorage})"))
    tab.goto(url)
    return tab


def renewals(provider):
    return provider.change()["refresh_token"]


def test_after_a_sign_out_no_tab_lets_the_next_person_in_as_the_last(company):
    _, page = company(scope=RENEWING)
    sign_in(page, "ann")
    expect(ask(page, SALARIES).get_by_label("Sources")).to_contain_text("pay.md")
    forgotten = another_tab(page, home := page.url, duplicate=True)
    expect(forgotten.locator(".answer")).to_contain_text("25th")
    page.get_by_role("button", name="Account").click()
    page.get_by_role("button", name="Sign out").click()
    expect(forgotten.get_by_role("dialog")).to_contain_text("Sign in to ask")
    assert "25th" not in all_that_remains(forgotten)
    until(page, lambda: "triton-rag-refresh" not in str(page.context.cookies()))
    page.close()

    sign_in(tab := another_tab(forgotten, home), "bob")
    ask(tab, "When are salaries paid?")
    assert "25th" not in all_that_remains(tab)


def test_a_tab_that_was_left_open_does_not_become_whoever_signs_in_next(company):
    provider, page = company(scope=RENEWING)
    provider.change(token_seconds=3)
    sign_in(page, "bob")
    page.goto(f"{(home := page.url)}health")
    page.context.clear_cookies()
    sign_in(other := another_tab(page, home), "ann")
    other.close()

    page.goto(home)
    expect(page.get_by_role("button", name="Sign in with")).to_be_visible(timeout=20_000)


def test_another_sites_form_cannot_set_the_cookie(company, own_gateway):
    _, page = company(scope=RENEWING)
    grant = '{"grant_type":"authorization_code","code":"a","code_verifier":"b","redirect_uri":"c'
    action = f"{own_gateway.front.url}/page/sign-in/token"
    page.goto("about:blank")
    page.set_content(
        f"""<form method=post enctype=text/plain action={action}><button name='{grant}' value='"}}'>Go"""
    )
    with page.expect_response(action) as sent:
        page.get_by_role("button").click()
    assert sent.value.status == 403


def test_offline_access_gets_a_refresh_token_which_no_script_can_read(company):
    provider, page = company(scope=RENEWING)
    provider.change(token_seconds=3)
    sign_in(page, "ann")
    until(page, lambda: renewals(provider) > 1)
    expect(ask(page, SALARIES).get_by_label("Sources")).to_contain_text("pay.md")
    (cookie,) = [each for each in page.context.cookies() if each["name"] == "triton-rag-refresh"]
    assert (cookie["httpOnly"], cookie["path"], cookie["expires"]) == (True, "/page/sign-in", -1)
    assert cookie["value"] not in all_that_remains(page)


def test_a_duplicated_tab_and_its_original_both_stay_signed_in(company):
    provider, page = company(scope=RENEWING)
    provider.change(token_seconds=3)
    sign_in(page, "ann")
    copy = another_tab(page, page.url, duplicate=True)
    until(page, lambda: renewals(provider) > 5)
    for tab in (page, copy):
        expect(ask(tab, SALARIES).get_by_label("Sources")).to_contain_text("pay.md")


@pytest.mark.parametrize("status", [503, 429])
def test_a_provider_that_is_down_for_longer_than_a_token_lasts_signs_nobody_out(company, status):
    provider, page = company(scope=RENEWING)
    provider.change(token_seconds=3)
    sign_in(page, "ann")
    turn = ask(page, SALARIES)
    provider.change(status=status)
    expect(page.locator("#notice")).to_contain_text("sign-on provider does not answer")
    provider.change(status=None)
    expect(page.locator("#notice")).to_be_hidden()
    expect(turn).to_contain_text("25th")
    expect(ask(page, SALARIES).get_by_label("Sources")).to_contain_text("pay.md")


@pytest.mark.parametrize("scope", [RENEWING, "openid"])
def test_a_token_that_runs_out_during_an_upload_loses_no_file_in_silence(company, own_gateway, scope):
    provider, page = company(collections=["drop"], write_groups=["hr"], scope=scope)
    provider.change(token_seconds=12)
    sign_in(page, "ann")
    runs_out, held = time.time() + 12, []
    page.route("**/documents/0.md?*", lambda route: held.append((route, route.fetch(timeout=0))), times=1)
    page.get_by_role("button", name="Documents").click()
    page.get_by_label("Visible to").select_option("hr")
    choose_files(page, {f"{n}.md": b"A note." for n in range(4)})
    until(page, lambda: held)
    provider.change(token_seconds=300)
    wait_for(lambda: time.time() > runs_out)
    held[0][0].fulfill(response=held[0][1])

    if scope == RENEWING:
        expect(page.locator("#upload-totals")).to_have_text("4 added", timeout=120_000)
    else:
        expect(page.get_by_role("dialog")).to_contain_text("files were not uploaded")
        sign_in(page)
        page.get_by_role("button", name="See why").click()
        expect(page.locator("#uploads .failed")).to_contain_text(["1.md", "2.md", "3.md"])
    expect(page.get_by_label("Visible to")).to_have_value("hr")
    expect(page.get_by_label("Add to")).to_have_value("drop")
    expect(page.locator("#documents li")).to_have_count(4 if scope == RENEWING else 1)
    owner = Front(own_gateway.front.port, create_key("owner", write=True, groups=("hr",))[0])
    assert owner.send("/v1/collections/drop", method="DELETE").status == 200


@pytest.mark.parametrize(
    ("change", "reason"),
    [({"audience": "account"}, "its aud is 'account', but"), ({"format": "opaque"}, "it is not a JWT")],
)
def test_the_reason_for_a_refusal_is_shown_and_logged(company, capfd, change, reason):
    provider, page = company()
    provider.change(**change)
    sign_in(page, "ann")
    expect(page.get_by_role("dialog")).to_contain_text(reason)
    assert reason in capfd.readouterr().err


def test_the_providers_own_reason_is_shown(company):
    _, page = company()
    page.get_by_role("button", name="Sign in with").click()
    page.get_by_role("link", name="Cancel").click()
    expect(page.get_by_role("dialog")).to_contain_text("End-User aborted interaction")
