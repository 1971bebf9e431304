"""The question log's file, and its export as questions for `eval` and the quality gate."""

import contextlib
import json
import sqlite3
import time

import msgspec
import pytest

from triton_rag.cli.main import main
from triton_rag.errors import RagError
from triton_rag.evaluation.dataset import load_dataset
from triton_rag.evaluation.quality.gate import quality_gate
from triton_rag.feedback.entry import Entry, ShownDocument, Transcript
from triton_rag.feedback.log import QuestionLog
from triton_rag.settings.pipeline import load_pipeline


def entry(request_id, question="Where?", doc_id="a.md", age=0, collection="default", **changes):
    fields = {"account": None, "key": None, "user": None, "release": "1-a", "confidence": "high"} | changes
    return Entry(
        request_id=request_id,
        time=time.time() - age,
        collections=[collection],
        finish_reason="stop",
        documents=[ShownDocument(collection, doc_id)],
        transcript=Transcript(question=question, earlier_questions=[], answer=f"Said in {request_id}"),
        **fields,
    )


def test_deleting_a_document_removes_every_quotation_of_it():
    log, said = QuestionLog(), Transcript(question="Where?", earlier_questions=[], answer="")
    quoting = msgspec.structs.replace(said, answer="Zeppelin", unsupported=["Zeppelin"], sources=["Zeppelin"])
    before, in_flight = (msgspec.structs.replace(entry(name, age=1), transcript=quoting) for name in "ab")
    log.add([before])
    log.remove_answers("default", ["a.md"])
    log.add([in_flight])
    assert [each.transcript for each in log.newest()] == [said, said]
    assert b"Zeppelin" not in log.file.read_bytes()


def test_it_is_off_by_default_and_reading_creates_no_file(home):
    assert not load_pipeline("cpu").question_log.enabled
    log = QuestionLog()
    assert (log.newest(), log.totals()) == ([], {"up": 0, "down": 0})
    assert not home.exists()


def test_an_erasure_before_the_first_entry_keeps_out_a_later_rating():
    answered = entry("one", age=5)
    QuestionLog().erase_documents("default", [document.doc_id for document in answered.documents])
    assert not QuestionLog().rate("one", "down", "It quotes the erased text", [answered])


def test_a_rating_counts_when_it_changes_and_keeps_its_comment():
    (log := QuestionLog()).add([entry("one")])
    for rating, comment in [("down", None), ("down", 'Wrong "day"'), ("up", None)]:
        assert log.rate("one", rating, comment, [])
    assert (log.find("one")[0].comment, log.totals()) == ('Wrong "day"', {"up": 1, "down": 1})
    assert log.file.stat().st_mode & 0o077 == 0


def test_the_gateways_retention_time_applies_to_every_reader():
    QuestionLog(retention_seconds=100).add([entry("old", age=101), entry("new", age=50)])
    assert [each.request_id for each in QuestionLog().newest()] == ["new"]
    assert b"Said in old" not in QuestionLog().file.read_bytes()


def test_erasing_a_document_also_keeps_out_an_answer_that_was_under_way():
    (log := QuestionLog()).add([entry("gone"), entry("kept", doc_id="b.md"), entry("apart", collection="hr")])
    assert log.erase_documents("default", ["a.md"]) == 1
    log.add([entry("late", age=5), entry("added again")])
    assert {each.request_id for each in log.newest()} == {"kept", "apart", "added again"}
    assert b"Said in gone" not in log.file.read_bytes()


def test_erasing_a_collection_leaves_the_others_and_nothing_outlasts_the_retention_time():
    (log := QuestionLog()).add([entry("gone"), entry("gone too", doc_id="b"), entry("kept", collection="hr")])
    assert log.erase_collection("default") == 2
    log.add([entry("late", age=5)])
    assert [each.request_id for each in log.newest()] == ["kept"]
    QuestionLog(retention_seconds=1e-9).expire()
    with contextlib.closing(sqlite3.connect(log.file)) as database:
        for table in ("entries", "origins", "erasures"):
            assert database.execute(f"SELECT * FROM {table}").fetchall() == []


def test_a_newer_or_broken_file_is_named_and_left_alone():
    (log := QuestionLog()).add([entry("one")])
    with contextlib.closing(sqlite3.connect(log.file)) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(RagError, match="has format 2"):
        log.add([entry("two")])
    log.file.write_text("not a database, but long enough to be taken for one")
    with pytest.raises(SystemExit, match="cannot use the question log"):
        main(["questions"])


def test_the_command_filters_and_prints_no_control_characters(capsys):
    entries = [
        entry("bad", "Why\x1b[2J\nnot?", rating="down"),
        entry("weak", confidence="low", collection="hr"),
    ]
    QuestionLog().add(entries)
    for flags, wanted in [
        ([], ["weak", "bad"]),
        (["--rating", "down"], ["bad"]),
        (["--low-confidence"], ["weak"]),
        (["--collection", "hr"], ["weak"]),
    ]:
        main(["questions", "--json", *flags])
        assert [each["request_id"] for each in json.loads(capsys.readouterr().out)] == wanted
    main(["questions"])
    main(["questions", "bad"])
    assert "\x1b" not in (printed := capsys.readouterr().out) and "Why[2J not?" in printed
    with pytest.raises(SystemExit, match="no such request"):
        main(["questions", "unknown"])


def test_an_export_escapes_controls_and_line_separators_and_eval_reads_them_back(tmp_path):
    QuestionLog().add([entry("one", "Where\u2028is\x1b it?", "a\x85\r=1\u202e\x00.md", rating="down")])
    main(["questions", "--export", str(file := tmp_path / "bad.csv")])

    _, row = file.read_bytes().decode("utf-8-sig").splitlines()
    assert row.isprintable() and "Where\\u2028is\\u001b it?" in row
    file.write_text(file.read_text().replace("(fill in)", "Here"))
    assert load_dataset(file).examples[0].text.startswith("Where is")


def test_exported_questions_are_skipped_until_they_are_filled_in(tmp_path, caplog):
    questions = ['=1+1, or "two"; Ü?', "Who painted it?", "Still open?"]
    QuestionLog().add([entry(str(age), text, age=age, rating="down") for age, text in enumerate(questions)])
    QuestionLog().add([entry("good", rating="up")])
    main(["questions", "--export", str(file := tmp_path / "bad.csv")])
    assert "\"'=1+1" in file.read_text()
    with pytest.raises(RagError, match="no questions with an answer"):
        load_dataset(file)
    assert "Skipped 3 question(s)" in caplog.text
    # With nothing to ask, the gate lets the release through without opening it.
    assert quality_gate(load_pipeline("cpu"), file)(object(), object()) is None

    file.write_text(file.read_text().replace("(fill in)", "two", 1).replace("(fill in)", "", 1))
    filled = [(example.text, example.answers) for example in load_dataset(file).examples]
    assert filled == [(questions[0], ("two",)), (questions[1], ())]
    with pytest.raises(SystemExit, match="name a new file"):
        main(["questions", "--export", str(file)])


def test_a_purge_from_another_machine_is_applied_once():
    (log := QuestionLog(retention_seconds=1000)).add([entry("gone"), entry("kept", doc_id="b.md")])
    purges = {"A.MD": time.time(), "B.MD": time.time() - 2000}
    log.apply_purges("default", purges, str.upper)
    log.add([entry("after it came back")])
    QuestionLog().apply_purges("default", purges, str.upper)
    assert {each.request_id for each in log.newest()} == {"kept", "after it came back"}
