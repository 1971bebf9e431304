"""Separates a reasoning model's thinking from its answer."""

THINK_START, THINK_END = "<think>", "</think>"


class Thinking:
    """Takes `<think>…</think>` off the start of a text that arrives in pieces."""

    def __init__(self, begun: bool = False) -> None:
        """`begun` says that the prompt ended with the opening tag, so the text starts inside it."""
        self.text = ""
        # Once this is true, all further text is the answer.
        self.over = False
        self._inside, self._unread = begun, ""

    def remove(self, piece: str) -> str:
        """Returns the part of this piece that belongs to the answer."""
        self._unread += piece
        if not self._inside:
            start = self._unread.lstrip()
            if not start.startswith(THINK_START):
                self.over = not THINK_START.startswith(start)
                return self._unread if self.over else ""
            self._inside, self._unread = True, start.removeprefix(THINK_START)
        self.text, _, answer = self._unread.partition(THINK_END)
        # The blank line after the closing tag is not the answer's, so it cannot be a stop word.
        answer = answer.lstrip()
        self.over = bool(answer)
        return answer

    def finish(self) -> str:
        """Returns what was held back only because it might have become the opening tag."""
        return "" if self.over or self._inside else self._unread
