"""Builds a prompt that fits the model's context."""

from dataclasses import dataclass

from triton_rag.errors import InvalidRequest
from triton_rag.rag.generation.chat import ChatFormat
from triton_rag.rag.generation.template import load_template
from triton_rag.rag.model import Candidate, Message, Question
from triton_rag.settings.pipeline import Pipeline

# No token is this long on average, so a longer message is over budget without being tokenized.
_MAX_CHARS_PER_TOKEN = 16


@dataclass(frozen=True)
class Prompt:
    ids: list[int]
    # Exactly those in the prompt, numbered from 1 in this order.
    candidates: list[Candidate]
    # The answer's limit, for which the prompt leaves room.
    max_tokens: int


class PromptBuilder:
    def __init__(self, pipeline: Pipeline) -> None:
        self.chat = ChatFormat(pipeline.llm)
        self._template = load_template(pipeline.prompt.template)
        self._history_tokens = pipeline.prompt.history_tokens
        # The default must not crowd the passages out of a small context.
        self._default_max_tokens = min(
            pipeline.prompt.default_max_tokens, self.chat.model.context_tokens // 4
        )

    def count_tokens(self, text: str) -> int:
        return self.chat.count_tokens(text)

    def build(self, question: Question, candidates: list[Candidate], max_tokens: int | None) -> Prompt:
        """Leaves room for `max_tokens` by dropping the oldest turns, then the weakest passages."""
        max_tokens = max_tokens or self._default_max_tokens
        system = "\n\n".join(filter(None, [self._template.system, question.instructions]))
        history = self._recent(question.history)
        while True:
            turns = [(message.role, message.content) for message in history]
            user = self._user_message(question.text, candidates)
            ids = self.chat.encode([("system", system), *turns, ("user", user)])
            if len(ids) + max_tokens <= self.chat.model.context_tokens:
                return Prompt(ids, candidates, max_tokens)
            if history:
                history = _from_a_user_turn(history[1:])
            elif len(candidates) > 1:
                candidates = candidates[:-1]
            else:
                raise self._too_long("the question and its best passage take", ids, max_tokens)

    def build_plain(self, text: str, max_tokens: int | None) -> Prompt:
        """The text alone as the user's turn, with no passages and none of our wording."""
        ids, max_tokens = self.chat.encode([("user", text)]), max_tokens or self._default_max_tokens
        if len(ids) + max_tokens > self.chat.model.context_tokens:
            raise self._too_long("the prompt takes", ids, max_tokens)
        return Prompt(ids, [], max_tokens)

    def _user_message(self, question: str, candidates: list[Candidate]) -> str:
        passages = []
        for n, passage in enumerate((candidate.passage for candidate in candidates), 1):
            title = " > ".join(dict.fromkeys(filter(None, [passage.title, passage.heading])))
            passages.append(self._template.passage.format(n=n, title=title, text=passage.text))
        return self._template.user.format(passages="\n\n".join(passages), question=question)

    def _recent(self, history: list[Message]) -> list[Message]:
        left, start = self._history_tokens, len(history)
        while start and len(text := history[start - 1].content) <= left * _MAX_CHARS_PER_TOKEN:
            if (left := left - self.count_tokens(text)) < 0:
                break
            start -= 1
        return _from_a_user_turn(history[start:])

    def _too_long(self, subject: str, ids: list[int], max_tokens: int) -> InvalidRequest:
        return InvalidRequest(
            f"{subject} {len(ids)} tokens, which with max_tokens {max_tokens} is over the model's context of "
            f"{self.chat.model.context_tokens}; shorten the text or lower max_tokens"
        )


def _from_a_user_turn(history: list[Message]) -> list[Message]:
    """Many chat templates refuse a conversation that the assistant opens."""
    return history[next((i for i, message in enumerate(history) if message.role == "user"), len(history)) :]
