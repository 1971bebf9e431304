"""The main job with real models: from a wheel, outside the checkout, and with no network."""

import json
import shlex
import subprocess
import sys
import sysconfig
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import ROOT, Deployment, wait_for
from tests.lifecycle.remains import Remains
from triton_rag.settings.pipeline import load_pipeline


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """An environment with our wheel, which borrows the dependencies of this one."""
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True
    )
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "venv"], check=True)
    (site,) = folder.glob("venv/lib/*/site-packages")
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return str(folder / "venv/bin/python")


@pytest.fixture(scope="module")
def demo(python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    (folder / "my notes").mkdir()
    (folder / "my notes/cats.txt").write_text("The office cat is called Biscuit.")
    # The default model. For the smallest, answering and copying out a source are a near tie here.
    settings = {"llm": {"model": load_pipeline("cpu").llm.model}}
    with Deployment(folder, settings, command=(python, "-m", "triton_rag")) as deployment:
        del deployment.environment["PYTHONPATH"]
        deployment.run("build")
        deployment.environment |= {"HF_HUB_OFFLINE": "1", "HF_HOME": str(folder / "empty")}
        deployment.run("index", "my notes")
        yield deployment.start("demo", until="Ctrl-C stops")


def test_the_demo_answers_and_its_curl_line_works(demo):
    lines = (log := demo.log.read_text()).splitlines()
    assert "one week" in log.partition("\nA: ")[2].partition("[1] On call (on-call.md)\n")[0]
    assert "[1] On call (on-call.md)" in log

    curl = shlex.split(next(line for line in lines if line.startswith("curl ")))
    status, text = demo.post(curl[2].partition(str(demo.http_port))[2], json.loads(curl[4]))
    assert (status, "one week" in text) == (200, True)


def test_the_users_own_collection_is_still_the_default(demo):
    result = demo.ask("What is the office cat called?", max_tokens=24)

    assert "Biscuit" in result["response"]
    assert [source["doc_id"] for source in result["sources"]] == ["cats.txt"]
    assert demo.ask("Who won the 1998 World Cup?")["details"]["finish_reason"] == "no_answer"


def test_a_late_request_joins_one_in_flight_on_the_real_engine(demo):
    story = "Write a very long story about a lighthouse keeper, in twenty chapters."
    before = demo.metric('nv_inference_request_success{model="prompt_builder"')
    with ThreadPoolExecutor() as pool:
        early = pool.submit(demo.infer, "llm_text", id="story", text_input=story, max_tokens=2000)
        wait_for(lambda: demo.metric('nv_inference_request_success{model="prompt_builder"') > before)
        late = demo.ask("What is the office cat called?", max_tokens=8)
        assert demo.infer("rag_cancel", request_id="story")["cancelled"]

    assert early.result()["details"]["finish_reason"] == "cancelled"
    assert early.result()["details"]["completion_tokens"] >= late["details"]["completion_tokens"] > 0


def test_a_new_release_is_taken_up_with_no_failed_request_and_no_engine_restart(demo):
    engine = demo.processes("engines.host")
    (demo.folder / "my notes/dogs.md").write_text("# Dogs\n\nThe guard dog is called Pepper.")
    with ThreadPoolExecutor() as pool:
        indexing = pool.submit(demo.run, "index")
        wait_for(lambda: demo.search("guard dog")["sources"][0]["doc_id"] == "dogs.md")
    assert indexing.result().returncode == 0

    demo.run("rollback")
    wait_for(lambda: len(demo.search("guard dog")["sources"]) == 1)
    assert demo.processes("engines.host") == engine


def test_ctrl_c_leaves_nothing(demo):
    remains = Remains(demo)
    assert not any(str(ROOT / "src") in " ".join(process.cmdline()) for process in demo.processes())
    demo.stop()

    assert (demo.process.returncode, remains.left()) == (0, [])
    assert "Traceback" not in demo.log.read_text()
