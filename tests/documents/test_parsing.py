import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from triton_rag.documents.model import SourceFile, UnreadableFile
from triton_rag.documents.pool import Pool
from triton_rag.settings.documents import DocumentSettings


def source(path):
    return SourceFile(path, path.name, 1, 0)


def workers():
    running = [child for child in psutil.Process().children() if child.status() != psutil.STATUS_ZOMBIE]
    return [child for child in running if "triton_rag.documents.worker" in child.cmdline()]


def outcomes(paths, **settings):
    with closing(Pool(DocumentSettings(**settings))) as pool:
        for items in list(map(pool.read, map(source, paths))):
            try:
                yield next(items).text
            except UnreadableFile as error:
                yield str(error)


@pytest.fixture
def hanging(tmp_path):
    """Reading a pipe that nobody writes to never ends."""
    os.mkfifo(tmp_path / "hangs.pdf")
    return tmp_path / "hangs.pdf"


def test_order_is_kept_and_a_hang_or_a_missing_file_costs_only_itself(write, hanging):
    good = [write(f"{n}.txt", str(n)) for n in range(100)]
    records = write("r.jsonl", '{"id": 1, "text": "record"}')
    late, missing, *texts = outcomes([hanging, Path("gone.txt"), *good, records], parse_seconds=1.5)
    assert "parse_seconds" in late
    assert "No such file" in missing
    assert texts == [*map(str, range(100)), "record"]
    assert not workers()


def test_a_crash_costs_only_its_file(write, hanging, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0})

    def crash():
        with hanging.open("w"):  # Returns once the worker has opened the other end.
            [worker] = workers()
            worker.send_signal(signal.SIGKILL)

    threading.Thread(target=crash).start()
    crashed, text = outcomes([hanging, write("a.txt", "fine")])
    assert ("crashed" in crashed, text) == (True, "fine")


def test_stopping_early_ends_the_workers(write, hanging):
    results = outcomes([write("a.txt", "fine"), hanging])
    assert next(results) == "fine"
    results.close()
    assert not workers()


def run_extract(*arguments):
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "triton_rag", "extract", *arguments]
    return subprocess.run(command, env=os.environ | locale, capture_output=True, encoding="utf-8")


def test_extract_does_not_depend_on_the_locale(write):
    write("_meta.yaml", "site: Zürich")
    path = write("Zoë.txt", "“curly quotes”")
    assert run_extract(path).stdout == "“curly quotes”\n"
    [document] = json.loads(run_extract(path, "--json").stdout)
    assert (document["id"], document["metadata"]["site"]) == ("Zoë.txt", "Zürich")


@pytest.mark.parametrize(("name", "cause"), [("a.pdf", "corrupt"), ("a.png", "unsupported")])
def test_extract_names_the_file_and_the_cause(write, name, cause):
    result = run_extract(write(name, "junk"))
    assert (result.returncode, result.stdout) == (1, "")
    assert f"{name}: {cause}" in result.stderr
