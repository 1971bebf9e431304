"""The generator over our own engine processes, which take and give token ids."""

import uuid
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from msgspec.structs import asdict

from triton_rag.engines.client import EngineClient, Generation
from triton_rag.engines.interface import Job
from triton_rag.rag.generation.answer import AnswerDecoder
from triton_rag.rag.generation.chat import ChatFormat
from triton_rag.rag.generation.generator import Written, word_odds
from triton_rag.rag.generation.model import NoOdds, Prompt, Sampling


class LocalCompletion:
    def __init__(self, generation: Generation, answer: AnswerDecoder, prompt_tokens: int) -> None:
        self._generation, self._answer, self._prompt_tokens = generation, answer, prompt_tokens

    async def begin(self) -> bool:
        return True

    async def __aiter__(self) -> AsyncIterator[str]:
        async for tokens in self._generation:
            yield self._answer.add(tokens)
            if self._answer.stopped:
                self.abort("stop")
                break
        yield self._answer.finish()

    async def wait(self) -> None:
        if self._answer.stop_words:
            async for _ in self:
                pass
        else:
            self._answer.add([token async for tokens in self._generation for token in tokens])
            self._answer.finish()

    def abort(self, reason: str) -> None:
        self._generation.abort(reason)

    def result(self) -> Written:
        return Written(
            text=self._answer.text,
            reasoning=self._answer.thinking.text.strip(),
            finish_reason="stop" if self._answer.stopped else self._generation.finish_reason,
            prompt_tokens=self._prompt_tokens,
            completion_tokens=len(self._answer.token_ids),
            first_token_time=self._generation.first_token_time,
        )


class LocalGenerator:
    def __init__(self, chat: ChatFormat, sockets: Sequence[Path]) -> None:
        self._chat, self._engines = chat, EngineClient(sockets)

    async def submit(self, prompt: Prompt, sampling: Sampling) -> LocalCompletion:
        options = asdict(sampling)
        answer = self._chat.decoder(options.pop("stop_words"), prompt.thinking)
        job = Job(uuid.uuid4().hex, prompt.ids, prompt.max_tokens, **options)
        return LocalCompletion(await self._engines.submit(job), answer, prompt.tokens)

    async def odds(self, prompt: Prompt, words: Sequence[str]) -> list[float]:
        if not (logprobs := await self._engines.next_tokens(Job(uuid.uuid4().hex, prompt.ids, max_tokens=1))):
            raise NoOdds("this engine does not report the odds of a token")
        return word_odds([(self._chat.tokenizer.decode([id]), odds) for id, odds in logprobs.items()], words)

    async def close(self) -> None:
        await self._engines.close()
