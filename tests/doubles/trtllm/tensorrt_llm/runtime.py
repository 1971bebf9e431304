"""Requests and results, with the real ones' habits."""

import asyncio
import itertools
import time
from dataclasses import dataclass
from types import SimpleNamespace

from tensorrt_llm.arguments import TorchLlmArgs, require

# A prompt of this many tokens gets an answer with no end. A shorter one gets SHORT_ANSWER tokens.
LONG_PROMPT, SHORT_ANSWER = 100, 6
FAILING_PROMPT = [7, 7, 7]
# This one meets a fatal CUDA error. The library runs on, and fails every request from then on.
FATAL_PROMPT = [9, 9, 9]


class RequestError(RuntimeError):
    pass


@dataclass(slots=True, kw_only=True)
class GuidedDecodingParams:
    json: str | dict | None = None


@dataclass(slots=True, kw_only=True)
class SamplingParams:
    max_tokens: int = 32
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    seed: int | None = None
    frequency_penalty: float | None = None
    presence_penalty: float | None = None
    repetition_penalty: float | None = None
    prompt_ignore_length: int | None = None
    guided_decoding: GuidedDecodingParams | None = None
    logprobs: int | None = None
    n: int = 1
    end_id: int | None = None
    stop: list[str] | None = None
    stop_token_ids: list[int] | None = None
    ignore_eos: bool = False
    detokenize: bool = True

    def __post_init__(self):
        require(self.temperature is None or self.temperature >= 0, "require temperature >= 0")
        require(self.top_p is None or 0 <= self.top_p <= 1, "require 0 <= top_p <= 1")
        require(self.top_k is None or self.top_k >= 0, "require top_k >= 0")
        require(self.seed is None or 0 <= self.seed < 2**64, "the seed is an unsigned 64-bit integer")
        require(self.n == 1 or not self.greedy, "greedy decoding cannot return several sequences")

    @property
    def greedy(self):
        unset = self.temperature is None and self.top_p is None and self.top_k is None
        return unset or self.temperature == 0 or self.top_p == 0 or self.top_k == 1


class RequestOutput:
    """One object, updated in place. A step brings no token, one or several."""

    def __init__(self, llm, prompt, sampling, streaming):
        self._llm = llm
        self.sampling, self.finished, self._aborted = sampling, False, False
        self.outputs = [SimpleNamespace(token_ids=[], logprobs=[], finish_reason=None)]
        self._prompt, self._streaming, self._sizes = prompt, streaming, itertools.cycle([1, 0, 3])
        try:
            self._loop = asyncio.get_running_loop()
        except RuntimeError:
            self._loop = None

    def abort(self):
        self._aborted = True

    def aborted(self):
        return self._aborted

    def __await__(self):
        return anext(self).__await__()

    def __aiter__(self):
        return self

    async def __anext__(self):
        assert self._loop is asyncio.get_running_loop(), "the result has no asynchronous queue"
        if self.finished:
            raise StopAsyncIteration
        # An aborted request may never answer again.
        await asyncio.sleep(3600 if self._aborted else 0.005)
        await self._llm.compile_kernels(self.sampling)
        self._llm.broken |= self._prompt == FATAL_PROMPT
        if self._llm.broken:
            raise RequestError("CUDA error: an illegal memory access was encountered")
        if self._prompt == FAILING_PROMPT:
            raise RequestError("the request failed in the worker")
        for _ in range(next(self._sizes) if self._streaming else self.sampling.max_tokens):
            if not self.finished:
                self._add_token(self.outputs[0], self.sampling)
        return self

    def _add_token(self, output, sampling):
        ends = [*([] if sampling.ignore_eos else [sampling.end_id]), *(sampling.stop_token_ids or [])]
        if ends and len(self._prompt) < LONG_PROMPT and len(output.token_ids) == SHORT_ANSWER:
            # The last of them, which is left in the output unless it is `end_id`.
            output.token_ids += ends[1:][-1:]
            output.finish_reason = "stop"
        else:
            output.token_ids.append(100 + len(output.token_ids))
            output.finish_reason = "length" if len(output.token_ids) == sampling.max_tokens else None
        if sampling.logprobs:
            ranks = range(1, sampling.logprobs + 1)
            output.logprobs.append({99 + n: SimpleNamespace(logprob=-0.7 * n, rank=n) for n in ranks})
        self.finished = output.finish_reason is not None


class BaseLLM:
    def __init__(self, model, test_hang=False, test_compile_seconds=0, **keywords):
        time.sleep(3600 if test_hang else 0)
        self.args = self.arguments_class(model=model, **keywords)
        self.args.check_cards()
        self.args.check_tokenizer()
        self.broken, self._compiled, self._compile_seconds = False, {"greedy"}, test_compile_seconds
        self.results, self._shut_down, self._reported = [], False, 0

    async def compile_kernels(self, sampling):
        """The first request that samples, and the first with a grammar, each wait for a compiler."""
        kind = "guided" if sampling.guided_decoding else "greedy" if sampling.greedy else "sampled"
        if kind not in self._compiled:
            await asyncio.sleep(self._compile_seconds)
            self._compiled.add(kind)

    def generate_async(self, inputs, sampling_params=None, lora_request=None, *, streaming=False):
        if self._shut_down:
            raise RuntimeError("LLM is shutting down")
        if type(inputs) is not list or any(type(token) is not int for token in inputs):
            raise TypeError("The inputs must be type str or list of int")
        require(lora_request is None, "the third argument is not `streaming`")
        sampling = sampling_params or SamplingParams()
        require(sampling.end_id is not None or not self.args.skip_tokenizer_init, "end_id needs a tokenizer")
        require(
            self.args.guided_decoding_backend or not sampling.guided_decoding, "no guided_decoding_backend"
        )
        if sampling.stop and sampling.end_id is not None:
            raise RuntimeError("stop strings were never encoded")
        if isinstance(self.args, TorchLlmArgs):
            require(not (sampling.logprobs and self.args.speculative_config), "no logprobs with speculation")
            if not self.args.enable_chunked_prefill and len(inputs) > self.args.max_num_tokens:
                raise RequestError("the prompt should not exceed max_num_tokens")
        elif sampling.logprobs and not self.args.gather_generation_logits:
            raise ValueError("logprobs requires gather_generation_logits=True")
        elif not self.args.enable_chunked_prefill:
            limit = self.args.stored_config["build_config"]["max_seq_len"]
            require(len(inputs) + sampling.max_tokens <= limit, "the request should not exceed max_seq_len")
        self.results.append(RequestOutput(self, inputs, sampling, streaming))
        return self.results[-1]

    def get_stats(self, timeout=2):
        """One record for each new request. It blocks when there is none."""
        if self._shut_down:
            raise AttributeError("'NoneType' object has no attribute 'get_stats'")
        new, self._reported = len(self.results) - self._reported, len(self.results)
        if not new or not getattr(self.args, "enable_iter_perf_stats", True):
            time.sleep(timeout)
            return []
        blocks = (self.args.kv_cache_config.max_tokens or 3200) // 32
        cache = {"maxNumBlocks": blocks, "usedNumBlocks": 1, "tokensPerBlock": 32}
        cache |= {"reusedBlocks": self._reported, "missedBlocks": 3 * self._reported}
        drafts = {"numDraftTokens": 3, "numAcceptedTokens": 2}
        drafting = getattr(self.args, "speculative_config", None)
        return [{"kvCacheStats": cache, "specDecodingStats": drafts if drafting else None}] * new

    def shutdown(self):
        self._shut_down = True
