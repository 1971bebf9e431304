from triton_rag.serving.steps.admit import Admit
from triton_rag.serving.triton_model import StepModel


class TritonPythonModel(StepModel):
    step_class = Admit
