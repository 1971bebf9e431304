"""Turns tokens into answer text, a piece at a time."""

from collections.abc import Sequence

from tokenizers import Tokenizer

# What a decoder gives for a character whose bytes have not all arrived.
_INCOMPLETE = "\ufffd"


class AnswerDecoder:
    """The pieces join to the same text however the tokens were grouped.

    The text is trimmed, and ends before the first stop word. What might still turn out to be
    trailing space or a stop word is held back.
    """

    def __init__(self, tokenizer: Tokenizer, stop_words: Sequence[str] = ()) -> None:
        self.token_ids: list[int] = []
        self.text = ""
        self.stopped = False
        self._tokenizer, self._stop_words = tokenizer, stop_words
        self._held = ""
        # A token's text depends on those before it, so new ones are decoded after a few old ones.
        self._context_start = self._decoded = 0

    def add(self, token_ids: Sequence[int]) -> str:
        """The text that these tokens make safe to show. Tokens after a stop word are dropped."""
        for token in token_ids:
            if not self.stopped:
                self.token_ids.append(token)
                self._decode(last=False)
        return self._release(len(self._held) - (0 if self.stopped else self._possible_stop_length()))

    def finish(self) -> str:
        """Whatever was held back."""
        if not self.stopped:
            self._decode(last=True)
        return self._release(len(self._held))

    def _decode(self, last: bool) -> None:
        known = self._tokenizer.decode(self.token_ids[self._context_start : self._decoded])
        whole = self._tokenizer.decode(self.token_ids[self._context_start :])
        if len(whole) <= len(known) or (whole.endswith(_INCOMPLETE) and not last):
            return
        self._context_start, self._decoded = self._decoded, len(self.token_ids)
        self._held += whole[len(known) :]
        if found := [at for word in self._stop_words if (at := self._held.find(word)) >= 0]:
            self._held, self.stopped = self._held[: min(found)], True

    def _possible_stop_length(self) -> int:
        starts = (
            word[:n] for word in self._stop_words for n in range(1, min(len(word), len(self._held) + 1))
        )
        return max((len(start) for start in starts if self._held.endswith(start)), default=0)

    def _release(self, length: int) -> str:
        piece = self._held[:length].rstrip()
        self._held = self._held[len(piece) :]
        piece = piece if self.text else piece.lstrip()
        self.text += piece
        return piece


def answer_text(tokenizer: Tokenizer, token_ids: Sequence[int], stop_words: Sequence[str] = ()) -> str:
    answer = AnswerDecoder(tokenizer, stop_words)
    return answer.add(token_ids) + answer.finish()
