from triton_rag.serving.steps.admit_search import AdmitSearch
from triton_rag.serving.triton_model import StepModel


class TritonPythonModel(StepModel):
    step_class = AdmitSearch
