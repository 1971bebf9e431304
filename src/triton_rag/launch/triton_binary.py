"""Finds a real `tritonserver`, and prepares what it needs to run our Python steps."""

import ctypes.util
import importlib.util
import os
import shutil
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from triton_rag.errors import RagError

_IMAGE_BINARY = "/opt/tritonserver/bin/tritonserver"


@dataclass(frozen=True)
class Triton:
    binary: Path
    backends: Path
    # The wheel's build lacks every security fix since October 2024.
    from_wheel: bool

    @property
    def backend_names(self) -> list[str]:
        return sorted(folder.name for folder in self.backends.glob("*") if folder.is_dir())


def find_triton() -> Triton:
    """Finds an installed server, as in NVIDIA's images, or else the one in the nvidia-pytriton wheel."""
    if found := shutil.which("tritonserver") or shutil.which(_IMAGE_BINARY):
        binary = Path(found).resolve()
    elif (spec := importlib.util.find_spec("pytriton")) and spec.origin:
        binary = Path(spec.origin).parent / "tritonserver/bin/tritonserver"
    else:
        raise RagError(
            "there is no tritonserver here; run `make install`, or install triton-rag[cpu] (Linux only)"
        )
    root = binary.parents[1]
    return Triton(binary, root / "backends", from_wheel=(root / "python_backend_stubs").is_dir())


def backend_folder(triton: Triton, scratch: Path) -> Path:
    """Returns Triton's backend folder.

    The wheel keeps the stub for each Python version apart from the Python backend, so we link the two into
    one folder.
    """
    if not triton.from_wheel:
        return triton.backends
    folder = scratch / "backends/python"
    folder.mkdir(parents=True)
    stubs = triton.backends.parent / "python_backend_stubs" / sysconfig.get_python_version()
    for file in [*(triton.backends / "python").iterdir(), *stubs.iterdir()]:
        (folder / file.name).symlink_to(file)
    return folder.parent


def stub_environment() -> dict[str, str]:
    """Makes Triton's stub use this Python environment: it takes the first `python3` on PATH."""
    # Debian's Python claims to be a shared build, but keeps the library in a separate package.
    if not _libpython_folders() and not ctypes.util.find_library(f"python{sysconfig.get_python_version()}"):
        raise RagError(
            f"Triton needs libpython{sysconfig.get_python_version()}.so.1.0, which this Python lacks; "
            "install your system's libpython package, or use a Python built with --enable-shared"
        )
    libraries = [*map(str, _libpython_folders()), os.getenv("LD_LIBRARY_PATH")]
    return {
        **os.environ,
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.getenv('PATH', os.defpath)}",
        "LD_LIBRARY_PATH": os.pathsep.join(filter(None, libraries)),
        "PYTHONUTF8": "1",
    }


def _libpython_folders() -> list[Path]:
    library = f"libpython{sysconfig.get_python_version()}.so.1.0"
    folder = Path(sysconfig.get_config_var("LIBDIR"))
    candidates = [
        folder,
        folder / (sysconfig.get_config_var("MULTIARCH") or ""),
        Path(sys.base_prefix, "lib"),
    ]
    return [candidate for candidate in candidates if (candidate / library).exists()][:1]
