"""E-mail: a message or a mailbox, with the attachments that can be read."""

import email
import email.policy
import email.utils
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from email.message import Message

import webencodings

from triton_rag.documents.cleaning import clean, decode, one_line
from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.formats import READERS, STREAMED, extension, read_inner
from triton_rag.documents.model import LockedFile
from triton_rag.documents.quotations import thread_name
from triton_rag.documents.readers.mail.body import html_body, text_body
from triton_rag.documents.readers.mail.invitations import calendar_events
from triton_rag.documents.tree import Attachment, Heading, Node, Paragraph

_SHOWN_HEADERS = ("From", "To", "Cc", "Date")
_MAILBOX_SEPARATOR = re.compile(rb"^From \S+ .*\d\d:\d\d.*\n", re.MULTILINE)
_ENCRYPTED = {
    "multipart/encrypted",
    "application/pgp-encrypted",
    "application/pkcs7-mime",
    "application/x-pkcs7-mime",
}


def read(data: bytes, draft: DocumentDraft) -> Iterator[Node]:
    # An editor may have saved it again with a byte order mark. Without one, every byte stays as it is.
    data = webencodings.decode(data, "utf-8", "surrogateescape")[0].encode("utf-8", "surrogateescape")
    if b"\n" not in data:  # Quoted-printable text with old Mac line ends would be cut at its first.
        data = data.replace(b"\r", b"\n")
    sources = _MAILBOX_SEPARATOR.split(data) if extension(draft.id) == "mbox" else [data]
    messages = [email.message_from_bytes(source.lstrip()) for source in sources if source.strip()]
    said_in_thread: defaultdict[str, set[str]] = defaultdict(set)
    for message in messages:
        if len(messages) == 1:
            refuse_encrypted([message.get_content_type()])
        headers = _headers(message)
        yield from header_blocks(draft, headers, alone=len(messages) == 1)
        yield from _blocks(draft, message, said_in_thread[thread_name(headers.get("Subject", ""))])


def refuse_encrypted(content_types: Iterable[str | None]) -> None:
    if not _ENCRYPTED.isdisjoint(content_types):
        raise LockedFile("encrypted with a key or password; save a decrypted copy")


def header_blocks(draft: DocumentDraft, headers: dict[str, str], *, alone: bool) -> Iterator[Node]:
    """A message that is `alone` in its file gives the document its title and metadata."""
    yield Heading(headers.get("Subject", ""), 1 if alone else 2)
    yield Paragraph("\n".join(f"{name}: {headers[name]}" for name in _SHOWN_HEADERS if headers.get(name)))
    if not alone:
        return
    if sender := email.utils.parseaddr(headers.get("From", ""))[1]:
        draft.metadata["from"] = one_line(sender).lower()
    with suppress(ValueError, OverflowError):
        draft.metadata["date"] = email.utils.parsedate_to_datetime(headers.get("Date", "")).date().isoformat()


def attachment_blocks(draft: DocumentDraft, name: str, data: bytes) -> Iterator[Node]:
    """Its text under its name. Unsupported types are passed over."""
    is_readable = extension(name) in READERS and extension(name) not in STREAMED
    if is_readable and (blocks := read_inner(draft, name, data, "attachment")):
        yield Heading(name, 3)
        yield Attachment(blocks, 3)


def _headers(message: Message) -> dict[str, str]:
    wanted = ("Subject", *_SHOWN_HEADERS)
    return {name.title(): decode_header(raw) for name, raw in message.raw_items() if name.title() in wanted}


def decode_header(header: str) -> str:
    # Parsing with the modern policy throughout takes five times as long.
    text = " ".join(decode(header.encode("utf-8", "surrogateescape")).split())
    return one_line(str(email.policy.default.header_factory("subject", text))) if "=?" in text else text


def _blocks(draft: DocumentDraft, part: Message, said: set[str]) -> Iterator[Node]:
    kind = part.get_content_type()
    if kind == "multipart/alternative" and part.is_multipart():
        # The last is the fullest. The plain one is often only a note to open the other.
        usable = [each for each in _parts(part) if _has_body(each)]
        for best in usable[-1:]:
            yield from _blocks(draft, best, said)
        for each in _parts(part):
            if each.get_content_type() == "text/calendar":
                yield from _invitation(draft, _text(each), said)
    elif kind in ("text/calendar", "application/ics") or extension(part.get_filename("")) == "ics":
        yield from _invitation(draft, _text(part), said)
    elif part.is_multipart():
        for each in _parts(part):
            if kind == "message/rfc822":
                yield from header_blocks(draft, _headers(each), alone=False)
            yield from _blocks(draft, each, said)
    elif name := part.get_filename():
        yield from attachment_blocks(draft, decode_header(name), _bytes(part))
    elif kind == "text/html":
        yield from html_body(draft, _text(part), said)
    elif kind == "text/plain" or kind.startswith("multipart/"):  # The latter has lost its boundary.
        yield from text_body(_text(part), said)


def _invitation(draft: DocumentDraft, calendar: str, said: set[str]) -> Iterator[Node]:
    """Many programs send it twice: beside the text, and as a file."""
    try:
        events = [event for event in calendar_events(calendar) if event.text not in said]
    except (ValueError, AttributeError) as error:
        draft.warn(f"the invitation is corrupt, and was left out ({str(error)[:100]})")
        return
    said.update(str(event.text) for event in events)
    for event in events:
        yield Heading("", 3, written="")  # It is no part of a quotation or an attachment above it.
        yield event


def _parts(part: Message) -> Iterator[Message]:
    return (each for each in part.get_payload() if isinstance(each, Message))


def _has_body(part: Message) -> bool:
    return any(
        each.get_content_type() in ("text/plain", "text/html") and _bytes(each).strip()
        for each in part.walk()
    )


def _bytes(part: Message) -> bytes:
    payload = part.get_payload(decode=True)
    return payload if isinstance(payload, bytes) else b""


def _text(part: Message) -> str:
    charset = part.get_content_charset("us-ascii")
    # ASCII is MIME's default, so it says nothing of the other bytes.
    declared = charset != "us-ascii" and webencodings.lookup(charset)
    return clean(webencodings.decode(_bytes(part), declared)[0]) if declared else decode(_bytes(part))
