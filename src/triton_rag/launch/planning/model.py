"""The parts of a memory plan."""

from dataclasses import dataclass, field

from triton_rag.gpus import GIB, MIB


@dataclass(frozen=True)
class Use:
    name: str
    bytes: int
    # A lower bound on the size. A pipeline is refused only if the lower bounds do not fit.
    least_bytes: int
    # A reserve is kept free, and is used only while indexing or swapping releases.
    reserve: bool = False


@dataclass
class CardPlan:
    gpu: int
    name: str
    total_bytes: int
    uses: list[Use] = field(default_factory=list)
    # The size of the KV cache of each LLM replica on this card.
    kv_cache_tokens: int | None = None
    # Problems say why the plan cannot fit, and warnings say why it might not.
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def planned_bytes(self) -> int:
        return sum(use.bytes for use in self.uses)

    def describe(self) -> str:
        rows = [(use.name, use.bytes) for use in self.uses]
        rows += [("total", self.planned_bytes), ("free", self.total_bytes - self.planned_bytes)]
        width = max(len(name) for name, _ in rows)
        lines = [f"  {name:<{width}} {size / GIB:8.2f} GiB" for name, size in rows]
        return "\n".join([f"GPU {self.gpu}: {self.name}, {gib(self.total_bytes)}", *lines])


def cuda_process(name: str, known_bytes: int = 0, working_bytes: int = 0) -> Use:
    """Estimates the memory of a process with its own CUDA context.

    The size of that context grows with the card's number of cores.
    """
    return Use(name, 600 * MIB + known_bytes + working_bytes, 200 * MIB + known_bytes)


def gib(size: float) -> str:
    return f"{size / GIB:.1f} GiB"
