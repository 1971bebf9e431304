"""Formats a memory plan as text."""

from triton_rag.gpus import GIB
from triton_rag.launch.planning.model import CardPlan, gib


def describe_card(plan: CardPlan) -> str:
    rows = [(use.name, use.bytes) for use in plan.uses]
    rows += [("total", plan.planned_bytes), ("free", plan.total_bytes - plan.planned_bytes)]
    width = max(len(name) for name, _ in rows)
    lines = [f"  {name:<{width}} {size / GIB:8.2f} GiB" for name, size in rows]
    return "\n".join([f"GPU {plan.gpu}: {plan.name}, {gib(plan.total_bytes)}", *lines])
