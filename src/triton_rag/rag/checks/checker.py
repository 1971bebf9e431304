"""Checks answers against their sources, for the server and `eval` alike."""

from collections.abc import Sequence
from functools import cached_property

from triton_rag.models.reranker import cross_encoder_export, open_cross_encoder
from triton_rag.rag.checks.model import Checked, Draft, Signs, plain_passage
from triton_rag.rag.checks.support import SupportModel, examine
from triton_rag.rag.checks.verdict import conclude
from triton_rag.settings.pipeline import Pipeline
from triton_rag.text.languages import foreign_language


class Checker:
    """One thread may use it at a time."""

    def __init__(self, pipeline: Pipeline, gpu: int | None = None) -> None:
        """Without a `gpu`, the model goes on the first one that the settings name."""
        self._pipeline, self._settings = pipeline, pipeline.checks
        self._gpu = next(iter(pipeline.checker_gpus), None) if gpu is None else gpu

    @cached_property
    def model(self) -> SupportModel:
        export = cross_encoder_export(self._settings.model, self._settings.revision)
        return SupportModel(open_cross_encoder(export, self._gpu), self._settings.model)

    def warm_up(self) -> None:
        if self._pipeline.checks_support and self._gpu is not None:
            self.model.reserve_memory()
        text = "The office opens at nine."
        self.check([Draft(text, [plain_passage(text)], Signs())])

    def check(self, drafts: Sequence[Draft]) -> list[Checked]:
        uses_model = self._pipeline.checks_support
        readable = [uses_model and self._can_read(draft) for draft in drafts]
        findings = [
            list(examine(*each, self._settings.support)) for each in zip(drafts, readable, strict=True)
        ]
        if any(readable):
            self.model.read([finding for each in findings for finding in each])
        return [
            conclude(draft, found, can_read, self._pipeline.for_collection(draft.collection))
            for draft, found, can_read in zip(drafts, findings, readable, strict=True)
        ]

    def _can_read(self, draft: Draft) -> bool:
        """A few words may be in any language, so the first source counts too."""
        texts, known = [draft.text, *(each.text for each in draft.passages[:1])], self._settings.languages
        return not (known and any(foreign_language(text, known) for text in texts))
