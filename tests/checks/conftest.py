import pytest

from tests.retrieval.corpus import passage
from triton_rag.rag.checks.checker import Checker
from triton_rag.rag.checks.model import Draft, Signs
from triton_rag.settings.pipeline import load_pipeline

SOURCES = [
    "Nightly backups are kept for 30 days. They are encrypted, and stored in Frankfurt.\n"
    "To restore one, run `vault restore --date 2024-03-05` and then restart the service.",
    "| Site | Staff in 2023 | Staff in 2024 |\n|---|---|---|\n"
    "| Porto | 520 | 557 |\n| Leeds | 1,210 | 1,185 |",
    "Engineers on call get a stipend of 180 euros a week. The Bristol office opens at 17:00 on Fridays.",
]


@pytest.fixture(scope="package")
def check():
    """Checks an answer with the real model. By default the LLM was sure that the question is covered."""
    default = Checker(load_pipeline("cpu"))

    def run(answer, question="", sources=SOURCES, settings=None, schema=None, finished=True, **signs):
        checker = Checker(load_pipeline("cpu", settings)) if settings else default
        checker.model = default.model
        signs = Signs(**{"relevance": 6, "coverage": 0.9, "background": question} | signs)
        [checked] = checker.check(
            [Draft(answer, list(map(passage, sources)), signs, schema, finished=finished)]
        )
        return checked

    return run
