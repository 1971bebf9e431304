"""Reads one commit of a git repository. Nothing is checked out, so no link, hook or filter takes effect."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from triton_rag.errors import RagError
from triton_rag.ingest.sources.addresses import GitSource
from triton_rag.ingest.sources.commit_dates import UNKNOWN, last_commits
from triton_rag.ingest.sources.programs import run_git
from triton_rag.ingest.sources.remote import Refused, Remote, RemoteFile

_FETCHED = "refs/fetched"
_LINK, _SUBMODULE = "120000", "160000"
_REFUSALS = {
    _LINK: "is a link that leads to no file inside the repository, so it is not followed",
    _SUBMODULE: "is a submodule; add its own URL as a source",
}
_MAX_HOPS = 40
_LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\n"
_SETTINGS = ["gc.autoDetach=false", "http.lowSpeedLimit=1", "http.lowSpeedTime=60"]
# The password goes through the environment, because every user can read a process's arguments.
_LOGIN_HELPER = r"""!f() { printf 'username=%s\npassword=%s\n' "$RAG_GIT_USER" "$RAG_GIT_PASSWORD"; }; f"""
_LOGIN_HINT = ". No password is recorded; give it in the URL, or set up a credential helper for git"


class GitRemote(Remote):
    def __init__(self, source: GitSource, repository: Path) -> None:
        if not shutil.which("git"):
            raise RagError(f"indexing {source} needs git; install it")
        self._source, self._repository = source, repository
        self._git = partial(run_git, f"--git-dir={repository}")
        # Commits without their files. One repository cannot be both shallow and whole.
        self._history = partial(run_git, f"--git-dir={repository / 'history'}")
        self._blobs: dict[str, str] = {}
        self._links: dict[str, str] = {}

    def files(self) -> dict[str, RemoteFile]:
        # We hold the collection's lock, so these are from a fetch that was killed.
        for lock in self._repository.rglob("*.lock"):
            lock.unlink()
        self._fetch(self._git, "--depth=1")
        # This depth means all, and unlike none it accepts a source that is itself shallow.
        self._fetch(self._history, "--filter=blob:none", f"--depth={2**31 - 1}")
        commit = self._git("rev-parse", f"{_FETCHED}^{{commit}}").strip()
        times, files = last_commits(self._history, commit, self._source.part), {}
        for entry in self._git("ls-tree", "-r", "-l", "-z", _FETCHED).split("\0")[:-1]:
            details, name = entry.split("\t", 1)
            mode, _, blob, size = details.split()
            refusal = _REFUSALS.get(mode, "")
            files[name] = RemoteFile(blob, 0 if refusal else int(size), times.get(name, UNKNOWN), refusal)
            if mode == _LINK:
                self._links[name] = self._git("cat-file", "blob", blob)
        for name in self._links:
            if (target := self._resolve(name)) in files and not files[target].refusal:
                files[name] = files[target]._replace(target=target)
        self._blobs = {name: file.version for name, file in files.items()}
        return files

    def download(self, name: str, target: Path) -> None:
        with target.open("w+b") as stream:
            self._git("cat-file", "blob", self._blobs[name], output=stream.fileno())
            stream.seek(0)
            if stream.read(len(_LFS_POINTER)) == _LFS_POINTER:
                raise Refused("is kept in Git LFS; to include it, index a checkout of the repository")

    def _fetch(self, git: Callable[..., str], *extent: str) -> None:
        git("init", "--quiet", "--bare", "--template=")
        source, settings = self._source, list(_SETTINGS)
        user, password = source.login or ("", "")
        if source.login:
            # The empty value turns off the user's own helpers, which would store the password.
            site = "/".join(source.url.split("/")[:3])
            settings += ["credential.helper=", f"credential.{site}.helper={_LOGIN_HELPER}"]
        flags = [word for setting in settings for word in ("-c", setting)]
        fetch = ["fetch", "--quiet", *extent, "--no-tags", "--no-recurse-submodules", "--", source.url]
        refspec = f"+{source.ref or 'HEAD'}:{_FETCHED}"
        try:
            git(*flags, *fetch, refspec, RAG_GIT_USER=user, RAG_GIT_PASSWORD=password)
        except OSError as error:
            raise OSError(
                f"{error}{_LOGIN_HINT if 'terminal prompts disabled' in str(error) else ''}"
            ) from None

    def _resolve(self, link: str) -> str:
        """Returns the path that a link leads to, or "" if it leaves the commit or goes round in circles."""
        reached, ahead, hops = list[str](), link.split("/"), 0
        while ahead:
            if (step := ahead.pop(0)) == "..":
                if not reached:
                    return ""
                reached.pop()
            elif (target := self._links.get("/".join([*reached, step]))) is not None:
                if target.startswith("/") or (hops := hops + 1) > _MAX_HOPS:
                    return ""
                ahead[:0] = target.split("/")
            elif step not in ("", "."):
                reached.append(step)
        return "/".join(reached)
