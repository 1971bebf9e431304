from triton_rag.serving.steps.llm_stream import LlmStream
from triton_rag.serving.triton_model import DeferredStepModel


class TritonPythonModel(DeferredStepModel):
    step_class = LlmStream
