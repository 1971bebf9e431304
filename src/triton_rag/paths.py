"""Where state, cached models and packaged files live."""

import os
import tempfile
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent


def home() -> Path:
    """Indexes, keys and other state."""
    return _folder("TRITON_RAG_HOME", "XDG_DATA_HOME", ".local/share")


def cache() -> Path:
    """Exported models. Kept apart from `home`, so that a new home exports nothing again."""
    return _folder("TRITON_RAG_CACHE", "XDG_CACHE_HOME", ".cache")


def checkout() -> Path | None:
    """The root of the source tree, or None when installed from a wheel."""
    return None if (PACKAGE / "bundled").is_dir() else PACKAGE.parents[1]


def bundled(name: str) -> Path:
    """A top-level folder of the source tree that the wheel carries too."""
    return (checkout() or PACKAGE / "bundled") / name


def _folder(variable: str, xdg_variable: str, xdg_default: str) -> Path:
    if chosen := os.environ.get(variable):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get(xdg_variable) or Path.home() / xdg_default) / "triton-rag"


def temporary_root() -> Path:
    """Where private folders with Unix sockets go. A socket's whole path must fit in 107 bytes."""
    root = tempfile.gettempdir()
    return Path(root if len(os.fsencode(root)) <= 40 else "/tmp")
