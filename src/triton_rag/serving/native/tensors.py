"""What the native backend needs to be told, and what has to be read out of its answer."""

import time

import numpy as np

from triton_rag.rag.generation.chat import ChatFormat
from triton_rag.rag.generation.generator import Written
from triton_rag.serving.calls import Row, Tensors
from triton_rag.serving.request import Request


def native_inputs(request: Request, end_ids: list[int]) -> Row:
    """The backend knows no end token by itself, takes only one as `end_id`, and is greedy by top-k."""
    sampling, (end_id, *others) = request.sampling, end_ids or [-1]
    # The words' tokens, over the offset at which each word ends. -1 ends the list.
    stop_words = [others, list(range(1, len(others) + 1))] if others else [[0], [-1]]
    return {
        "end_id": np.array([end_id], np.int32),
        "stop_words_list": np.array(stop_words, np.int32),
        "temperature": np.array([sampling.temperature or 1], np.float32),
        "runtime_top_k": np.array([sampling.top_k if sampling.temperature else 1], np.int32),
        "frequency_penalty": np.array([sampling.frequency_penalty], np.float32),
        "presence_penalty": np.array([sampling.presence_penalty], np.float32),
        "repetition_penalty": np.array([sampling.repetition_penalty], np.float32),
    }


def start_clock(request: Request) -> None:
    """Until `read_answer` replaces it, the `llm` timing says when the backend got the request."""
    request.timings_ms["llm"] = (time.monotonic() - request.received) * 1000


def read_answer(request: Request, outputs: Tensors, chat: ChatFormat, end_ids: list[int]) -> None:
    """Decodes what lies between the prompt and the end token, and records why and when generation ended."""
    request.record("llm", request.received + request.timings_ms["llm"] / 1000)
    if request.finish_reason:
        return
    tokens = outputs["output_ids"][0, request.prompt_tokens : outputs["sequence_length"][0]].tolist()
    tokens = tokens[: next((i for i, token in enumerate(tokens) if token in end_ids), None)]
    answer = chat.decoder(request.sampling.stop_words, request.thinking)
    answer.add(tokens)
    answer.finish()
    written = Written(
        text=answer.text,
        reasoning=answer.thinking.text.strip(),
        finish_reason="length" if len(tokens) == request.max_tokens and not answer.stopped else "stop",
        prompt_tokens=request.prompt_tokens,
        completion_tokens=len(answer.token_ids),
    )
    request.take_answer(written)
