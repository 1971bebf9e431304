"""Thumbs and comments, from the page and from programs, and the question log behind them."""

import contextlib
import csv
import json
import shutil
import time

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from tests.doubles.scripted_engine import script
from tests.gateway.front import CHAT, chat
from tests.harness import wait_for
from tests.page.site import ask
from triton_rag.cli.main import main
from triton_rag.evaluation.dataset import load_dataset
from triton_rag.feedback.log import QuestionLog
from triton_rag.ingest.build import build_index
from triton_rag.ingest.uploads.service import DocumentService
from triton_rag.settings.pipeline import load_pipeline
from triton_rag.store.collection import CollectionFolder
from triton_rag.store.permissions import document_key

FEEDBACK = "/v1/feedback"


def rate(front, request_id, rating="down", **more):
    return front.send(FEEDBACK, {"request_id": request_id, "rating": rating, **more})


def test_a_bad_answer_goes_from_the_page_to_a_question_for_eval(page, tmp_path, capsys):
    expect(page.locator("footer").first).to_contain_text("logged for 30 days")
    ask(page, first := script("Where is the canteen?", say="Below."))
    turn = ask(page, follow_up := script("and when does it open?", say="At midnight."))
    turn.get_by_role("button", name="Thumbs down").press("Enter")
    turn.get_by_label("Comment").fill("=It opens at 11:30")
    page.keyboard.press("Enter")
    expect(turn).to_contain_text("Thank you for your comment.")
    page.reload()
    expect(turn.get_by_role("button", name="Thumbs down")).to_have_attribute("aria-pressed", "true")

    main(["questions", turn.locator("dd").last.text_content()])
    shown = capsys.readouterr().out
    assert all(text in shown for text in (follow_up, "At midnight.", "canteen.md", "=It opens at 11:30"))
    main(["questions", "--export", str(file := tmp_path / "bad.csv"), "--limit", "1"])
    (row,) = csv.DictReader(file.read_text("utf-8-sig").splitlines(keepends=True))
    assert row["comment"] == "'=It opens at 11:30"
    file.write_text(file.read_text().replace("(fill in)", "11:30"))
    (example,) = load_dataset(file).examples
    assert (example.text, example.answers, example.history[0].content) == (follow_up, ("11:30",), first)


def test_a_caller_rates_only_its_own_answers(with_key):
    portal, other = with_key(), with_key()
    request_id = portal.send(CHAT, chat(user="ann")).json["id"]
    refusals = [rate(other, request_id), rate(portal, request_id, user="bob"), rate(portal, "0" * 32)]
    assert len({(reply.status, reply.text) for reply in refusals}) == 1
    assert refusals[0].json["error"]["code"] == "request_not_found"
    assert QuestionLog().find(request_id)[0].rating is None
    assert [rate(portal, request_id, user="ann").status, rate(portal, request_id).status] == [200, 200]


@pytest.mark.parametrize("wrong", [{"rating": "sideways"}, {"comment": "x" * 2001}, {"coment": "typo"}])
def test_bad_feedback_names_its_field(with_key, wrong):
    reply = rate(with_key(), "0" * 32, **wrong)
    assert reply.status == 400 and next(iter(wrong)) in reply.json["error"]["message"]


def test_with_the_log_off_only_feedback_is_kept(own_gateway, home):
    with own_gateway(question_log={"enabled": False}) as front:
        request_id = front.send(CHAT, chat(script("Where is the canteen?", say="On Mars."))).json["id"]
        assert not QuestionLog().file.exists()
        assert rate(front, request_id, comment="Not so").status == 200
    (entry,) = QuestionLog().find(request_id)
    assert (entry.comment, entry.transcript) == ("Not so", None)
    assert b"Mars" not in QuestionLog().file.read_bytes()


