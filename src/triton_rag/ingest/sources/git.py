"""Reads one commit of a git repository. Nothing is checked out, so no link, hook or filter takes effect."""

import os
import shutil
import subprocess
from pathlib import Path

from triton_rag.errors import RagError
from triton_rag.ingest.sources.addresses import GitSource
from triton_rag.ingest.sources.remote import Refused, RemoteFile

_FETCHED = "refs/fetched"
_LINK, _SUBMODULE = "120000", "160000"
_REFUSALS = {
    _LINK: "is a link that leads to no file inside the repository, so it is not followed",
    _SUBMODULE: "is a submodule; add its own URL as a source",
}
_LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\n"
_SETTINGS = ["gc.autoDetach=false", "http.lowSpeedLimit=1", "http.lowSpeedTime=60"]
# The password goes through the environment, because every user can read a process's arguments.
_LOGIN_HELPER = r"""!f() { printf 'username=%s\npassword=%s\n' "$RAG_GIT_USER" "$RAG_GIT_PASSWORD"; }; f"""
_LOGIN_HINT = ". No password is recorded; give it in the URL, or set up a credential helper for git"


class GitRemote:
    def __init__(self, source: GitSource, repository: Path) -> None:
        if not shutil.which("git"):
            raise RagError(f"indexing {source} needs git; install it")
        self._source, self._repository = source, repository
        self._blobs: dict[str, str] = {}

    def files(self) -> dict[str, RemoteFile]:
        self._fetch()
        committed = int(self._git("log", "-1", "--no-show-signature", "--format=%ct", _FETCHED))
        files = {}
        for entry in self._git("ls-tree", "-r", "-l", "-z", _FETCHED).split("\0")[:-1]:
            details, name = entry.split("\t", 1)
            mode, _, blob, size = details.split()
            if mode == _LINK and (followed := self._follow(name)):
                mode, (blob, size) = "", followed
            self._blobs[name] = blob
            refusal = _REFUSALS.get(mode, "")
            files[name] = RemoteFile(blob, 0 if refusal else int(size), committed, refusal)
        return files

    def download(self, name: str, target: Path) -> None:
        with target.open("w+b") as stream:
            self._git("cat-file", "blob", self._blobs[name], output=stream.fileno())
            stream.seek(0)
            if stream.read(len(_LFS_POINTER)) == _LFS_POINTER:
                raise Refused("is kept in Git LFS; to include it, index a checkout of the repository")

    def _fetch(self) -> None:
        # We hold the collection's lock, so these are from a fetch that was killed.
        for lock in self._repository.rglob("*.lock"):
            lock.unlink()
        self._git("init", "--quiet", "--bare", "--template=")
        source, settings = self._source, list(_SETTINGS)
        user, password = source.login or ("", "")
        if source.login:
            # The empty value turns off the user's own helpers, which would store the password.
            site = "/".join(source.url.split("/")[:3])
            settings += ["credential.helper=", f"credential.{site}.helper={_LOGIN_HELPER}"]
        flags = [word for setting in settings for word in ("-c", setting)]
        fetch = ["fetch", "--quiet", "--depth=1", "--no-tags", "--no-recurse-submodules", "--", source.url]
        refspec = f"+{source.ref or 'HEAD'}:{_FETCHED}"
        self._git(*flags, *fetch, refspec, RAG_GIT_USER=user, RAG_GIT_PASSWORD=password)

    def _follow(self, link: str) -> tuple[str, str] | None:
        """Returns the id and size of the file that a link leads to. Git looks only inside the commit."""
        reply = self._git("cat-file", "--batch-check", "--follow-symlinks", send=f"{_FETCHED}:{link}\n")
        match reply.split():
            case [blob, "blob", size] if "\n" not in link:
                return blob, size
        return None

    def _git(self, *arguments: str, send: str = "", output: int = subprocess.PIPE, **variables: str) -> str:
        done = subprocess.run(
            ["git", f"--git-dir={self._repository}", *arguments],
            input=os.fsencode(send),
            stdout=output,
            stderr=subprocess.PIPE,
            env=os.environ | variables | {"GIT_TERMINAL_PROMPT": "0"},
        )
        if done.returncode:
            cause = " ".join(os.fsdecode(done.stderr).split())
            raise OSError(cause + (_LOGIN_HINT if "terminal prompts disabled" in cause else ""))
        return os.fsdecode(done.stdout or b"")
