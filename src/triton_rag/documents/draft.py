"""What a reader learns of a file beside its blocks: its title, its metadata and its problems."""

from datetime import datetime
from typing import Any

from triton_rag.documents.cleaning import compose, one_line
from triton_rag.documents.model import Problem, UnreadableFile
from triton_rag.documents.properties import CREATED, SAVED, is_own_title, is_placeholder, own_date
from triton_rag.settings.documents import DocumentSettings

MAX_HEADING_CHARS = 300
_MAX_NAMED_HIDDEN = 10


class DocumentDraft:
    def __init__(self, file_id: str, settings: DocumentSettings) -> None:
        self.id, self.settings = file_id, settings
        # The best first: the title that the text states or opens with, its property, and its first page's.
        self.title = self._title_property = self.shown_title = ""
        self._hidden: dict[str, None] = {}
        # True for a file that another shows a part of, as a table on a slide may be a workbook.
        self.is_object = False
        self.metadata: dict[str, Any] = {}
        self.problems: list[Problem] = []

    def suggest_title(self, title: str) -> None:
        """For a title that people see, as a web page's or a book's."""
        if not self.title and not is_placeholder(title := one_line(title)[:MAX_HEADING_CHARS]):
            self.title = title

    def set_properties(
        self, title: str = "", created: datetime | str | None = None, saved: str | None = None
    ) -> None:
        self._title_property = one_line(title)[:MAX_HEADING_CHARS]
        dates = {CREATED: own_date(created), SAVED: own_date(saved)}
        self.metadata |= {key: date for key, date in dates.items() if date}

    def best_title(self, text: str) -> str:
        name = self.id.rpartition("/")[2].rpartition(".")[0]
        stated = self._title_property if is_own_title(self._title_property, name, text) else ""
        return one_line(self.title or stated or self.shown_title)[:MAX_HEADING_CHARS] or one_line(name)

    def hides(self, what: str) -> bool:
        """Whether to leave out something that the file does not show. If so, `what` is reported."""
        if not self.settings.include_hidden:
            self._hidden[what] = None
        return not self.settings.include_hidden

    def hides_text(self, text: str) -> bool:
        """As `hides`, but blank text is not worth a report."""
        return self.hides("text") if text.strip() else not self.settings.include_hidden

    def inner(self, name: str) -> "DocumentDraft":
        """For a file inside this one, which has its own title and metadata."""
        inner = DocumentDraft(name, self.settings)
        inner._hidden = self._hidden
        return inner

    def hidden_report(self) -> list[Problem]:
        names, more = list(self._hidden)[:_MAX_NAMED_HIDDEN], len(self._hidden) - _MAX_NAMED_HIDDEN
        listed = compose(", ".join(names)) + (f" and {more} more" if more > 0 else "")
        cause = f"left out as hidden: {listed}; documents.include_hidden = true takes it in"
        return [Problem(self.id, cause)] if names else []

    def warn(self, cause: str) -> None:
        self.problems.append(Problem(self.id, compose(cause)))

    def check_unpacked_size(self, size: int) -> None:
        if size > self.settings.max_unpacked_mb << 20:
            raise UnreadableFile(
                f"too large: unpacks to over the limit of {self.settings.max_unpacked_mb} MB; "
                "split it or raise documents.max_unpacked_mb"
            )
