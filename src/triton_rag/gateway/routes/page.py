"""Serves the web page's files."""

from pathlib import Path

from aiohttp import web

from triton_rag.gateway.exchange import Exchange
from triton_rag.gateway.route import Route


def _file(path: str, name: str, content_type: str) -> Route:
    content = (Path(__file__).parent.with_name("page") / name).read_bytes()

    async def handle(_: Exchange) -> web.Response:
        return web.Response(body=content, content_type=content_type, charset="utf-8")

    return Route("GET", path, handle, keyed=False)


ROUTES = [
    _file("/", "index.html", "text/html"),
    _file("/page.js", "page.js", "text/javascript"),
    _file("/api.js", "api.js", "text/javascript"),
    _file("/answer.js", "answer.js", "text/javascript"),
    _file("/page.css", "page.css", "text/css"),
]
