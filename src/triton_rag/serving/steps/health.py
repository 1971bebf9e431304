"""The probe. Triton's own readiness route stays 200 when a step's process or the engine is dead."""

import numpy as np

from triton_rag.errors import Unavailable
from triton_rag.rag.generation.choice import llm_probe
from triton_rag.serving.calls import Step, StepCall, StepContext, Tensors
from triton_rag.serving.telemetry.readings import read_feedback


class Health(Step):
    def __init__(self, context: StepContext) -> None:
        super().__init__(context)
        self._llm_problem = llm_probe(context.pipeline.llm, context.runtime.folder)
        context.metrics.sample(read_feedback)

    def answer(self, call: StepCall) -> Tensors:
        runtime, ledger = self.context.runtime, self.context.ledger
        if dead := runtime.dead_steps():
            raise Unavailable(f"these steps have stopped: {', '.join(dead)}")
        if ledger.draining:
            raise Unavailable("the server is shutting down or restarting")
        if ledger.failed or not runtime.ledger_file.exists():
            raise Unavailable("the server's temporary folder is full or was deleted")
        if problem := self._llm_problem():
            raise Unavailable(problem)
        rows = max(map(len, call.inputs.values()), default=1)
        return {"healthy": np.full((rows, 1), True)}
