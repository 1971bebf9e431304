"""What the native backend needs to be told, and what has to be read out of its answer."""

import time

import numpy as np

from triton_rag.serving.calls import Row
from triton_rag.serving.request import Request


def native_inputs(request: Request, end_ids: list[int]) -> Row:
    """The backend knows no end token by itself, takes only one as `end_id`, and is greedy by top-k."""
    end_id, *others = end_ids or [-1]
    # The words' tokens, over the offset at which each word ends. -1 ends the list.
    stop_words = [others, list(range(1, len(others) + 1))] if others else [[0], [-1]]
    return {
        "end_id": np.array([end_id], np.int32),
        "stop_words_list": np.array(stop_words, np.int32),
        "temperature": np.array([request.sampling.temperature or 1], np.float32),
        "runtime_top_k": np.array([0 if request.sampling.temperature else 1], np.int32),
    }


def start_clock(request: Request) -> None:
    """Until `answer_tokens` replaces it, the `llm` timing says when the backend got the request."""
    request.timings_ms["llm"] = (time.monotonic() - request.received) * 1000


def answer_tokens(request: Request, output_ids: list[int], end_ids: list[int]) -> list[int]:
    """Drops the prompt and the end token, and records why and when generation ended."""
    request.record("llm", request.received + request.timings_ms["llm"] / 1000)
    if request.finish_reason == "no_answer":
        return []
    tokens = output_ids[request.prompt_tokens :]
    tokens = tokens[: next((i for i, token in enumerate(tokens) if token in end_ids), None)]
    request.finish_reason = "length" if len(tokens) == request.sampling.max_tokens else "stop"
    return tokens
