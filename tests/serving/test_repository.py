import pytest
from tritonclient.grpc import model_config_pb2

from triton_rag import paths
from triton_rag.errors import RagError
from triton_rag.launch.repository import read_configs, render
from triton_rag.settings.pipeline import load_pipeline

COMMITTED = read_configs(paths.bundled("model_repository"))


@pytest.mark.parametrize(
    "name", [name for name, config in COMMITTED.items() if config.platform == "ensemble"]
)
def test_every_ensemble_is_a_chain(name):
    """Each step reads only what the one before it wrote, so no two can run at once."""
    available = {tensor.name for tensor in COMMITTED[name].input}
    for step in COMMITTED[name].ensemble_scheduling.step:
        assert set(step.input_map.values()) == available
        available = set(step.output_map.values())
    assert available == {tensor.name for tensor in COMMITTED[name].output}


def test_the_gpu_pipeline_shares_one_card_and_sets_the_queue(tmp_path):
    steps = {"reranker": {"count": 3, "batch_size": 8, "batch_delay_us": 700}}
    render(load_pipeline("gpu-vllm", {"steps": steps}), tmp_path)
    configs = read_configs(tmp_path)

    for name in ("query_encoder", "retriever", "reranker"):
        (group,) = configs[name].instance_group
        assert (group.kind, group.gpus) == (model_config_pb2.ModelInstanceGroup.KIND_GPU, [0])
    batching = configs["reranker"].dynamic_batching
    assert configs["reranker"].instance_group[0].count == 3
    assert (batching.preferred_batch_size, batching.max_queue_delay_microseconds) == ([8], 700)
    gate = configs["admit"].dynamic_batching
    assert (gate.priority_levels, gate.default_priority_level) == (3, 2)
    policy = gate.default_queue_policy
    assert (policy.timeout_action, policy.allow_timeout_override) == (policy.REJECT, True)
    assert policy.default_timeout_microseconds == 30_000_000


def test_render_replaces_its_own_work_and_nothing_else(tmp_path):
    render(load_pipeline("gpu-vllm"), tmp_path / "models")
    render(load_pipeline("cpu"), tmp_path / "models")
    assert not read_configs(tmp_path / "models")["retriever"].instance_group[0].gpus

    with pytest.raises(RagError, match="holds other files"):
        render(load_pipeline("cpu"), tmp_path)
