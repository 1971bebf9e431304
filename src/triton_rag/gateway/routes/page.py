"""Serves the web page's files, and the routes that only the page calls."""

import asyncio
import hashlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated

import msgspec
from aiohttp import web

from triton_rag.gateway.documents import Documents
from triton_rag.gateway.exchange import Exchange, json_response
from triton_rag.gateway.markdown import markdown_tree
from triton_rag.gateway.pdf_page import draw_page
from triton_rag.gateway.route import Route

_FOLDER = Path(__file__).parent.with_name("page")
_CONTENT_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}
# Beyond loading nothing from elsewhere, this makes the browser refuse to turn any string into HTML.
_POLICY = (
    "default-src 'self'; img-src data: blob:; object-src 'none'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {"Content-Security-Policy": _POLICY, "Referrer-Policy": "same-origin"}
# A contrived table takes a second to parse, which must not use up the threads that other requests need.
_parsing = ThreadPoolExecutor(1, thread_name_prefix="markdown")


class _Markdown(msgspec.Struct):
    # The page shows a longer answer as plain text.
    text: Annotated[str, msgspec.Meta(max_length=30_000)]
    escaped: bool = False


class _PdfPage(msgspec.Struct, forbid_unknown_fields=True):
    collection: str
    id: str
    page: Annotated[int, msgspec.Meta(ge=1)]


def _file_route(file: Path) -> Route:
    content, content_type = file.read_bytes(), _CONTENT_TYPES[file.suffix]

    async def handle(_: Exchange) -> web.Response:
        return web.Response(body=content, content_type=content_type, charset="utf-8", headers=_HEADERS)

    path = file.relative_to(_FOLDER).as_posix().removesuffix("index.html")
    return Route("GET", f"/{path}", handle, keyed=False)


async def _visitor(exchange: Exchange) -> web.Response:
    """An open page asks this every few seconds, so it is neither logged nor counted against a rate limit."""
    caller = await exchange.resources.authenticator.authenticate(exchange.request)
    pipeline = exchange.resources.pipeline
    question_log = pipeline.question_log
    visitor = {
        # When this changes, the page forgets all that it has shown.
        "identity": hashlib.sha256(repr((caller.account, sorted(caller.groups))).encode()).hexdigest(),
        "name": caller.user or caller.key,
        "signed_in": caller.user is not None,
        "collections": caller.collections(),
        "allowed_collections": caller.allowed_collections,
        "groups": caller.groups,
        "may_write": caller.may_write,
        "max_upload_mb": pipeline.gateway.max_upload_mb,
        "logged_for_days": question_log.retention_days if question_log.enabled else None,
    }
    return json_response(visitor)


async def _markdown(exchange: Exchange) -> web.Response:
    """One answer takes several of these calls, so they too are neither logged nor counted."""
    await exchange.resources.authenticator.authenticate(exchange.request)
    body = await exchange.body(_Markdown)
    return json_response(await asyncio.wrap_future(_parsing.submit(markdown_tree, body.text, body.escaped)))


async def _pdf_page(exchange: Exchange) -> web.Response:
    wanted = exchange.query(_PdfPage)
    async with Documents(exchange.service, wanted.collection).original(wanted.id) as original:
        return web.Response(body=await draw_page(original.stream, wanted.page), content_type="image/png")


ROUTES = [
    *(_file_route(file) for file in sorted(_FOLDER.rglob("*")) if file.suffix in _CONTENT_TYPES),
    Route("GET", "/page/visitor", _visitor, keyed=False),
    Route("POST", "/page/markdown", _markdown, keyed=False),
    Route("GET", "/page/pdf-page", _pdf_page, query=_PdfPage),
]
