from triton_rag.serving.steps.query_encoder import QueryEncoder
from triton_rag.serving.triton_model import StepModel


class TritonPythonModel(StepModel):
    step_class = QueryEncoder
