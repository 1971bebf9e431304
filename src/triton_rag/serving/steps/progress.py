"""Tells a stream's caller of each further step as it starts."""

import msgspec

from triton_rag.rag.model import Step
from triton_rag.serving.calls import Reply, stack
from triton_rag.serving.request import Request


def send_progress(reply: Reply, request: Request, step: Step) -> None:
    """Sends nothing unless the caller asked for it, since others expect the sources in the first message."""
    if request.progress and request.route == "rag_stream":
        reply.send(stack([{"step": msgspec.json.encode(step).decode()}]), final=False)
