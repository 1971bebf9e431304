"""A strict stand-in for TensorRT-LLM's LLM API, written from its published source listings.

It is 1.2.1, or 1.3.0 if TEST_TRTLLM says so, and refuses what that version refuses. It also refuses real
keywords that are not listed here, so that each new one gets looked up. Its model counts up from token 100.
"""

from tensorrt_llm.llmapi import LLM, SamplingParams

__all__ = ["LLM", "SamplingParams"]
