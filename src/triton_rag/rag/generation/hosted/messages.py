"""Prepares a chat for an LLM whose tokenizer and chat template are on another server."""

import re

from triton_rag.rag.generation.model import Chat, Prompt, alternating
from triton_rag.settings.llm import LlmSettings

# About one token: part of an English word, two letters of another alphabet, or any other sign.
_TOKEN = re.compile(r"[A-Za-z]{1,7}|[\u00c0-\u07ff]{1,2}|[\S\n]")
# What a chat template adds to each message.
_TOKENS_A_MESSAGE = 8
# The first character of the control tokens of common models. A server would read them as such in any text.
_CONTROL_START = re.compile(
    r"<(?=[|｜][^\s|｜]{1,40}[|｜]>|/?(?:s|think|tool_call|tool_response)>|(?:start|end)_of_turn>|[be]os>)"
    r"|\[(?=/?(?:INST|SYSTEM_PROMPT)\])"
)
_ZERO_WIDTH_SPACE = "\u200b"


class MessageFormat:
    """Does for a hosted LLM what `ChatFormat` does for a local one, with estimates for its counts."""

    def __init__(self, settings: LlmSettings) -> None:
        self.context_tokens = settings.context_tokens

    def prompt(self, chat: Chat, thinking: bool) -> Prompt:
        messages = [
            (role, _CONTROL_START.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", text)) for role, text in alternating(chat)
        ]
        tokens = sum(self.count_tokens(text) + _TOKENS_A_MESSAGE for _, text in messages)
        return Prompt(messages=messages, tokens=tokens, thinking=thinking)

    def count_tokens(self, text: str) -> int:
        return len(_TOKEN.findall(text))

    def show(self, prompt: Prompt) -> str:
        return "\n\n".join(f"{role}:\n{text}" for role, text in prompt.messages)
