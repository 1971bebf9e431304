import pytest
from tritonclient.grpc import model_config_pb2

from triton_rag import paths
from triton_rag.errors import RagError
from triton_rag.launch.repository import read_configs, render
from triton_rag.protocol.options import OPTIONS, AskOptions, LlmOptions, SearchOptions
from triton_rag.settings.pipeline import VERSION_FILE, load_pipeline, rendered_pipeline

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


ASKING, SEARCHING = AskOptions.__optional_keys__, SearchOptions.__optional_keys__
OPTIONS_OF = {
    "intake": ASKING,
    "rag_pipeline": ASKING,
    "rag_stream": ASKING,
    "rag_search": SEARCHING,
    "llm_text": LlmOptions.__optional_keys__,
    "llm_text_stream": LlmOptions.__optional_keys__,
}


@pytest.mark.parametrize("model", OPTIONS_OF)
def test_the_configs_have_exactly_the_declared_options(model):
    file = paths.bundled("model_repository") / model / "config.pbtxt"
    lines = {line.strip().rstrip(",") for line in file.read_text("utf-8").splitlines()}
    missing = []
    for name, option in OPTIONS.items():
        if name in OPTIONS_OF[model]:
            kind = option.datatype.replace("BYTES", "STRING")
            ragged = ", allow_ragged_batch: true" if option.repeated and model == "intake" else ""
            shape = f"dims: [{-1 if option.repeated else 1}], optional: true{ragged}"
            wanted = {"`input`": f'{{ name: "{name}", data_type: TYPE_{kind}, {shape} }}'}
            if model != "intake":
                wanted["the intake step"] = f'input_map {{ key: "{name}", value: "{name}" }}'
            missing += [f"  to {place}: {line}" for place, line in wanted.items() if line not in lines]
    assert not missing, "\n".join([f"In {file}, add", *missing])

    optional = {tensor.name for tensor in COMMITTED[model].input if tensor.optional}
    undeclared = {name for name in optional - OPTIONS_OF[model] if not name.endswith(("query", "text_input"))}
    assert not undeclared, f"Declare {undeclared} in protocol/options.py, or remove them from {file}"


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
    queue = configs["admit"].dynamic_batching
    assert (queue.priority_levels, queue.default_priority_level) == (3, 2)
    policy = queue.default_queue_policy
    assert (policy.timeout_action, policy.allow_timeout_override) == (policy.REJECT, True)
    assert policy.default_timeout_microseconds == 30_000_000


def test_render_replaces_its_own_work_and_nothing_else(tmp_path):
    render(load_pipeline("gpu-vllm"), tmp_path / "models")
    render(load_pipeline("cpu"), tmp_path / "models")
    assert not read_configs(tmp_path / "models")["retriever"].instance_group[0].gpus

    with pytest.raises(RagError, match="holds other files"):
        render(load_pipeline("cpu"), tmp_path)


def test_the_steps_refuse_a_repository_that_another_version_wrote(tmp_path):
    render(pipeline := load_pipeline("cpu"), tmp_path)
    assert rendered_pipeline(tmp_path) == pipeline
    for spoil in (lambda file: file.write_text("0.0.1"), lambda file: file.unlink()):
        spoil(tmp_path / VERSION_FILE)
        with pytest.raises(RagError, match="run `triton-rag render` again"):
            rendered_pipeline(tmp_path)
