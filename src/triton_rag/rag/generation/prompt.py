"""Builds a prompt that fits the model's context."""

from collections.abc import Sequence
from dataclasses import dataclass

from triton_rag.errors import InvalidRequest
from triton_rag.rag.generation.chat import Chat, ChatFormat
from triton_rag.rag.generation.history import without_refusals
from triton_rag.rag.generation.template import PromptTemplate
from triton_rag.rag.model import Candidate, Message, Question
from triton_rag.rag.question.followups import refers_back
from triton_rag.settings.pipeline import Pipeline

# No token is this long on average, so a longer message is over budget without being tokenized.
_MAX_CHARS_PER_TOKEN = 16
_SMALL_TALK_TOKENS = 48
_REFUSED_QUESTION_CHARS = 300


@dataclass(frozen=True)
class Prompt:
    ids: list[int]
    # Exactly those in the prompt, numbered from 1 in this order.
    candidates: list[Candidate]
    # The answer's limit, for which the prompt leaves room.
    max_tokens: int


class PromptBuilder:
    """Words prompts for one collection."""

    def __init__(self, pipeline: Pipeline, chat: ChatFormat, template: PromptTemplate) -> None:
        self.template, self._chat, self._context_tokens = template, chat, chat.model.context_tokens
        self._history_tokens, self._no_answer_text = (
            pipeline.prompt.history_tokens,
            pipeline.context.no_answer_text,
        )
        # The default must not crowd the passages out of a small context.
        self._default_max_tokens = min(pipeline.prompt.default_max_tokens, self._context_tokens // 4)

    def room_for_passages(self, question: Question, max_tokens: int | None) -> int:
        """Returns the tokens left by the answer, our wording and the newest turns of the history."""
        history, text = self._conversation(question, min(self._history_tokens, self._context_tokens // 8))
        notes = [self.template.doubt, self.template.partial]
        taken = len(self._chat.encode(self._messages(question, history, text, [], notes)))
        return self._context_tokens - (max_tokens or self._default_max_tokens) - taken

    def build(
        self,
        question: Question,
        candidates: list[Candidate],
        max_tokens: int | None,
        notes: Sequence[str] = (),
    ) -> Prompt:
        """Leaves room for `max_tokens` by dropping the oldest turns, then the last passages."""
        max_tokens = max_tokens or self._default_max_tokens
        history, text = self._conversation(question, self._history_tokens)
        while True:
            ids = self._chat.encode(self._messages(question, history, text, candidates, notes))
            if len(ids) + max_tokens <= self._context_tokens:
                return Prompt(ids, candidates, max_tokens)
            if history:
                history = _from_a_user_turn(history[1:])
            elif len(candidates) > 1:
                candidates = candidates[:-1]
            else:
                raise self._too_long("the question and its best passage take", ids, max_tokens)

    def build_small_talk(self, question: Question, max_tokens: int | None) -> Prompt:
        """Leaves out the history, so that the reply does not go on about the last subject."""
        system = "\n\n".join(filter(None, [self.template.small_talk, question.instructions]))
        limit = min(max_tokens or self._default_max_tokens, _SMALL_TALK_TOKENS)
        return self.build_chat([("system", system), ("user", question.text)], limit)

    def build_chat(self, chat: Chat, max_tokens: int | None) -> Prompt:
        """Takes the messages as they are, with no passages and none of our wording."""
        ids, max_tokens = self._chat.encode(chat), max_tokens or self._default_max_tokens
        if len(ids) + max_tokens > self._context_tokens:
            raise self._too_long("the prompt takes", ids, max_tokens)
        return Prompt(ids, [], max_tokens)

    def _messages(
        self,
        question: Question,
        history: list[Message],
        text: str,
        candidates: list[Candidate],
        notes: Sequence[str],
    ) -> Chat:
        passages = []
        for n, passage in enumerate((candidate.passage for candidate in candidates), 1):
            title = " > ".join(dict.fromkeys(filter(None, [passage.title, passage.heading])))
            passages.append(self.template.passage.format(n=n, title=title, text=passage.text))
        user = self.template.user.format(
            passages="\n\n".join(filter(None, [*passages, *notes])), question=text
        )
        system = "\n\n".join(filter(None, [self.template.system, question.instructions]))
        return [("system", system), *((message.role, message.content) for message in history), ("user", user)]

    def _conversation(self, question: Question, tokens: int) -> tuple[list[Message], str]:
        """Returns the newest turns that fit these tokens, and the question's text."""
        history, refused = without_refusals(question.history, self._no_answer_text)
        start = len(history)
        while start and len(text := history[start - 1].content) <= tokens * _MAX_CHARS_PER_TOKEN:
            if (tokens := tokens - self._chat.count_tokens(text)) < 0:
                break
            start -= 1
        # "And in Canada?" still needs the question before it, even if that was refused.
        before = (
            f"(After asking: {refused[:_REFUSED_QUESTION_CHARS]}) "
            if refused and refers_back(question.text)
            else ""
        )
        return _from_a_user_turn(history[start:]), before + question.text

    def _too_long(self, subject: str, ids: list[int], max_tokens: int) -> InvalidRequest:
        return InvalidRequest(
            f"{subject} {len(ids)} tokens, which with max_tokens {max_tokens} is over the model's context of "
            f"{self._context_tokens}; shorten the text or lower max_tokens"
        )


def _from_a_user_turn(history: list[Message]) -> list[Message]:
    """Many chat templates refuse a conversation that the assistant opens."""
    return history[next((i for i, message in enumerate(history) if message.role == "user"), len(history)) :]
