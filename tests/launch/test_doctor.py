import contextlib
import json
import socket
import sys

import pytest

from tests.harness import SMALL_LLM, free_ports
from triton_rag.cli.main import main


@pytest.fixture
def doctor(machine, capsys):
    def run(*flags, server=None, **tables):
        ports = dict(zip(("http_port", "grpc_port", "metrics_port"), free_ports(3), strict=True))
        tables.setdefault("gateway", {"port": free_ports(1)[0]})
        file, status = machine.pipeline(server=ports | (server or {}), **tables), 0
        try:
            main(["doctor", "--pipeline", file, "--json", *flags])
        except SystemExit as stopped:
            status = stopped.code
        report = json.loads(capsys.readouterr().out)
        assert report["ok"] == (not status)
        return {each["check"]: f"{each['level']}: {each['message']}" for each in report["checks"]}, report

    return run


def test_a_cpu_machine_passes_and_is_told_what_comes_next(doctor, machine):
    machine.plug_in()
    checks, report = doctor(llm={"model": SMALL_LLM})
    assert (report["ok"], report["gpus"]) == (True, [])
    assert checks["index"].startswith("warning") and "triton-rag index" in checks["index"]
    assert checks["engine"].startswith("ok: openvino-genai")


def test_a_hosted_llm_is_tried(doctor):
    hosted = {"engine": "openai", "model": "any", "base_url": f"http://127.0.0.1:{free_ports(1)[0]}/v1"}
    assert doctor(llm=hosted)[0]["engine"].startswith(f"error: any at {hosted['base_url']}")
    assert doctor(llm={"engine": "none"})[0]["engine"].startswith("ok: none")


def test_every_fault_is_reported_at_once(doctor, machine):
    machine.plug_in()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        checks, report = doctor(
            extends="gpu-trtllm-native", server={"grpc_port": port}, gateway={"port": port}
        )
    assert "--gateway-port" in checks["gateway"]
    assert not report["ok"]
    assert checks["ports"].startswith("error") and "--grpc-port" in checks["ports"]
    assert checks["gpus"].startswith("error") and "0 usable GPUs" in checks["gpus"]
    assert "triton-rag build" in checks["models"]


def test_it_plans_this_machines_cards_and_checks_the_engines_version(doctor, machine):
    machine.install("tensorrt_llm", "1.4.0")
    checks, report = doctor(llm={"engine": "trtllm", "model": machine.checkpoint(), "gpus": [0]})
    assert checks["engine"].startswith("warning: TensorRT-LLM is 1.4.0")
    assert (checks["memory of GPU 0"][:2], report["gpus"][0]["name"]) == ("ok", "H100")


def test_a_driver_too_old_for_cuda_13_is_refused_before_anything_loads(doctor, machine, monkeypatch):
    llm = {"engine": "trtllm", "model": machine.checkpoint(), "gpus": [0]}
    monkeypatch.setenv("TEST_DRIVER", "570.124.06 12080")
    assert "error: CUDA 13 needs NVIDIA driver 580" in doctor(llm=llm)[0]["gpus"]
    with pytest.raises(SystemExit, match=r"driver 580 or newer, and this machine has 570\.124\.06"):
        main(["serve", "--pipeline", str(machine.folder / "gpu.toml")])
    assert doctor(llm=llm | {"python": sys.executable})[0]["gpus"].startswith("ok")
    # With forward compatibility.
    monkeypatch.setenv("TEST_DRIVER", "570.124.06 13010")
    assert doctor(llm=llm)[0]["gpus"].startswith("ok")


@pytest.mark.parametrize(("memory", "fits"), [("80GB", True), ("12", False)])
def test_it_plans_a_described_card(doctor, machine, memory, fits):
    machine.plug_in()
    checks, report = doctor("--gpu-memory", memory, extends="gpu-trtllm")
    assert (list(checks), report["ok"]) == (["memory of GPU 0"], fits)


def test_the_plan_reads_as_a_table(machine, capsys):
    main(["doctor", "--pipeline", "gpu-trtllm", "--gpu-memory", "80"])
    assert ["LLM", "weights", "14.96", "GiB"] in map(str.split, capsys.readouterr().out.splitlines())


@pytest.mark.parametrize("memory", ["0", "nan", "81920", "lots"])
def test_a_size_that_is_no_card_is_refused(capsys, memory):
    with contextlib.suppress(SystemExit):
        main(["doctor", "--gpu-memory", memory])
    assert "in GiB" in capsys.readouterr().err
