"""Draws one page of a PDF, in a process of its own, since a hostile file can crash or hang the library."""

import asyncio
import contextlib
import io
import resource
import sys
from typing import BinaryIO

from triton_rag.errors import InvalidRequest

_LONGER_SIDE_PIXELS = 1800
_MAX_BYTES = 2 << 30
_SECONDS = 20
_drawing = asyncio.Semaphore(2)


async def draw_page(pdf: BinaryIO, page: int) -> bytes:
    """Returns a PNG. Pages count from 1."""
    async with _drawing:
        command, pipe = [sys.executable, "-P", "-m", __name__, str(page)], asyncio.subprocess.PIPE
        child = await asyncio.create_subprocess_exec(*command, stdin=pdf, stdout=pipe, stderr=pipe)
        try:
            with contextlib.suppress(TimeoutError):
                picture, _ = await asyncio.wait_for(child.communicate(), _SECONDS)
                if not child.returncode:
                    return picture
        finally:
            with contextlib.suppress(ProcessLookupError):
                child.kill()
    raise InvalidRequest(f"page {page} of this file cannot be shown")


def _draw(number: int) -> None:
    import pypdfium2

    resource.setrlimit(resource.RLIMIT_AS, (_MAX_BYTES, _MAX_BYTES))
    document = pypdfium2.PdfDocument(sys.stdin.buffer.read())
    document.init_forms()
    page, picture = document[number - 1], io.BytesIO()
    page.render(_LONGER_SIDE_PIXELS / max(page.get_size())).to_pil().save(picture, "PNG")
    sys.stdout.buffer.write(picture.getvalue())


if __name__ == "__main__":
    _draw(int(sys.argv[1]))
