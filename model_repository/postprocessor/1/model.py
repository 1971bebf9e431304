from triton_rag.serving.steps.postprocessor import Postprocessor
from triton_rag.serving.triton_model import StepModel


class TritonPythonModel(StepModel):
    step_class = Postprocessor
