"""Serves the web page's files, and tells the page what its visitor may do."""

import hashlib
from pathlib import Path

from aiohttp import web

from triton_rag.gateway.exchange import Exchange, json_response
from triton_rag.gateway.route import Route

_FOLDER = Path(__file__).parent.with_name("page")
_CONTENT_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}
# Beyond loading nothing from elsewhere, this makes the browser refuse to turn any string into HTML.
_POLICY = (
    "default-src 'self'; img-src data:; object-src 'none'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {"Content-Security-Policy": _POLICY, "Referrer-Policy": "same-origin"}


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


ROUTES = [
    *(_file_route(file) for file in sorted(_FOLDER.rglob("*")) if file.suffix in _CONTENT_TYPES),
    Route("GET", "/page/visitor", _visitor, keyed=False),
]
