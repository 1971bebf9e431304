"""Runs the checks, and words a report that holds no secret, address, name or text from the deployment."""

import importlib.metadata
import logging
import platform
import time
from dataclasses import dataclass
from typing import Literal

from triton_rag.errors import RagError
from triton_rag.evaluation.deployment.checks import CHECKS, Figures
from triton_rag.evaluation.deployment.target import Failed, Inconclusive, Target

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CheckResult:
    check: str
    verdict: Literal["passed", "failed", "inconclusive"]
    seconds: float
    cause: str | None
    figures: Figures

    def __str__(self) -> str:
        lines = [f"{self.verdict:<12}  {self.check:<8}  {self.seconds:5.1f} s  {self.cause or ''}".rstrip()]
        if self.figures:
            lines.append(" " * 14 + ", ".join(f"{name}={value}" for name, value in self.figures.items()))
        return "\n".join(lines)


def client_versions() -> dict[str, str]:
    return {"triton_rag": importlib.metadata.version("triton-rag"), "python": platform.python_version()}


async def run_check(name: str, target: Target) -> CheckResult:
    figures: Figures = {}
    verdict: Literal["passed", "failed", "inconclusive"] = "passed"
    began, cause = time.monotonic(), None
    try:
        await CHECKS[name](target, figures)
    except Inconclusive as reason:
        verdict, cause = "inconclusive", str(reason)
    except Failed as fault:
        verdict, cause = "failed", str(fault)
    except RagError as error:
        # A server's message may name a host, a collection or a document, so only its code is reported.
        verdict, cause = "failed", f"the error {error.code} ({error.status})"
        _log.warning("Not in the report, from %s: %r", name, str(error))
    return CheckResult(name, verdict, round(time.monotonic() - began, 1), cause, figures)
