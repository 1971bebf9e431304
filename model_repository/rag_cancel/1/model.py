from triton_rag.serving.steps.rag_cancel import RagCancel
from triton_rag.serving.triton_model import StepModel


class TritonPythonModel(StepModel):
    step_class = RagCancel
