"""The file types that can be read, and the reader for each."""

import importlib
from collections.abc import Iterator

from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.metadata import GROUPS
from triton_rag.documents.model import EmptyFile, Problem, UnreadableFile
from triton_rag.documents.tree import Node
from triton_rag.settings.documents import DocumentSettings

_EXTENSIONS = {
    "asciidoc": "adoc asciidoc",
    "delimited": "csv tsv",
    "web.epub": "epub",
    "web.html": "html htm xhtml",
    "json_lines": "jsonl ndjson",
    "office.legacy": "doc ppt pps",
    "mail.message": "eml mbox",
    "web.markdown": "md markdown",
    "web.mdx": "mdx",
    "web.notebook": "ipynb",
    "office.open_document": "odt odp ods",
    "mail.outlook": "msg",
    "pdf": "pdf",
    "rst": "rst",
    "office.rtf": "rtf",
    "office.slides": "pptx pptm ppsx",
    "office.spreadsheet": "xlsx xlsm xlsb xls",
    "text": "txt text",
    "office.word": "docx docm",
}
# Extension: module in `readers`.
READERS = {kind: module for module, kinds in _EXTENSIONS.items() for kind in kinds.split()}
# Read a record at a time, and not through `read_blocks`.
STREAMED = _EXTENSIONS["json_lines"].split()


def extension(name: str) -> str:
    stem, _, suffix = name.rpartition("/")[2].rpartition(".")
    return suffix.strip().lower() if stem else ""


def readable_extensions(settings: DocumentSettings) -> set[str]:
    return {*READERS, *settings.source_extensions}


def read_inner(
    draft: DocumentDraft, name: str, data: bytes, label: str = "part", *, is_object: bool = False
) -> list[Node]:
    """The blocks of a file inside the draft's. Nothing, with a warning, if it cannot be read."""
    inner = draft.inner(name)
    inner.is_object = is_object
    try:
        blocks = list(read_blocks(data, inner))
        if GROUPS in inner.metadata:
            raise UnreadableFile("left out, because it has permissions of its own")
    except UnreadableFile as error:
        blocks, inner.problems = [], [Problem(name, str(error))]
    for problem in inner.problems:
        draft.warn(f"{label} {name}: {problem.cause}")
    return blocks


def read_blocks(data: bytes, draft: DocumentDraft) -> Iterator[Node]:
    """Readers are imported on first use, since most runs need few of them."""
    if not data:
        raise EmptyFile("no text: the file is empty")
    # What a crash leaves of a file must not pass for one that someone emptied.
    if data[0] == 0 and not data.strip(bytes(range(32))):
        raise UnreadableFile("corrupt: it holds only zeros and control codes")
    kind = extension(draft.id)
    reader = importlib.import_module(f"triton_rag.documents.readers.{READERS.get(kind, 'source')}")
    try:
        yield from reader.read(data, draft)
    except (UnreadableFile, ImportError, MemoryError, KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException as error:  # No list covers how parsers fail, and a Rust panic is no Exception.
        detail = " ".join(str(error).split())[:200] or type(error).__name__
        raise UnreadableFile(f"corrupt, or not a .{kind} file ({detail})") from error
