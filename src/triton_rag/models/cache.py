"""The cache of exported models. A folder in it is always whole, and using it needs no network."""

import hashlib
import json
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from triton_rag import paths
from triton_rag.errors import RagError
from triton_rag.models import hub
from triton_rag.models.checkpoint import readable_by


@dataclass(frozen=True)
class Export:
    """One exported form of a model. `python -m MODULE SOURCE TARGET OPTIONS…` writes it."""

    module: str
    # Raise this when the module's output changes, so that old exports are not used.
    recipe: int
    model: str
    revision: str | None
    options: tuple[str, ...] = ()

    @property
    def folder(self) -> Path:
        source = hub.local_folder(self.model)
        origin = hub.describe_files(source) if source else [self.model, self.revision]
        key = hashlib.sha256(json.dumps([self.module, self.recipe, origin, self.options]).encode())
        name = re.sub(r"[^\w.-]+", "_", source.name if source else self.model, flags=re.ASCII)
        return paths.cache() / "models" / f"{name}-{key.hexdigest()[:12]}"

    def command(self, source: str, target: Path) -> list[str]:
        return [sys.executable, "-m", self.module, source, str(target), *self.options]

    def describe(self) -> str:
        return shlex.join(self.command(self.model, self.folder))

    def ensure(self) -> Path:
        """Returns the export's folder, and runs the export first if it is missing."""
        folder = self.folder
        if not folder.is_dir():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{folder}.lock"):
                if not folder.is_dir():
                    self._run(folder)
        return folder

    def _run(self, folder: Path) -> None:
        print(f"Exporting {self.model} (once; this can take a few minutes)", file=sys.stderr, flush=True)
        source = readable_by(sys.executable, hub.download(self.model, self.revision))
        partial, log = Path(f"{folder}.partial"), Path(f"{folder}.log")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()
        with log.open("wb") as output:
            status = subprocess.call(self.command(str(source), partial), stdout=output, stderr=output)
        if status:
            shutil.rmtree(partial)
            lines = log.read_text(errors="replace").strip().splitlines() or [f"exit status {status}"]
            raise RagError(f"cannot export {self.model}: {lines[-1]} (full log: {log})")
        partial.rename(folder)
        log.unlink()
