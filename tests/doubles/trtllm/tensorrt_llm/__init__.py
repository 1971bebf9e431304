"""A strict stand-in for TensorRT-LLM 1.2.1's LLM API, written from its published source listings.

It refuses what that version refuses. It is stricter in one way: it also refuses keywords of 1.2.1 that
are not listed here, so that each new one gets looked up. Its model counts upwards from token 100.
"""

from tensorrt_llm.llmapi import LLM, SamplingParams

__all__ = ["LLM", "SamplingParams"]
