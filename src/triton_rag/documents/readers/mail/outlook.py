"""Outlook's .msg files."""

import email.utils

from oxmsg import Message

from triton_rag.documents.cleaning import clean
from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.readers.mail.body import add_html_body, add_text_body
from triton_rag.documents.readers.mail.message import (
    add_attachment,
    add_headers,
    decode_header,
    refuse_encrypted,
)


def read(data: bytes, draft: DocumentDraft) -> None:
    message = Message.load(data)
    refuse_encrypted(attachment.mime_type for attachment in message.attachments)
    headers = {
        "Subject": message.subject,
        "From": decode_header(message.sender or ""),
        "To": ", ".join(recipient.email_address or recipient.name for recipient in message.recipients),
        "Date": email.utils.format_datetime(message.sent_date) if message.sent_date else "",
    }
    add_headers(draft, headers, alone=True)
    if message.html_body:
        add_html_body(draft, clean(message.html_body), set())
    elif message.body:
        add_text_body(draft, clean(message.body), set())
    else:
        draft.warn("no text in the body, or only rich text; save the message as .eml")
    for attachment in message.attachments:
        if attachment.attached_by_value and attachment.file_name:
            add_attachment(draft, attachment.file_name, attachment.file_bytes or b"")
