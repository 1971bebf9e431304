"""Turns what an LLM writes into answer text, a piece at a time."""

from collections.abc import Sequence

from tokenizers import Tokenizer

from triton_rag.rag.generation.thinking import Thinking

# What a decoder gives for a character whose bytes have not all arrived.
_INCOMPLETE = "\ufffd"


class AnswerText:
    """The pieces join to the same text however the LLM's output was divided.

    The text is trimmed, has no thinking, and ends before the first stop word. What might still turn out to be
    trailing space or a stop word is held back.
    """

    def __init__(self, stop_words: Sequence[str] = (), starts_thinking: bool = False) -> None:
        self.text = ""
        self.stopped = False
        self.thinking = Thinking(starts_thinking)
        self.stop_words = stop_words
        self._held = ""

    def add_text(self, piece: str) -> str:
        """Returns the text that this piece makes safe to show."""
        self._hold(piece)
        return self._release_safe()

    def finish(self) -> str:
        """Returns whatever was held back."""
        self._held += self.thinking.finish()
        return self._release(len(self._held))

    def _hold(self, piece: str) -> None:
        self._held += piece if self.thinking.over else self.thinking.remove(piece)
        if found := [at for word in self.stop_words if (at := self._held.find(word)) >= 0]:
            self._held, self.stopped = self._held[: min(found)], True

    def _release_safe(self) -> str:
        return self._release(len(self._held) - (0 if self.stopped else self._possible_stop_length()))

    def _possible_stop_length(self) -> int:
        starts = (word[:n] for word in self.stop_words for n in range(1, min(len(word), len(self._held) + 1)))
        return max((len(start) for start in starts if self._held.endswith(start)), default=0)

    def _release(self, length: int) -> str:
        piece = self._held[:length].rstrip()
        self._held = self._held[len(piece) :]
        piece = piece if self.text else piece.lstrip()
        self.text += piece
        return piece


class AnswerDecoder(AnswerText):
    """Reads the answer from a local engine's tokens."""

    def __init__(
        self, tokenizer: Tokenizer, stop_words: Sequence[str] = (), starts_thinking: bool = False
    ) -> None:
        super().__init__(stop_words, starts_thinking)
        self.token_ids: list[int] = []
        self._tokenizer = tokenizer
        # A token's text depends on those before it, so new ones are decoded after a few old ones.
        self._context_start = self._decoded = 0

    def add(self, token_ids: Sequence[int]) -> str:
        """Returns the text that these tokens make safe to show. Tokens after a stop word are dropped."""
        for group in ([token] for token in token_ids) if self.stop_words else (token_ids,):
            if not self.stopped:
                self.token_ids += group
                self._decode(last=False)
        return self._release_safe()

    def finish(self) -> str:
        if not self.stopped and self._decoded < len(self.token_ids):
            self._decode(last=True)
        return super().finish()

    def _decode(self, last: bool) -> None:
        known = self._tokenizer.decode(self.token_ids[self._context_start : self._decoded])
        whole = self._tokenizer.decode(self.token_ids[self._context_start :])
        if len(whole) <= len(known) or (whole.endswith(_INCOMPLETE) and not last):
            return
        self._context_start, self._decoded = self._decoded, len(self.token_ids)
        self._hold(whole[len(known) :])
