from triton_rag.serving.steps.llm import Llm
from triton_rag.serving.triton_model import DeferredStepModel


class TritonPythonModel(DeferredStepModel):
    step_class = Llm
