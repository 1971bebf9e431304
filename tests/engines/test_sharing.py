"""One real Triton with two engine replicas on one card, and a user's own model beside ours."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.doubles.gpu_machine import H100, GpuMachine, trtllm
from tests.doubles.scripted_engine import script
from tests.harness import ROOT, SAMPLE, Deployment, scripted_llm, wait_for
from triton_rag.engines.environment import engine_variables
from triton_rag.errors import RagError
from triton_rag.launch.preflight import check_backends
from triton_rag.launch.repository import read_configs, render
from triton_rag.launch.triton_binary import Triton
from triton_rag.settings.pipeline import load_pipeline

CONFIG = """backend: "python"
max_batch_size: 8
input { name: "features", data_type: TYPE_FP32, dims: [2] }
output { name: "label", data_type: TYPE_INT64, dims: [1] }
instance_group { kind: KIND_CPU }
"""
MODEL = """from pathlib import Path

import onnxruntime
import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    def initialize(self, args):
        self.session = onnxruntime.InferenceSession(Path(__file__).with_name("classifier.onnx"))

    def execute(self, requests):
        labels = [self.session.run(None, {"features": each.inputs()[0].as_numpy()})[0] for each in requests]
        return [pb_utils.InferenceResponse([pb_utils.Tensor("label", each)]) for each in labels]
"""


def write_classifier(version, weights):
    version.mkdir(parents=True)
    graph = helper.make_graph(
        [
            helper.make_node("MatMul", ["features", "weights"], ["scores"]),
            helper.make_node("ArgMax", ["scores"], ["label"], axis=1),
        ],
        "classifier",
        [helper.make_tensor_value_info("features", TensorProto.FLOAT, [None, 2])],
        [helper.make_tensor_value_info("label", TensorProto.INT64, [None, 1])],
        [numpy_helper.from_array(np.array(weights, np.float32), "weights")],
    )
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, version / "classifier.onnx")
    (version / "model.py").write_text(MODEL)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sharing")
    write_classifier(folder / "my models/topic/1", [[1, 0], [0, 1]])
    write_classifier(folder / "my models/topic/2", [[0, 1], [1, 0]])
    (folder / "my models/topic/config.pbtxt").write_text(CONFIG)
    settings = {
        "llm": scripted_llm(folder, replicas=2, slots=2, gpus=[0], gpu_memory_share=0.4),
        "reranker": {"enabled": False},
        "server": {"model_folders": ["./my models"]},
    }
    with pytest.MonkeyPatch.context() as patch:
        python_path = GpuMachine(folder, patch).python_path
        deployment = Deployment(folder, settings)
    deployment.environment["PYTHONPATH"] = python_path
    with deployment:
        deployment.run("index", SAMPLE)
        yield deployment.start()


def say(server, text, **directions):
    return server.infer("llm_text", text_input=script(say=text, **directions))


def test_replicas_share_the_load_and_one_can_die(server):
    engines = server.processes("engines.host")
    assert [engine.environ()["CUDA_VISIBLE_DEVICES"] for engine in engines] == ["0", "0"]
    with ThreadPoolExecutor(4) as pool:
        answers = [pool.submit(say, server, "a b c d e f", seconds=3) for _ in range(4)]
        wait_for(lambda: len(server.journal("start")) == 4)
        assert sorted(job["pid"] for job in server.journal("start")) == sorted([e.pid for e in engines] * 2)
        engines[0].kill()
        # Until its socket has closed, a new job may still go to it.
        wait_for(lambda: any(answer.done() for answer in answers))
        assert (say(server, "Still here.")["text_output"], server.healthy()) == ("Still here.", True)
    assert sorted(answer.result().status for answer in answers) == [200, 200, 503, 503]

    def a_new_replica_answers():
        with ThreadPoolExecutor(4) as pool:
            assert {each.status for each in pool.map(lambda _: say(server, "a", seconds=0.2), range(4))} == {
                200
            }
        return len({job["pid"] for job in server.journal("start")}) == 3

    wait_for(a_new_replica_answers)


def test_replicas_get_separate_cards_among_the_visible_ones(machine, monkeypatch):
    machine.plug_in(*[H100] * 8)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6,7")
    monkeypatch.setenv("OMPI_COMM_WORLD_RANK", "3")
    first, second = (engine_variables(trtllm(gpus=(0, 1, 2, 3), replicas=2), n) for n in range(2))
    assert (first["CUDA_VISIBLE_DEVICES"], second["CUDA_VISIBLE_DEVICES"]) == ("4,5", "6,7")
    assert "OMPI_COMM_WORLD_RANK" not in first


@pytest.mark.parametrize(("path", "labels"), [("/versions/1", [0, 1]), ("/versions/2", [1, 0]), ("", [1, 0])])
def test_a_users_model_is_served_in_each_version(server, path, labels):
    features = {"name": "features", "shape": [2, 2], "datatype": "FP32", "data": [3, 1, 1, 3]}
    status, text = server.post(f"/v2/models/topic{path}/infer", {"inputs": [features]})
    assert (status, json.loads(text)["outputs"][0]["data"]) == (200, labels)


def test_the_images_probe_tells_a_live_server_from_none(server):
    def status(port):
        return subprocess.run([ROOT / "build/probe", str(port)], capture_output=True).returncode

    assert (status(server.http_port), bool(status(server.metrics_port))) == (0, True)


def pipeline_with(folder, name="mine", config=CONFIG, file="1/model.py"):
    (folder / name / file).parent.mkdir(parents=True)
    (folder / name / file).touch()
    if config is not None:
        (folder / name / "config.pbtxt").write_text(config, "utf-8-sig")
    return load_pipeline("cpu", {"server": {"model_folders": [str(folder / name)]}})


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"config": 'backend: "onnxruntime"'}, "'mine' needs the onnxruntime backend.*only: python"),
        ({"config": 'platform: "tensorrt_plan"'}, "needs the tensorrt backend"),
        ({"config": "max_batch_size: 1", "file": "1/model.pt"}, "needs the pytorch backend"),
        ({"config": "max_batch_size: 1", "file": "1/weights.bin"}, "names no backend"),
        ({"config": None}, "has no config.pbtxt"),
        ({"config": "backend python"}, "not a valid model configuration"),
        ({"config": 'name: "other"'}, "calls its model 'other'"),
        ({"file": "latest/model.py"}, "has no version"),
        ({"name": "retriever"}, "already a model called 'retriever'"),
    ],
)
def test_a_model_that_cannot_load_is_refused_by_name(tmp_path, model, message):
    (tmp_path / "backends/python").mkdir(parents=True)
    with pytest.raises(RagError, match=message):
        check_backends(pipeline_with(tmp_path, **model), Triton(tmp_path, tmp_path / "backends", False))


def test_rendering_keeps_a_version_policy_and_never_touches_the_users_files(tmp_path):
    pipeline = pipeline_with(tmp_path, config=CONFIG + "version_policy { latest { num_versions: 1 } }")
    for _ in range(2):
        render(pipeline, tmp_path / "out")
    assert read_configs(tmp_path / "out")["mine"].version_policy.latest.num_versions == 1
    render(load_pipeline("cpu"), tmp_path / "out")
    assert ((tmp_path / "out/mine").exists(), (tmp_path / "mine/1/model.py").exists()) == (False, True)
