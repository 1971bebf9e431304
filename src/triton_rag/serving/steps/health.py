"""The probe. Triton's own readiness route stays 200 when a step's process or the engine is dead."""

import numpy as np

from triton_rag.engines.supervisor import connect, engine_sockets
from triton_rag.errors import Unavailable
from triton_rag.serving.calls import Step, StepCall, StepContext, Tensors
from triton_rag.serving.telemetry.readings import read_feedback


class Health(Step):
    def __init__(self, context: StepContext) -> None:
        super().__init__(context)
        context.metrics.sample(read_feedback)

    def answer(self, call: StepCall) -> Tensors:
        runtime, ledger = self.context.runtime, self.context.ledger
        if dead := runtime.dead_steps():
            raise Unavailable(f"these steps have stopped: {', '.join(dead)}")
        if ledger.draining:
            raise Unavailable("the server is shutting down or restarting")
        if ledger.failed or not runtime.ledger_file.exists():
            raise Unavailable("the server's temporary folder is full or was deleted")
        # The native backend is part of Triton's own process.
        if self.context.pipeline.llm.is_native or self._any_engine_answers():
            rows = max(map(len, call.inputs.values()), default=1)
            return {"healthy": np.full((rows, 1), True)}
        raise Unavailable("the engine is down and restarting")

    def _any_engine_answers(self) -> bool:
        for path in engine_sockets(self.context.runtime.folder, self.context.pipeline.llm):
            if connection := connect(path, timeout=1):
                connection.close()
                return True
        return False
