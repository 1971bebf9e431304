"""Reads a source as the user types it, and as a manifest records it."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, unquote_to_bytes

from triton_rag.errors import InvalidRequest

_GIT_SCHEMES = ("https", "http", "ssh", "git", "file")
_URL = re.compile(r"(?:git\+)?([a-z][a-z0-9+.-]*)://(?:([^/]*)@)?([^/]*)(.*)", re.IGNORECASE | re.DOTALL)
# The short form of an SSH address, as in git@example.com:team/handbook.git.
_SHORT_SSH = re.compile(r"(?:git\+)?(\w[\w.-]*@\w[\w.-]*:.+)")


@dataclass(frozen=True)
class LocalSource:
    path: Path

    def __str__(self) -> str:
        return str(self.path)

    @property
    def uri(self) -> str:
        return self.path.as_uri()


@dataclass(frozen=True)
class BucketSource:
    bucket: str
    # The folder or object within the bucket. Empty means all of it.
    part: str

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.part}".removesuffix("/")

    @property
    def uri(self) -> str:
        return str(self)


@dataclass(frozen=True)
class GitSource:
    # This never holds a password or a token.
    url: str
    # A branch, tag or commit. Empty means the default branch.
    ref: str
    # The folder or file within the repository. Empty means all of it.
    part: str
    # The user and password that came with the URL. They serve this command only.
    login: tuple[str, str] | None = field(default=None, repr=False, compare=False)

    def __str__(self) -> str:
        return f"{self.url}#{self.ref}:{self.part}".removesuffix(":").removesuffix("#")

    @property
    def uri(self) -> str:
        return f"git+{self}"


@dataclass(frozen=True)
class RcloneSource:
    # A name in rclone's configuration.
    remote: str
    # The folder or file within the remote. Empty means all of it.
    part: str
    # On a server, a path that starts with "/" differs from one that does not.
    absolute: bool = False

    def __str__(self) -> str:
        return f"rclone:{self.root}{self.part}"

    @property
    def root(self) -> str:
        return f"{self.remote}:{'/' * self.absolute}"

    @property
    def uri(self) -> str:
        return str(self)


RemoteSource = BucketSource | GitSource | RcloneSource
Source = LocalSource | RemoteSource


def parse_source(given: Path | str) -> Source:
    """Reads a path or a URL. No error repeats a URL, because it may hold a password."""
    if isinstance(given, str):
        if given.startswith("rclone:"):
            return _rclone(given.removeprefix("rclone:"))
        if url := _URL.fullmatch(given):
            return _remote(url[1].lower(), url[2], url[3], url[4])
        if short := _SHORT_SSH.fullmatch(given):
            return _git(short[1])
    # Links are not followed, since one may be pointed elsewhere before the next build.
    return LocalSource(Path(os.path.abspath(Path(given).expanduser())))  # noqa: PTH100


def recorded_source(uri: str) -> Source:
    if uri.startswith("file://"):
        return LocalSource(Path(os.fsdecode(unquote_to_bytes(uri.removeprefix("file://")))))
    return parse_source(uri)


def _remote(scheme: str, login: str | None, host: str, path: str) -> RemoteSource:
    if scheme == "s3":
        if login is not None or "?" in path or not re.fullmatch(r"[\w.-]+", host):
            raise InvalidRequest(
                "write a bucket as s3://BUCKET/PREFIX, with its credentials in the AWS_* variables"
            )
        return BucketSource(host, _inner_path(path))
    if scheme not in _GIT_SCHEMES:
        kinds = "a path, an s3:// prefix, a git URL or rclone:REMOTE:PATH"
        raise InvalidRequest(f"cannot index {scheme}:// URLs; give {kinds}")
    # After an unescaped "/" or "#" in a password, the rest of it would pass for the repository's path.
    if scheme != "file" and re.search("[?@]", host + path):
        raise InvalidRequest(
            "write a git URL as SCHEME://USER:PASSWORD@HOST/PATH#BRANCH, with no query, "
            "and percent-encode any other /, ?, # or @"
        )
    user, _, password = (login or "").partition(":")
    if scheme == "ssh" and user:
        return _git(f"ssh://{user}@{host}{path}")
    return _git(f"{scheme}://{host}{path}", (unquote(user), unquote(password)) if login else None)


def _rclone(address: str) -> RcloneSource:
    # Options after the name, as in `name,pass=…:`, would be recorded with their secrets.
    if not (parts := re.fullmatch(r"(:?\w[\w.+@ -]*):(.*)", address, re.DOTALL)):
        raise InvalidRequest(
            "write a drive as rclone:REMOTE:PATH, with a name that `rclone listremotes` shows"
        )
    return RcloneSource(parts[1], _inner_path(parts[2]), parts[2].startswith("/"))


def _git(address: str, login: tuple[str, str] | None = None) -> GitSource:
    url, _, fragment = address.partition("#")
    ref, _, part = fragment.partition(":")
    return GitSource(url.rstrip("/"), ref, _inner_path(part), login)


def _inner_path(text: str) -> str:
    names = [name for name in text.split("/") if name not in ("", ".")]
    if ".." in names:
        raise InvalidRequest("a path within a remote source cannot hold `..`")
    return "/".join(names)
