"""Pauses one step of a real, stock Triton at the worst moment. No watchdog is there to help."""

import importlib.metadata
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from tests.harness import ROOT, Deployment, wait_for
from triton_rag.launch.triton_binary import find_triton, stub_environment
from triton_rag.launch.triton_command import triton_command
from triton_rag.serving import runtime
from triton_rag.settings.pipeline import RENDERED_FILE, VERSION_FILE, load_pipeline

CONFIG = """
backend: "python"
max_batch_size: 32
input [{ name: "text", data_type: TYPE_STRING, dims: [1] }]
output [{ name: "echo", data_type: TYPE_STRING, dims: [1] }]
dynamic_batching {}
instance_group [{ kind: KIND_CPU, count: 1 }]
"""


@pytest.fixture
def server(tmp_path):
    server, models = Deployment(tmp_path), tmp_path / "models"
    pipeline = load_pipeline(str(server.pipeline))
    (models / "echo/1").mkdir(parents=True)
    shutil.copy(ROOT / "tests/doubles/pausing_step.py", models / "echo/1/model.py")
    (models / "echo/config.pbtxt").write_text(CONFIG)
    (models / RENDERED_FILE).write_text(pipeline.model_dump_json())
    (models / VERSION_FILE).write_text(importlib.metadata.version("triton-rag"))
    environment = stub_environment() | {runtime.VARIABLE: str(tmp_path)}
    command = [*triton_command(find_triton(), pipeline, tmp_path), "--log-info=true"]
    with (
        server.log.open("w") as log,
        subprocess.Popen(command, env=environment, stderr=log, stdout=log) as triton,
    ):
        server.process = triton
        try:
            wait_for(lambda: triton.poll() is not None or "Started Metrics" in server.log.read_text(), 300)
            assert triton.poll() is None, server.log.read_text()
            yield server
        finally:
            for process in [*server.processes(), triton] if triton.poll() is None else ():
                process.kill()
            for region in Path("/dev/shm").glob(f"{tmp_path.name}_*"):
                region.unlink()


@pytest.mark.parametrize("moment", ["early", "last"])
def test_the_request_after_one_that_triton_gave_up_on_never_gets_its_reply(server, moment):
    [step] = server.processes("/echo/")
    assert "not healthy" in server.infer("echo", text=f"stop {moment}, secret").error
    with ThreadPoolExecutor() as pool:
        second = pool.submit(server.infer, "echo", text="mine")
        try:
            time.sleep(0.1)
            step.resume()
            ended = [runtime.StepProcess("echo", "abandoned")]
            wait_for(lambda: runtime.Runtime(server.folder).steps() == ended, 20)
            if moment == "early":
                assert "not healthy" in second.result(20).error
        finally:
            # The watchdog would do this.
            server.process.kill()
    assert second.exception() or not second.result().rows


def test_a_step_goes_on_after_an_error_and_after_a_pause_that_triton_did_not_notice(server):
    [step] = server.processes("/echo/")
    assert server.infer("echo", text="refuse").status == 400
    step.suspend()
    time.sleep(1.5)
    step.resume()

    assert [server.infer("echo", text=text)["echo"] for text in "abc"] == list("abc")
    assert step.status() != psutil.STATUS_ZOMBIE
