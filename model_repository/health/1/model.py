from triton_rag.serving.steps.health import Health
from triton_rag.serving.triton_model import StepModel


class TritonPythonModel(StepModel):
    step_class = Health
