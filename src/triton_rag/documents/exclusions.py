"""The patterns that leave files and folders out of a scan. They are written as in `.gitignore`."""

from collections.abc import Sequence

from pathspec import GitIgnoreSpec

from triton_rag.errors import InvalidRequest


class Exclusions:
    def __init__(self, patterns: Sequence[str] = ()) -> None:
        self._patterns = [pattern for pattern in patterns if pattern]
        self._used: set[int | None] = set()
        try:
            self._spec = GitIgnoreSpec.from_lines(self._patterns)
        except ValueError as error:
            raise InvalidRequest(f"cannot use --exclude: {error}") from None

    def match(self, file_id: str) -> bool:
        """Returns whether this is left out. A folder's id ends in "/"."""
        if not self._patterns:
            return False
        result = self._spec.check_file(file_id)
        self._used.add(result.index)
        return bool(result.include)

    @property
    def unused(self) -> list[str]:
        """Returns the patterns that have decided nothing so far, which are probably mistyped."""
        return [pattern for number, pattern in enumerate(self._patterns) if number not in self._used]
