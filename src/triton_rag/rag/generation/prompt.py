"""Builds a prompt that fits the model's context."""

import contextlib
import copy
from collections.abc import Sequence
from dataclasses import replace
from datetime import date

from triton_rag.rag.generation.chat import ChatFormat
from triton_rag.rag.generation.history import without_refusals
from triton_rag.rag.generation.hosted.messages import MessageFormat
from triton_rag.rag.generation.labels import passage_fields
from triton_rag.rag.generation.model import Chat, ContextTooLong, Prompt
from triton_rag.rag.generation.template import PromptTemplate
from triton_rag.rag.model import Candidate, Message, Question
from triton_rag.settings.pipeline import Pipeline

# No token is this long on average, so a longer message is over budget without being tokenized.
_MAX_CHARS_PER_TOKEN = 16
_SMALL_TALK_TOKENS = 48
# The weights of the checks were fitted to this wording, so templates cannot change it.
_COVERAGE_QUESTION = (
    "Do the sources above state the answer to this exact question? Reply with only Yes or No."
)
# A chat that cannot be shortened is refused if it leaves less than this for the answer.
_LEAST_ANSWER_TOKENS = 32
_REFUSED_QUESTION_CHARS = 300


class PromptBuilder:
    """Words prompts for one collection, and for one schema if the answer must be JSON."""

    def __init__(
        self,
        pipeline: Pipeline,
        chat: ChatFormat | MessageFormat,
        template: PromptTemplate,
        json_schema: str | None = None,
    ) -> None:
        self.template, self._chat, self._context_tokens = template, chat, chat.context_tokens
        self._settings, self._no_answer_text = pipeline.prompt, pipeline.context.no_answer_text
        # The default must not crowd the passages out of a small context.
        self._default_max_tokens = min(pipeline.prompt.default_max_tokens, self._context_tokens // 4)
        # Guided decoding only limits the answer's form. The model must still be told what its parts mean.
        self._json_note = f"\n\n{template.json_answer}\n{json_schema}" if json_schema else ""
        # A schema applies from the first token, which leaves no place for thinking.
        self._thinking = pipeline.llm.thinks and not json_schema

    def room_for_passages(self, question: Question, max_tokens: int | None) -> int:
        """Returns the tokens left by the answer, our wording and the newest turns of the history."""
        for_history = min(self._settings.history_tokens, self._context_tokens // 8)
        history, text = self._conversation(question, for_history)
        notes = [self.template.doubt, self.template.partial]
        taken = self._prompt(self._messages(question, history, text, [], notes), max_tokens).tokens
        return self._context_tokens - self._answer_room(max_tokens) - taken

    def build(
        self,
        question: Question,
        candidates: list[Candidate],
        max_tokens: int | None,
        notes: Sequence[str] = (),
    ) -> Prompt:
        """Leaves room for the answer by dropping the oldest turns, then the last passages."""
        room = self._answer_room(max_tokens)
        history, text = self._conversation(question, self._settings.history_tokens)
        while True:
            prompt = self._prompt(self._messages(question, history, text, candidates, notes), max_tokens)
            if prompt.max_tokens >= room:
                return replace(prompt, candidates=candidates)
            if history:
                history = _from_a_user_turn(history[1:])
            elif len(candidates) > 1:
                candidates = candidates[:-1]
            else:
                raise self._too_long("the question and its best passage take", prompt, room)

    def build_small_talk(self, question: Question, max_tokens: int | None) -> Prompt:
        """Leaves out the history, so that the reply does not go on about the last subject."""
        system = self._system(self.template.small_talk, question)
        limit = min(max_tokens or self._default_max_tokens, _SMALL_TALK_TOKENS)
        return self.build_chat([("system", system), ("user", question.text)], limit)

    def build_coverage(self, question: Question, candidates: list[Candidate]) -> Prompt | None:
        """Asks whether the sources cover the question. None means that there is no room to ask.

        It equals the answer's prompt as far as the question, so that the engine reads the sources once.
        """
        user, asking = self.template.user, copy.copy(self)
        shared = max(user.rindex(field) + len(field) for field in ("{passages}", "{question}"))
        asking.template = replace(self.template, user=f"{user[:shared]}\n{_COVERAGE_QUESTION}")
        asking._json_note, asking._thinking = "", False
        with contextlib.suppress(ContextTooLong):
            if len((prompt := asking.build(question, candidates, 1)).candidates) == len(candidates):
                return replace(prompt, candidates=[])
        return None

    def build_without_sources(self, question: Question, max_tokens: int | None) -> Prompt:
        """Passes the caller's own chat on, with none of our wording."""
        system = [("system", question.instructions)] if question.instructions else []
        turns = [(message.role, message.content) for message in _from_a_user_turn(question.history)]
        return self.build_chat([*system, *turns, ("user", question.text)], max_tokens, may_think=True)

    def build_chat(self, chat: Chat, max_tokens: int | None, may_think: bool = False) -> Prompt:
        """Takes the messages as they are. Our own short tasks have no tokens to spare for thinking."""
        prompt = self._prompt(chat, max_tokens, may_think)
        if prompt.max_tokens < (room := min(self._answer_room(max_tokens), _LEAST_ANSWER_TOKENS)):
            raise self._too_long("the prompt takes", prompt, room)
        return prompt

    def _prompt(self, chat: Chat, max_tokens: int | None, may_think: bool = True) -> Prompt:
        """Lowers the answer's limit to what the context has left."""
        *earlier, (role, text) = chat
        prompt = self._chat.prompt([*earlier, (role, text + self._json_note)], may_think and self._thinking)
        left = self._context_tokens - prompt.tokens
        return replace(prompt, max_tokens=min(max_tokens or self._default_max_tokens, left))

    def _answer_room(self, max_tokens: int | None) -> int:
        """Chat apps ask for far more tokens than they need, which must not crowd out the passages."""
        return min(max_tokens or self._default_max_tokens, self._context_tokens // 2)

    def _messages(
        self,
        question: Question,
        history: list[Message],
        text: str,
        candidates: list[Candidate],
        notes: Sequence[str],
    ) -> Chat:
        today = date.today().isoformat()
        passages = [self.template.passage.format(**fields) for fields in passage_fields(candidates)]
        user = self.template.user.format(
            passages="\n\n".join(filter(None, [*passages, *notes])), question=text, today=today
        )
        system = self._system(self.template.system.format(today=today), question)
        return [("system", system), *((message.role, message.content) for message in history), ("user", user)]

    def _system(self, wording: str, question: Question) -> str:
        return "\n\n".join(filter(None, [wording, self._settings.instructions, question.instructions]))

    def _conversation(self, question: Question, tokens: int) -> tuple[list[Message], str]:
        """Returns the newest turns that fit these tokens, and the question's text."""
        history, refused = without_refusals(question.history, self._no_answer_text)
        start = len(history)
        while start and len(text := history[start - 1].content) <= tokens * _MAX_CHARS_PER_TOKEN:
            if (tokens := tokens - self._chat.count_tokens(text)) < 0:
                break
            start -= 1
        # "And in Canada?" still needs the question before it, even if that was refused.
        before = f"(After asking: {refused[:_REFUSED_QUESTION_CHARS]}) " if refused else ""
        return _from_a_user_turn(history[start:]), before + question.text

    def _too_long(self, subject: str, prompt: Prompt, room: int) -> ContextTooLong:
        return ContextTooLong(
            f"{subject} {prompt.tokens} tokens, which with {room} for the answer is over the model's context "
            f"of {self._context_tokens}; shorten the text or lower max_tokens"
        )


def _from_a_user_turn(history: list[Message]) -> list[Message]:
    """Many chat templates refuse a conversation that the assistant opens."""
    return history[next((i for i, message in enumerate(history) if message.role == "user"), len(history)) :]
