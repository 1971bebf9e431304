from tensorrt_llm.arguments import TrtLlmArgs
from tensorrt_llm.runtime import BaseLLM


class LLM(BaseLLM):
    arguments_class = TrtLlmArgs
