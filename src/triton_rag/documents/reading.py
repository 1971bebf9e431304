"""Reads one file, in this process."""

from collections.abc import Iterator

from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.formats import STREAMED, extension, read_blocks
from triton_rag.documents.model import Document, Problem, SourceFile, UnreadableFile, cannot_read
from triton_rag.documents.readers.json_lines import numbered_lines, read_records, require_records
from triton_rag.documents.writing import write
from triton_rag.settings.documents import DocumentSettings


def is_streamed(file: SourceFile) -> bool:
    return extension(file.id) in STREAMED


def read_file(file: SourceFile, settings: DocumentSettings) -> Iterator[Document | Problem]:
    """Raises UnreadableFile when the file as a whole cannot be used. No time limit applies."""
    if is_streamed(file):
        yield from require_records(read_records(file.id, numbered_lines(file.path, settings), settings))
    else:
        yield from read_whole(file, settings)


def read_whole(file: SourceFile, settings: DocumentSettings) -> list[Document | Problem]:
    if file.size > settings.max_file_mb << 20:
        raise UnreadableFile(
            f"too large: over the limit of {settings.max_file_mb} MB; split it or raise documents.max_file_mb"
        )
    draft = DocumentDraft(file.id, settings)
    try:
        text = write(draft, read_blocks(file.path.read_bytes(), draft))
        hidden = draft.hidden_report()
        # An error would keep the file's earlier text in the index, and that is what is hidden now.
        return [*draft.problems, *hidden, *([] if hidden and text.blank else [text.finish()])]
    except OSError as error:
        raise cannot_read(error) from None
    except UnreadableFile as error:
        error.metadata, error.args = draft.metadata, (str(error).encode(errors="replace").decode(),)
        raise
