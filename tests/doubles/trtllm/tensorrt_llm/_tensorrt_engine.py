from tensorrt_llm.arguments import IS_1_3, TrtLlmArgs
from tensorrt_llm.runtime import BaseLLM

if IS_1_3:
    raise ModuleNotFoundError("No module named 'tensorrt_llm._tensorrt_engine'")


class LLM(BaseLLM):
    arguments_class = TrtLlmArgs
