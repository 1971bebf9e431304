"""What a build could not read: in full for whoever runs it, and in the state for the collection's readers."""

from triton_rag.documents.metadata import GROUPS, BadMetadata
from triton_rag.documents.model import Problem, SourceFile
from triton_rag.documents.reading import is_streamed
from triton_rag.documents.scan import Scan
from triton_rag.store.contents import Contents
from triton_rag.store.permissions import (
    Label,
    Ledger,
    decode_access,
    document_key,
    intersect,
    label_of,
    limits,
)
from triton_rag.store.state import Sync, SyncProblem

_PROBLEMS_IN_THE_STATE = 1000


class Report:
    def __init__(self, base: Contents, ledger: Ledger) -> None:
        # What was left out, and what is missing from files that are indexed in part.
        self.skipped: list[Problem] = []
        self.warnings: list[Problem] = []
        self._base, self._ledger, self._unread = base, ledger, list[SyncProblem]()

    def add_scan(self, found: Scan) -> None:
        """Where a scan names no groups, a problem is shown only if a file beside it has none either."""
        self.skipped += found.problems
        unlabelled = [file.id for file in found.files if found.problems and GROUPS not in file.metadata]
        open_folders = {name.rpartition("/")[0] for name in unlabelled}
        for problem in found.problems:
            folder = problem.id.rstrip("/").rpartition("/")[0]
            is_open = folder in open_folders or len(unlabelled) == len(found.files)
            groups = found.groups_above.get(problem.id, None if is_open else [])
            self._unread.append(
                SyncProblem(problem.id, problem.cause, None if groups is None else (*groups,))
            )

    def add_file(
        self, file: SourceFile, problems: list[Problem], *, is_read: bool, lost_an_id: bool = False
    ) -> None:
        # Front matter that cannot be read may have named any groups.
        is_hidden = any(problem.cause.endswith(str(BadMetadata(""))) for problem in problems)
        if not problems or (is_read and not (is_streamed(file) or is_hidden)):
            self.warnings += problems
            return
        self.skipped += problems
        # The other causes may name records that have groups of their own, or this machine's paths.
        is_own = problems[-1].id == file.id and not lost_an_id
        cause = problems[-1].cause if is_own else f"{len(problems):,} of its lines or documents are left out"
        self._unread.append(SyncProblem(file.id, cause, () if is_hidden else label_of(file.metadata)))

    def sync(self, new: Contents, last: Sync) -> Sync:
        """Returns the problems, each for only those who could also see the file's last text."""
        earlier, shown = {problem.id: problem.label for problem in last.problems}, []
        unread = list({problem.id: problem for problem in self._unread}.values())
        for problem in unread[:_PROBLEMS_IN_THE_STATE]:
            key = document_key(problem.id)
            labels: list[Label] = [earlier.get(problem.id)]
            if document := new.document(key) or self._base.document(key):
                # A locked file's entry admits nobody, but its readers are to know why it has gone.
                labels = [
                    decode_access(document.access).label,
                    *filter(None, limits(self._ledger, key, document.digest)),
                ]
            shown.append(SyncProblem(problem.id, problem.cause, intersect([problem.label, *labels], None)))
        return Sync(last.time, tuple(shown), len(unread))
