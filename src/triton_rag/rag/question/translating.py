"""Asks the LLM to put a question into English, if it has shown that it can."""

from collections.abc import Callable, Sequence

from triton_rag.rag.generation.model import Chat
from triton_rag.text.languages import foreign_language
from triton_rag.text.words import words

MAX_TOKENS = 64

_QUESTION_CHARS = 300
_SYSTEM = "Translate the user's question into English. Do not answer it. Write nothing but the translation."
# Each with words that any right translation has.
_TRIAL = {
    "Wie viele Fahrräder stehen am Montag vor der Schule?": {"many", "monday", "school"},
    "¿Quién pintó la puerta verde de la cocina?": {"painted", "green", "kitchen"},
}


class Translator:
    def __init__(self) -> None:
        self._is_able: bool | None = None

    def translate(self, texts: Sequence[str], ask: Callable[[list[Chat]], list[str]]) -> list[str]:
        """Returns an empty text for each that could not be translated."""
        if self._is_able is None and all(replies := _translations(list(_TRIAL), ask)):
            pairs = zip(_TRIAL.values(), replies, strict=True)
            self._is_able = all(expected <= set(words(reply)) for expected, reply in pairs)
        replies = _translations(texts, ask) if self._is_able else [""] * len(texts)
        return ["" if foreign_language(reply, ["en"]) else reply for reply in replies]


def _translations(texts: Sequence[str], ask: Callable[[list[Chat]], list[str]]) -> list[str]:
    replies = ask([[("system", _SYSTEM), ("user", text[:_QUESTION_CHARS])] for text in texts])
    return [reply.strip().partition("\n")[0] for reply in replies]
