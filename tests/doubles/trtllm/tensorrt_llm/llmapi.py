from tensorrt_llm.arguments import (  # noqa: F401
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


class LLM(BaseLLM):
    arguments_class = TorchLlmArgs
