"""Builds a recipe's engine into the cache. A folder gets its final name only when it is whole."""

import hashlib
import json
import os
import shlex
import shutil
import sys
import time
from pathlib import Path

from filelock import FileLock

from triton_rag import paths
from triton_rag.engines.environment import engine_python, engine_variables, install_hint, library_versions
from triton_rag.engines.trtllm.commands import compile_command, quantize_command
from triton_rag.engines.trtllm.record import check_engine, describe_gpu, write_record
from triton_rag.errors import RagError
from triton_rag.gpus import Gpu, visible_gpus
from triton_rag.models import hub, llm
from triton_rag.models.cache import Export
from triton_rag.models.checkpoint import readable_by
from triton_rag.processes import KeptProcess
from triton_rag.settings.llm import LlmSettings
from triton_rag.settings.recipe import load_recipe


class EngineBuild:
    def __init__(self, settings: LlmSettings, recipe_name: str) -> None:
        self._settings, self._recipe = settings, load_recipe(recipe_name)
        self._inputs = self._recipe.model_dump(exclude={"quantize_script"})
        # An export's name follows the model and, for a folder, its files.
        source = Export(__name__, 1, self._recipe.model, self._recipe.revision).folder.name
        key = hashlib.sha256(json.dumps([source, self._inputs]).encode()).hexdigest()[:12]
        self.folder = (
            paths.cache() / "engines" / f"{source.rpartition('-')[0]}-{self._recipe.precision}-{key}"
        )
        self._checkpoint = Path(f"{self.folder}.checkpoint")

    def describe(self) -> str:
        settings = self._settings
        source = llm.weights_at_hand(settings.model, settings.revision)
        download = llm.describe_preparation(settings)
        quantize = shlex.join(self._quantize_command(str(source or "$MODEL"))).replace("'$MODEL'", '"$MODEL"')
        return "\n".join(
            [download if source else f"MODEL=$({download})", quantize, shlex.join(self._compile_command())]
        )

    def ensure(self) -> Path:
        cards = visible_gpus()
        if not self.folder.is_dir():
            self.folder.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{self.folder}.lock"):
                if not self.folder.is_dir():
                    self._build(self._card_to_build_on(cards))
        check_engine(self.folder, self._settings, cards)
        return self.folder

    def _card_to_build_on(self, cards: list[Gpu]) -> Gpu:
        gpus = self._settings.gpus
        if max(gpus) >= len(cards):
            raise RagError(
                f"an engine is built on the cards that will run it, and llm.gpus names GPU {max(gpus)}, but "
                f"this machine has {len(cards)} usable GPUs; build there, or see the commands with --dry-run"
            )
        if len(kinds := sorted({describe_gpu(cards[gpu]) for gpu in gpus})) > 1:
            raise RagError(f"an engine runs on one kind of card, but llm.gpus names {' and '.join(kinds)}")
        return cards[gpus[0]]

    def _build(self, card: Gpu) -> None:
        settings, versions = self._settings, library_versions(self._settings)
        if not shutil.which("trtllm-build", path=engine_variables(settings)["PATH"]):
            raise RagError(f"there is no trtllm-build; {install_hint(settings)}")
        if not self._checkpoint.is_dir():
            if not Path(script := self._recipe.quantize_script).is_file():
                raise RagError(
                    f"{script} does not exist; set quantize_script in the recipe to TensorRT-LLM's"
                )
            source = readable_by(
                engine_python(settings), llm.download_weights(settings.model, settings.revision)
            )
            self._run("quantizing", self._quantize_command(str(source)), self._checkpoint, "safetensors")
            _publish(self._checkpoint)
        self._run("compiling", self._compile_command(), self.folder, "engine")
        write_record(_partial(self.folder), self._inputs, versions, card)
        _publish(self.folder)
        shutil.rmtree(self._checkpoint)

    def _run(self, stage: str, command: list[str], target: Path, suffix: str) -> None:
        print(
            f"{stage.capitalize()} {self._recipe.model} (once; this can take long)",
            file=sys.stderr,
            flush=True,
        )
        partial = _partial(target)
        shutil.rmtree(partial, ignore_errors=True)
        status = _call(command, engine_variables(self._settings))
        # With several workers, trtllm-build can lose one and still succeed.
        wanted = ["config.json", *(f"rank{rank}.{suffix}" for rank in range(self._recipe.gpu_count))]
        missing = [name for name in wanted if not (partial / name).is_file()]
        if status or missing:
            shutil.rmtree(partial, ignore_errors=True)
            cause = f"exit status {status}" if status else f"it wrote no {missing[0]}"
            raise RagError(
                f"{stage} {self._recipe.model} failed: {cause}. Its messages are above; "
                "the next build starts again at this stage"
            )

    def _quantize_command(self, source: str) -> list[str]:
        return quantize_command(
            self._recipe, engine_python(self._settings), source, _partial(self._checkpoint)
        )

    def _compile_command(self) -> list[str]:
        return compile_command(self._recipe, self._checkpoint, _partial(self.folder))


def loadable_folder(settings: LlmSettings) -> Path:
    """Returns the folder that the engine loads, after any download, export or compilation."""
    if settings.recipe:
        return EngineBuild(settings, settings.recipe).ensure()
    folder = llm.weights_folder(settings)
    if llm.engine_limits(settings.model):
        check_engine(folder, settings, visible_gpus())
    return readable_by(engine_python(settings), folder)


def engine_folder(settings: LlmSettings) -> Path | None:
    """Returns where the compiled engine is, or will be once it is built."""
    return (
        EngineBuild(settings, settings.recipe).folder if settings.recipe else hub.local_folder(settings.model)
    )


def _call(command: list[str], variables: dict[str, str]) -> int:
    """Runs a build tool, and returns its exit status.

    The tool ends with this process, or else it could write into the next build's folder.
    """
    tool = KeptProcess(command, variables, grace_seconds=3)
    try:
        while (status := tool.exit_status) is None:
            time.sleep(0.02)
        return status
    finally:
        tool.stop()


def _partial(folder: Path) -> Path:
    return Path(f"{folder}.partial")


def _publish(folder: Path) -> None:
    # Flush the files before the rename, or a power cut could leave a finished name on incomplete files.
    for file in filter(Path.is_file, _partial(folder).iterdir()):
        with file.open("rb") as stream:
            os.fsync(stream.fileno())
    _partial(folder).rename(folder)
