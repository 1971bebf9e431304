"""Finds, reads and validates a pipeline file."""

import difflib
import importlib.metadata
import tomllib
from pathlib import Path
from typing import Any, Self

from pydantic import Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from triton_rag import paths
from triton_rag.errors import RagError
from triton_rag.settings.checks import CheckSettings
from triton_rag.settings.collections import CollectionSettings
from triton_rag.settings.documents import DocumentSettings
from triton_rag.settings.encoder import EncoderSettings
from triton_rag.settings.gateway import GatewaySettings
from triton_rag.settings.index import IndexSettings
from triton_rag.settings.llm import LlmSettings, PromptSettings
from triton_rag.settings.monitoring import MonitoringSettings
from triton_rag.settings.question_log import QuestionLogSettings
from triton_rag.settings.retrieval import ContextSettings, RerankerSettings, RetrievalSettings
from triton_rag.settings.server import AdmissionSettings, BatchedStep, Limits, ServerSettings, StepSettings
from triton_rag.settings.table import SettingsTable, anchor_paths

# In a rendered model repository: the validated settings for the steps to read, and who wrote them.
RENDERED_FILE, VERSION_FILE = "pipeline.json", "triton-rag.version"


class Pipeline(SettingsTable):
    documents: DocumentSettings = DocumentSettings()
    encoder: EncoderSettings = EncoderSettings()
    index: IndexSettings = IndexSettings()
    retrieval: RetrievalSettings = RetrievalSettings()
    reranker: RerankerSettings = RerankerSettings()
    context: ContextSettings = ContextSettings()
    prompt: PromptSettings = PromptSettings()
    checks: CheckSettings = CheckSettings()
    collections: dict[str, CollectionSettings] = Field(default_factory=dict)
    llm: LlmSettings = LlmSettings()
    admission: AdmissionSettings = AdmissionSettings()
    limits: Limits = Limits()
    steps: dict[BatchedStep, StepSettings] = Field(default_factory=dict)
    server: ServerSettings = ServerSettings()
    gateway: GatewaySettings = GatewaySettings()
    monitoring: MonitoringSettings = MonitoringSettings()
    question_log: QuestionLogSettings = QuestionLogSettings()

    @model_validator(mode="after")
    def _rewriting_needs_an_engine_process(self) -> Self:
        if self.retrieval.rewrite and self.llm.is_native:
            raise ValueError(
                'the native backend cannot rewrite; remove retrieval.rewrite, or set engine = "trtllm"'
            )
        if self.retrieval.rewrite and self.llm.engine == "none":
            raise ValueError('retrieval.rewrite needs an LLM, and llm.engine is "none"; remove one of them')
        return self

    @model_validator(mode="after")
    def _ocr_runs_beside_the_encoder(self) -> Self:
        self.__dict__["documents"] = self.documents.on(self.encoder.gpus)  # The table is frozen.
        return self

    @property
    def checks_support(self) -> bool:
        """Whether the checker's model is needed."""
        return self.checks.support and self.llm.engine != "none"

    @property
    def checker_gpus(self) -> tuple[int, ...]:
        gpus = self.reranker.gpus[:1] if self.checks.gpus is None else self.checks.gpus
        return gpus if self.checks_support else ()

    def for_collection(self, name: str) -> "Pipeline":
        """Returns a copy in which the collection's own prompt and context settings apply."""
        if not (own := self.collections.get(name)):
            return self
        prompt, context = (
            self.prompt.model_copy(update=own.prompt),
            self.context.model_copy(update=own.context),
        )
        return self.model_copy(update={"prompt": prompt, "context": context})

    def changed(self, **tables: dict[str, Any]) -> "Pipeline":
        """Returns a copy with some settings of these tables replaced."""
        return Pipeline.model_validate(merge_tables(self.model_dump(exclude_unset=True), tables))


def rendered_pipeline(repository: Path) -> Pipeline:
    """Returns the settings that `render` left in a model repository. The bundled one runs as `cpu`."""
    if not (repository / RENDERED_FILE).exists():
        return load_pipeline("cpu")
    # Another version's ensembles may lack a step, such as a check, and would skip it silently.
    version = repository / VERSION_FILE
    if not version.exists() or version.read_text("utf-8") != importlib.metadata.version("triton-rag"):
        raise RagError(f"another version of triton-rag wrote {repository}; run `triton-rag render` again")
    return Pipeline.model_validate_json((repository / RENDERED_FILE).read_bytes())


def load_pipeline(name_or_file: str, overrides: dict[str, Any] | None = None) -> Pipeline:
    """Reads a bundled pipeline or a file. `overrides` has the file's shape, and wins over it."""
    file = _locate(name_or_file)
    try:
        return Pipeline.model_validate(merge_tables(_read_with_bases(file, ()), overrides or {}))
    except ValidationError as error:
        raise RagError(f"{file}: " + "; ".join(map(_explain, error.errors()))) from None


def read_toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise RagError(f"{file} is not UTF-8, which TOML requires; save it again as UTF-8") from None
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise RagError(f"cannot read {file}: {error}") from None


def _locate(name_or_file: str, beside: Path = Path()) -> Path:
    known = {file.stem: file for file in sorted(paths.bundled("pipelines").glob("*.toml"))}
    file = known.get(name_or_file) or beside / Path(name_or_file).expanduser()
    if not file.is_file():
        raise RagError(f"no pipeline {name_or_file!r}; name a TOML file or one of: {', '.join(known)}")
    return file.resolve()


def _read_with_bases(file: Path, extended_by: tuple[Path, ...]) -> dict[str, Any]:
    if file in extended_by:
        raise RagError(f"{file} extends itself; remove the loop of `extends` keys")
    table = anchor_paths(read_toml(file), file.parent)
    if (base := table.pop("extends", None)) is None:
        return table
    return merge_tables(_read_with_bases(_locate(str(base), file.parent), (*extended_by, file)), table)


def merge_tables(base: dict[str, Any], top: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in top.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = merge_tables(base[key], value) if both_tables else value
    return merged


def _explain(error: ErrorDetails) -> str:
    name = ".".join(str(part) for part in error["loc"] if part != "[key]")
    if error["type"] != "extra_forbidden":
        problem = error["msg"].removeprefix("Value error, ")
        return f"{name}: {problem}" if name else problem
    defaults = Pipeline().model_dump()
    known = [*defaults, *(f"{section}.{key}" for section, table in defaults.items() for key in table)]
    close = difflib.get_close_matches(name, known, n=1, cutoff=0.75)
    return f"unknown setting {name}" + (f" (did you mean {close[0]}?)" if close else "")
