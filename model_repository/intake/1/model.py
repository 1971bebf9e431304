from triton_rag.serving.steps.intake import Intake
from triton_rag.serving.triton_model import StepModel


class TritonPythonModel(StepModel):
    step_class = Intake
