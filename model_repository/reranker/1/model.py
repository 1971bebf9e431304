from triton_rag.serving.steps.reranker import RerankerStep
from triton_rag.serving.triton_model import StepModel


class TritonPythonModel(StepModel):
    step_class = RerankerStep
