"""Word and PowerPoint files from before 2007, which LibreOffice converts to the current formats."""

import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from triton_rag.documents.cleaning import decode
from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.formats import extension
from triton_rag.documents.model import UnreadableFile
from triton_rag.documents.readers import text
from triton_rag.documents.readers.mail import message as mail
from triton_rag.documents.readers.office import rtf, slides, word
from triton_rag.documents.readers.office.package import OLE_SIGNATURE, ZIP_SIGNATURE
from triton_rag.documents.readers.web import html
from triton_rag.documents.tree import Node

# No macro runs, and nothing that the file links to is loaded.
_PROFILE = """<oor:items xmlns:oor="http://openoffice.org/2001/registry">
<item oor:path="/org.openoffice.Office.Common/Security/Scripting">
<prop oor:name="BlockUntrustedRefererLinks"><value>true</value></prop>
<prop oor:name="DisableMacrosExecution"><value>true</value></prop>
<prop oor:name="DisableActiveContent"><value>true</value></prop>
</item></oor:items>"""
# LibreOffice must end before this process is stopped, or nobody would remove its files.
_SHARE_OF_TIME = 0.9
_KILLED = (-signal.SIGKILL, 128 + signal.SIGKILL)


def read(data: bytes, draft: DocumentDraft) -> Iterator[Node]:
    is_text = extension(draft.id) == "doc"
    if data.startswith(OLE_SIGNATURE):
        kind, importer = ("docx", "MS Word 97") if is_text else ("pptx", "MS PowerPoint 97")
        data = _convert(data, importer, kind, draft.settings.parse_seconds * _SHARE_OF_TIME)
    if data.startswith(ZIP_SIGNATURE):
        return (word if is_text else slides).read(data, draft)
    if not is_text:
        raise ValueError("it does not begin as one")
    # Many programs export rich text or a web page under this name, and Word opens it.
    if data.lstrip().startswith(b"{\\rtf"):
        return rtf.read(data, draft)
    if b"MIME-Version:" in data[:1000]:
        return mail.read(data, draft)
    return (html if decode(data).lstrip().startswith("<") else text).read(data, draft)


def _convert(data: bytes, importer: str, kind: str, seconds: float) -> bytes:
    if not (program := shutil.which("soffice") or shutil.which("libreoffice")):
        raise UnreadableFile(
            f"needs LibreOffice, and `soffice` is not on the PATH; install it, or save as .{kind}"
        )
    with tempfile.TemporaryDirectory(prefix="triton-rag-office-") as name:
        folder = Path(name)
        # A profile of its own lets several run at once.
        (folder / "user").mkdir()
        (folder / "user/registrymodifications.xcu").write_text(_PROFILE)
        (source := folder / "file").write_bytes(data)
        # `timeout` also ends the processes that LibreOffice starts.
        command = ["timeout", "--signal=KILL", f"{seconds:f}", program, "--headless"]
        command += [f"-env:UserInstallation={folder.as_uri()}", f"--infilter={importer}"]
        command += ["--convert-to", kind, "--outdir", name, str(source)]
        finished = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        if finished.returncode in _KILLED:
            raise UnreadableFile(
                f"took over {seconds:g} s to convert; split it or raise documents.parse_seconds"
            )
        if not (result := source.with_suffix(f".{kind}")).exists():
            raise UnreadableFile(
                "corrupt or locked with a password, or LibreOffice lacks Writer or Impress: "
                f"it could not convert the file; save it as .{kind}"
            )
        return result.read_bytes()
