from tensorrt_llm.arguments import (  # noqa: F401
    IS_1_3,
    CapacitySchedulerPolicy,
    CudaGraphConfig,
    EagleDecodingConfig,
    ExtendedRuntimePerfKnobConfig,
    KvCacheConfig,
    NGramDecodingConfig,
    SchedulerConfig,
    TorchLlmArgs,
)
from tensorrt_llm.runtime import BaseLLM, GuidedDecodingParams, RequestError, SamplingParams  # noqa: F401

if IS_1_3:
    from tensorrt_llm.arguments import Eagle3DecodingConfig  # noqa: F401


class LLM(BaseLLM):
    arguments_class = TorchLlmArgs
