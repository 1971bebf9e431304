"""A step that echoes its input. Its process stops during the work, or just before the return, if told to."""

import os
import signal

from triton_rag.errors import InvalidRequest
from triton_rag.serving.calls import Step
from triton_rag.serving.triton_model import StepModel


class Echo(Step):
    stop = False

    def answer(self, call):
        text = call.inputs["text"][0, 0]
        self.stop = text.startswith(b"stop last")
        if text.startswith(b"stop early"):
            os.kill(os.getpid(), signal.SIGSTOP)
        if text == b"refuse":
            # As with a real error, its traceback is in a reference cycle.
            error = InvalidRequest("refused")
            error.cycle = error
            raise error
        return {"echo": call.inputs["text"]}


class TritonPythonModel(StepModel):
    step_class = Echo

    def execute(self, requests):
        held = [requests]
        del requests
        returned = super().execute(held.pop())
        if self.step.stop:
            os.kill(os.getpid(), signal.SIGSTOP)
        return returned
