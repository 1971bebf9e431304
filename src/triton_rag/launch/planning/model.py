"""The parts of a memory plan."""

from dataclasses import dataclass, field

from triton_rag.gpus import GIB, MIB


@dataclass(frozen=True)
class Use:
    name: str
    bytes: int
    # The least that it can turn out to be. Only these can add up to a refusal.
    least_bytes: int
    # Kept free, and taken only while indexing or swapping releases.
    reserve: bool = False


@dataclass
class CardPlan:
    gpu: int
    name: str
    total_bytes: int
    uses: list[Use] = field(default_factory=list)
    # Of each LLM replica on this card.
    kv_cache_tokens: int | None = None
    # Why it cannot fit, and why it may not.
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def planned_bytes(self) -> int:
        return sum(use.bytes for use in self.uses)


def cuda_process(name: str, known_bytes: int = 0, working_bytes: int = 0) -> Use:
    """A process with its own CUDA context, whose size grows with the card's number of cores."""
    return Use(name, 600 * MIB + known_bytes + working_bytes, 200 * MIB + known_bytes)


def gib(size: float) -> str:
    return f"{size / GIB:.1f} GiB"
