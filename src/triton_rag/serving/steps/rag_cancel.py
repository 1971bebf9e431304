"""Cancels a request by its id, since Triton does not tell a running step that its client left."""

import numpy as np

from triton_rag.serving.calls import Step, StepCall, Tensors


class RagCancel(Step):
    def answer(self, call: StepCall) -> Tensors:
        ids = [row[0].decode(errors="replace") for row in call.inputs["request_id"]]
        return {"cancelled": np.array([[self.context.ledger.cancel(request_id)] for request_id in ids])}
