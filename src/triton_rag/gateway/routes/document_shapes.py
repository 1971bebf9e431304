"""The query parameters and replies of the document routes."""

from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec

from triton_rag.ingest.uploads.model import MAX_PAGE

_Limit = Annotated[int, msgspec.Meta(ge=1, le=MAX_PAGE)]
_After = Annotated[str, msgspec.Meta(description="The `next` of the page before")]


class CallerQuery(msgspec.Struct, forbid_unknown_fields=True):
    groups: (
        Annotated[str, msgspec.Meta(description="A JSON list that narrows the caller's groups")] | None
    ) = None
    user: Annotated[str, msgspec.Meta(description="For whom a key acts")] | None = None


class CollectionsQuery(CallerQuery):
    after: _After = ""
    limit: _Limit = 100


class DocumentsQuery(CollectionsQuery):
    prefix: str = ""
    containing: Annotated[str, msgspec.Meta(description="A part of the id or title, in any case")] = ""


class GetQuery(CallerQuery):
    format: Literal["original", "text"] = "original"


class PutQuery(CallerQuery):
    metadata: Annotated[str, msgspec.Meta(description="A JSON object, which may hold `groups`")] = "{}"


class Me(msgspec.Struct):
    key: str | None
    user: str | None
    groups: tuple[str, ...]
    write: bool
    max_upload_bytes: int


class Collection(msgspec.Struct):
    name: str


class Problem(msgspec.Struct):
    id: str
    cause: str


class CollectionStatus(Collection):
    last_sync: datetime | None
    problems: list[Problem]


class CollectionList(msgspec.Struct):
    data: list[Collection]
    next: str | None


class Document(msgspec.Struct):
    id: str
    title: str
    metadata: dict[str, Any]
    passages: int
    uploaded: bool


class DocumentText(Document):
    text: str


class DocumentList(msgspec.Struct):
    data: list[Document]
    next: str | None


class DocumentsPut(msgspec.Struct):
    collection: str
    documents: list[str]
    removed: list[str]
    warnings: list[str]


class CollectionDeleted(msgspec.Struct):
    collection: str
    deleted: bool


class DocumentDeleted(CollectionDeleted):
    id: str
    documents: list[str]
