"""The probe. Triton's own readiness route stays 200 when a step's process or the engine is dead."""

from collections.abc import Iterable

import numpy as np

from triton_rag.errors import Unavailable
from triton_rag.rag.generation.choice import llm_probe
from triton_rag.serving.calls import Step, StepCall, StepContext, Tensors
from triton_rag.serving.telemetry.metrics import Reading
from triton_rag.serving.telemetry.readings import read_feedback


class Health(Step):
    def __init__(self, context: StepContext) -> None:
        super().__init__(context)
        self._llm_problem = llm_probe(context.pipeline.llm, context.runtime.folder)
        self._hosted_llm_is_down = False
        context.metrics.sample(self._sample)

    def answer(self, call: StepCall) -> Tensors:
        runtime, ledger = self.context.runtime, self.context.ledger
        if dead := runtime.dead_steps():
            raise Unavailable(f"these steps have stopped: {', '.join(dead)}")
        if ledger.draining:
            raise Unavailable("the server is shutting down or restarting")
        if ledger.failed or not runtime.ledger_file.exists():
            raise Unavailable("the server's temporary folder is full or was deleted")
        # Every replica shares a hosted LLM, so failing with it would leave none to serve searches.
        if not self.context.pipeline.llm.is_hosted and (problem := self._llm_problem()):
            raise Unavailable(problem)
        rows = max(map(len, call.inputs.values()), default=1)
        llm_up = self.context.pipeline.llm.engine != "none" and not self._hosted_llm_is_down
        return {"healthy": np.full((rows, 1), True), "llm_up": np.full((rows, 1), llm_up)}

    def _sample(self) -> Iterable[Reading]:
        """Asks a hosted LLM on the metrics' thread, so that no probe waits for one that hangs."""
        if self.context.pipeline.llm.is_hosted:
            self._hosted_llm_is_down = self._llm_problem() is not None
        return read_feedback()
