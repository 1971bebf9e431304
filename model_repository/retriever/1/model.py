from triton_rag.serving.steps.retriever import RetrieverStep
from triton_rag.serving.triton_model import StepModel


class TritonPythonModel(StepModel):
    step_class = RetrieverStep