def test_a_logged_answer_can_be_rated_after_a_restart_until_it_expires(own_gateway):
    with own_gateway() as front:
        request_id = front.send(CHAT, chat(script(say="Thirty-five days."))).json["id"]
    with own_gateway() as front:
        assert rate(front, request_id).status == 200
    with own_gateway(question_log={"retention_days": 1e-9}) as front:
        wait_for(lambda: b"Thirty-five" not in QuestionLog().file.read_bytes())
        assert rate(front, request_id).status == 404


@pytest.fixture
def secrets(server, tmp_path):
    """A collection to purge from."""
    (tmp_path / "secrets").mkdir()
    (tmp_path / "secrets/safe.md").write_text("The code of the safe is 4711.")
    (tmp_path / "secrets/plants.md").write_text("Plants are watered on Mondays.")
    build_index(load_pipeline(str(server.pipeline)), "secrets", [tmp_path / "secrets"])
    folder = CollectionFolder("secrets")
    yield folder
    shutil.rmtree(folder.path, ignore_errors=True)


def ask_for_the_code(front):
    question = chat(script("What is the code of the safe?", say="It is 4711."), model="secrets")
    return wait_for(lambda: front.send(CHAT, question).json.get("id"))


def test_purge_reaches_the_log(server, with_key, secrets):
    front = with_key()
    request_id, unrelated = ask_for_the_code(front), front.send(CHAT, chat()).json["id"]
    assert rate(front, request_id, comment="It is 4711 no longer").status == 200
    purged = server.run("purge", "safe.md", "--collection", "secrets", "--json")
    assert json.loads(purged.stdout)["logged_questions"] == 1
    assert rate(front, request_id, comment="It is 4711").status == 404
    assert b"is 4711" not in QuestionLog().file.read_bytes() and QuestionLog().find(unrelated)


def test_a_broken_log_does_not_keep_a_purged_document(server, secrets, own_gateway):
    # `own_gateway` gives this test a home, and so a log, of its own.
    QuestionLog().file.write_text("not a database, but long enough to be taken for one")
    with pytest.raises(SystemExit, match="cannot use the question log"):
        main(["purge", "safe.md", "--collection", "secrets"])
    with contextlib.closing(DocumentService(load_pipeline("cpu"))) as documents:
        assert [each.id for each in documents.list_documents("secrets", None).documents] == ["plants.md"]


@pytest.mark.parametrize("deleted", ["secrets/documents/bike.md", "secrets"])
def test_deleting_a_document_or_its_collection_reaches_the_log(with_key, secrets, deleted):
    front, lock = with_key(write=True), b"The code of the bicycle lock is 0815."
    assert front.send("/v1/collections/secrets/documents/bike.md", lock, method="PUT").status == 200
    question = chat(script("What is the code of the bicycle lock?", say="It is 0815."), model="secrets")
    request_id = wait_for(lambda: front.send(CHAT, question).json.get("id"))
    unrelated = front.send(CHAT, chat()).json["id"]
    wait_for(lambda: QuestionLog().find(request_id) and QuestionLog().find(unrelated))
    assert front.send(f"/v1/collections/{deleted}", method="DELETE").status == 200
    # The scripted question itself says "It is 0815", and a deleted document's questions stay.
    assert b"lock is 0815" not in QuestionLog().file.read_bytes() and QuestionLog().find(unrelated)
    answers = [entry.transcript.answer for entry in QuestionLog().find(request_id)]
    assert answers == ([] if deleted == "secrets" else [""])


def test_a_purge_on_another_machine_reaches_a_replicas_log(secrets, own_gateway, tmp_path):
    with own_gateway() as front:
        request_id, unrelated = ask_for_the_code(front), front.send(CHAT, chat()).json["id"]
    assert QuestionLog().find(request_id)
    # This is what the follower of a shared store copies.
    secrets.commit(lambda state: replace(state, purges={document_key("safe.md"): time.time()}))
    with own_gateway(index={"shared": str(tmp_path / "store")}):
        wait_for(lambda: not QuestionLog().find(request_id))
    assert QuestionLog().find(unrelated)
