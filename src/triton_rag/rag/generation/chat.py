"""Applies a model's own chat template, as transformers would, without importing transformers."""

import contextlib
import json
import re
import secrets
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NoReturn

from jinja2 import TemplateError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import AddedToken, Tokenizer

from triton_rag.errors import InvalidRequest, RagError
from triton_rag.models.llm import describe_llm
from triton_rag.models.word_cache import WordCache
from triton_rag.rag.generation.answer import AnswerDecoder
from triton_rag.rag.generation.hosted.messages import MessageFormat
from triton_rag.rag.generation.model import Chat, Prompt, alternating
from triton_rag.rag.generation.thinking import THINK_END, THINK_START
from triton_rag.settings.llm import LlmSettings


class ChatFormat:
    def __init__(self, settings: LlmSettings) -> None:
        self.model = describe_llm(settings)
        self.context_tokens, self._variables = self.model.context_tokens, settings.template_variables
        self.tokenizer = Tokenizer.from_file(str(self.model.tokenizer_file))
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        # A user may spell out a control token. We put a token of our own after its first character,
        # so that it no longer matches, and take ours out of the ids afterwards.
        self._control_starts = _control_starts(self.tokenizer)
        self._wedge = f"\ue000{secrets.token_hex(8)}\ue001"
        self.tokenizer.add_special_tokens([AddedToken(self._wedge, normalized=False, special=True)])
        self._wedge_id = self.tokenizer.token_to_id(self._wedge)
        self._words = WordCache(self.tokenizer)
        try:
            self._template = _environment().from_string(self.model.chat_template)
            self._takes_system_role = self._wedge in self._trial([("system", self._wedge), ("user", "Hello")])
            chat = [("system", "Hello")] if self._takes_system_role else []
            # Some templates for pictures read only a list of parts, and skip a string without a word.
            if self._wedge not in self._render([*chat, ("user", self._wedge)], thinking=False):
                raise TemplateError("it leaves out the user's text")
        except (TemplateError, TypeError) as error:
            raise RagError(f"the chat template of {settings.model} cannot be used: {error}") from None
        self._opens_thinking = self._trial([("user", "Hello")]).rstrip().endswith(THINK_START)

    def prompt(self, chat: Chat, thinking: bool) -> Prompt:
        ids = self.encode(chat, thinking)
        return Prompt(ids=ids, tokens=len(ids), thinking=thinking)

    def encode(self, chat: Chat, thinking: bool = False) -> list[int]:
        """The prompt for these (role, content) pairs. Content never becomes a control token."""
        if not self._takes_system_role and chat[0][0] == "system":
            chat = [("user", f"{chat[0][1]}\n\n{chat[1][1]}"), *chat[2:]]
        chat = [(role, self._as_text(content)) for role, content in chat]
        with contextlib.suppress(TemplateError):
            return self._ids(self._render(chat, thinking))
        try:
            return self._ids(self._render(alternating(chat), thinking))
        except TemplateError as error:
            raise InvalidRequest(f"the model's chat template refused the history: {error}") from None

    def decoder(self, stop_words: Sequence[str], thinking: bool) -> AnswerDecoder:
        """Returns a reader for the answer to a prompt that was made with this `thinking`."""
        return AnswerDecoder(self.tokenizer, stop_words, starts_thinking=thinking and self._opens_thinking)

    def show(self, prompt: Prompt) -> str:
        return self.tokenizer.decode(prompt.ids, skip_special_tokens=False)

    def count_tokens(self, text: str) -> int:
        return len(self._ids(self._as_text(text)))

    def _as_text(self, content: str) -> str:
        return self._control_starts.sub(lambda first: first[0] + self._wedge, content)

    def _ids(self, text: str) -> list[int]:
        ids = self._words.ids([text])[0].tolist()
        return [token for token in ids if token != self._wedge_id] if self._wedge in text else ids

    def _render(self, chat: Chat, thinking: bool) -> str:
        text = self._template.render(
            {"tools": None, "documents": None, **self.model.special_tokens, **self._variables},
            messages=[{"role": role, "content": content} for role, content in chat],
            add_generation_prompt=True,
            enable_thinking=thinking,
        )
        # Some templates have no switch, and always leave the model inside its thinking.
        return f"{text}\n{THINK_END}\n\n" if not thinking and text.rstrip().endswith(THINK_START) else text

    def _trial(self, chat: Chat) -> str:
        """Renders a chat to learn the template's habits. One that it refuses gives no text."""
        try:
            return self._render(chat, thinking=True)
        except TemplateError:
            return ""


def chat_format(settings: LlmSettings) -> ChatFormat | MessageFormat:
    """With no LLM, `eval` still builds prompts, to measure what they would hold."""
    return ChatFormat(settings) if settings.is_local else MessageFormat(settings)


def _control_starts(tokenizer: Tokenizer) -> re.Pattern[str]:
    """Matches the first character of each control token. Some, like `<think>`, are not marked special."""
    added = tokenizer.get_added_tokens_decoder().values()
    controls = [token.content for token in added if token.special or token.content.startswith(("<", "["))]
    if not controls:
        return re.compile("(?!)")
    firsts = re.escape("".join({control[0] for control in controls}))
    return re.compile(f"(?=[{firsts}])(?={'|'.join(map(re.escape, controls))}).", re.DOTALL)


class _GenerationTag(Extension):
    """`{% generation %}` marks the assistant's words for training, and changes nothing in the text."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        next(parser.stream)
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True))


def _environment() -> ImmutableSandboxedEnvironment:
    def refuse(message: str) -> NoReturn:
        raise TemplateError(message)

    def to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
        return json.dumps(value, ensure_ascii=ensure_ascii, **options)

    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[loopcontrols, _GenerationTag]
    )
    environment.filters["tojson"] = to_json
    environment.globals["raise_exception"] = refuse
    environment.globals["strftime_now"] = lambda form: datetime.now().strftime(form)
    return environment
