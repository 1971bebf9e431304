from triton_rag.serving.steps.prompt_builder import PromptBuilderStep
from triton_rag.serving.triton_model import StepModel


class TritonPythonModel(StepModel):
    step_class = PromptBuilderStep
