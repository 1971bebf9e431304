"""Outlook's .msg files."""

import email.utils
from collections.abc import Iterator

from oxmsg import Message

from triton_rag.documents.cleaning import clean
from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.readers.mail.body import html_body, text_body
from triton_rag.documents.readers.mail.invitations import outlook_event
from triton_rag.documents.readers.mail.message import (
    attachment_blocks,
    decode_header,
    header_blocks,
    refuse_encrypted,
)
from triton_rag.documents.tree import Node


def read(data: bytes, draft: DocumentDraft) -> Iterator[Node]:
    message = Message.load(data)
    refuse_encrypted(attachment.mime_type for attachment in message.attachments)
    headers = {
        "Subject": message.subject,
        "From": decode_header(message.sender or ""),
        "To": ", ".join(recipient.email_address or recipient.name for recipient in message.recipients),
        "Date": email.utils.format_datetime(message.sent_date) if message.sent_date else "",
    }
    yield from header_blocks(draft, headers, alone=True)
    yield from outlook_event(data, message)
    if message.html_body:
        yield from html_body(draft, clean(message.html_body), set())
    elif message.body:
        yield from text_body(clean(message.body), set())
    else:
        draft.warn("no text in the body, or only rich text; save the message as .eml")
    for attachment in message.attachments:
        if attachment.attached_by_value and attachment.file_name:
            yield from attachment_blocks(draft, attachment.file_name, attachment.file_bytes or b"")
