"""Rewires the model repository around the native backend."""

from typing import Any

from google.protobuf import text_format
from tritonclient.grpc import model_config_pb2

from triton_rag import paths
from triton_rag.engines.fitness import check_fitness
from triton_rag.engines.interface import FREE_MEMORY_FRACTION
from triton_rag.engines.memory import planned_cache_tokens
from triton_rag.engines.trtllm.build import engine_folder
from triton_rag.gpus import visible_gpus
from triton_rag.settings.llm import LlmSettings

# Each streaming route, and the one that gives the same answer whole.
_STREAMS = {"rag_stream": "rag_pipeline", "llm_text_stream": "llm_text"}


def use_native_backend(configs: dict[str, Any], settings: LlmSettings) -> None:
    check_fitness(settings, [])
    known = {tensor.name for tensor in configs["llm"].input}
    text = paths.bundled("build/native-llm.pbtxt").read_text("utf-8")
    configs["llm"] = llm = text_format.Parse(text, model_config_pb2.ModelConfig())
    for key, value in _parameters(settings).items():
        llm.parameters[key].string_value = str(value)
    added = [tensor for tensor in llm.input if tensor.name not in known]
    for tensor in added:
        configs["prompt_builder"].output.add(name=tensor.name, data_type=tensor.data_type, dims=tensor.dims)

    # A model either streams or answers /infer, and a second copy would double the weights.
    del configs["llm_stream"]
    # This is `step`, which only that model sends.
    del configs["rag_stream"].output[0]
    for stream, whole in _STREAMS.items():
        configs[stream].ClearField("model_transaction_policy")
        del configs[stream].ensemble_scheduling.step[-1]
        configs[stream].ensemble_scheduling.step.extend(configs[whole].ensemble_scheduling.step[-2:])

    for route in (*_STREAMS, *_STREAMS.values()):
        # The backend answers several rows only as a stream.
        configs[route].max_batch_size = 1
        prompt_builder, generator, postprocessor = configs[route].ensemble_scheduling.step[-3:]
        # The backend cannot pass `request` on, so that tensor bypasses it. The steps still run one after
        # another.
        postprocessor.input_map["request"] = generator.input_map.pop("request")
        del generator.output_map["request"]
        for tensor in added:
            prompt_builder.output_map[tensor.name] = generator.input_map[tensor.name] = tensor.name


def _parameters(settings: LlmSettings) -> dict[str, object]:
    tokens = planned_cache_tokens(settings, visible_gpus())
    return {
        "gpt_model_path": engine_folder(settings),
        "gpu_device_ids": settings.gpus[0],
        "batch_scheduler_policy": settings.scheduler_policy or "guaranteed_no_evict",
        "enable_kv_cache_reuse": settings.prefix_caching,
        "enable_chunked_context": settings.chunked_prefill,
        "cuda_graph_mode": settings.cuda_graphs,
        "cuda_graph_cache_size": settings.slots,
        "kv_cache_free_gpu_mem_fraction": FREE_MEMORY_FRACTION if tokens else settings.gpu_memory_share,
        **({"max_tokens_in_paged_kv_cache": tokens} if tokens else {}),
        **settings.options,
    }
