"""The order of a benchmark's runs: one client, the rounds against the rivals, then fixed arrival rates."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from statistics import median

from triton_rag.errors import RagError
from triton_rag.evaluation.speed.contest import Contest, Figures
from triton_rag.evaluation.speed.workload import Case, Questions
from triton_rag.types import Passage

# Arrival rates to try, as shares of the rate that the fixed clients reached.
_RATE_SHARES = (0.2, 0.4, 0.6, 0.8, 0.95)
# Below one request a second, each rate takes minutes.
_SLOW_RATE_SHARES = (0.4, 0.8)
# With no target given, p95 may be this many times the median of one client.
_DEFAULT_TARGET = 4
_TRIED_FIRST = (1, 2, 4, 8, 16, 32)


@dataclass(frozen=True)
class Options:
    """None is chosen from the pipeline, or from what has been measured."""

    rivals: Sequence[str]
    stream: bool
    questions: int | None
    clients: int | None
    max_tokens: int
    repeat: int
    rates: list[float] | None
    rate_seconds: float
    target_ms: float | None
    first_token_ms: float
    transformers: bool
    seed: int
    # The seconds of each side's steady state. With 0, it is asked each question once, in a burst.
    steady: float = 0
    right_answers: bool = False


@dataclass(frozen=True)
class Plan:
    options: Options
    rounds: list[list[Case]]
    # For the runs that have no rival.
    questions: Questions
    clients: int
    # How many passages the reranked rival needs to be as complete.
    reranked_k: int


async def measure(contest: Contest, plan: Plan) -> tuple[Figures, list[list[int]]]:
    """Returns the figures, and the pipeline's prompts in the last round."""
    options = plan.options

    async def alone(name: str, count: int, clients: int = 0, rate: float = 0) -> Figures:
        examples = plan.questions.take(count)
        return (await contest.served(name, examples, options.stream, clients=clients, rate=rate))[0]

    first = await alone("the first request", 1, clients=1)
    await alone("a warm-up", plan.clients, clients=plan.clients)
    one_client = await alone("one client", max(5, plan.clients // 16), clients=1)
    rounds, prompts = zip(*[await _round(contest, plan, cases) for cases in plan.rounds], strict=True)
    peak = median(each["triton_rag"]["requests_per_s"] for each in rounds)
    shares = _RATE_SHARES if peak >= 1 else _SLOW_RATE_SHARES
    at_rates: list[Figures] = [
        {"offered_per_s": rate}
        | await alone(f"{rate:.3g} requests/s", max(10, int(rate * options.rate_seconds)), rate=rate)
        for rate in ([peak * share for share in shares] if options.rates is None else options.rates)
    ]

    def highest_rate(figure: str, limit: float) -> float | None:
        holding = (run for run in at_rates if not run["errors"] and run[figure]["p95"] <= limit)
        return max((run["offered_per_s"] for run in holding), default=None)

    target = options.target_ms or _DEFAULT_TARGET * one_client["latency_ms"]["p50"]
    return {
        "target_p95_ms": target,
        "highest_rate_within_target": highest_rate("latency_ms", target),
        "first_token_target_p95_ms": options.first_token_ms,
        "highest_rate_within_first_token_target": highest_rate("first_token_ms", options.first_token_ms),
        "first_request": first,
        "one_client": one_client,
        "rounds": list(rounds),
        "at_rates": at_rates,
    }, prompts[-1]


async def under_load(
    contest: Contest, plan: Plan, cases: list[Case], name: str, stream: bool, effort: str | None = None
) -> tuple[Figures, list[list[Passage]]]:
    examples, seconds = [case.example for case in cases], plan.options.steady
    figures, sent = await contest.served(
        name, examples, stream, clients=plan.clients, seconds=seconds, effort=effort
    )
    return _comparable(figures), sent


def _comparable(figures: Figures) -> Figures:
    if failed := figures["errors"]:
        raise RagError(f"{failed} requests failed, so the sides cannot be compared: {figures['first_error']}")
    return figures


async def _round(
    contest: Contest, plan: Plan, cases: list[Case]
) -> tuple[dict[str, Figures], list[list[int]]]:
    """Gives every side the same questions, from the same number of clients."""
    examples, options = [case.example for case in cases], plan.options
    ours, sent = await under_load(contest, plan, cases, "triton-rag", options.stream)
    sides = {"triton_rag": ours}

    async def alone(name: str, contexts: list[list[Passage]], seconds: float) -> Figures:
        return _comparable(await contest.engine_alone(name, examples, contexts, plan.clients, seconds))

    async def top(k: int, seconds: float = 0) -> Figures:
        return await alone(f"reranked top {k}", [case.ranking[:k] for case in cases], seconds) | {"k": k}

    for rival in options.rivals:
        if rival == "reranked_rag":
            tried = await search_equal_k(top, ours["right"]) if options.right_answers else {}
            # The smallest k that gets as many right or, if there is none, the one that gets the most.
            k = max(sorted(tried), key=lambda k: min(tried[k], ours["right"]), default=plan.reranked_k)
            sides[rival] = await top(k, options.steady) | {"right_by_k": tried}
        elif rival in ("bare_engine", "plain_rag"):
            contexts = sent if rival == "bare_engine" else [case.dense_top_5 for case in cases]
            sides[rival] = await alone(rival.replace("_", " "), contexts, options.steady)
        elif rival == "unstreamed":
            sides[rival], _ = await under_load(contest, plan, cases, "triton-rag, unstreamed", False)
        elif rival == "unchecked":
            # Further steps depend on the checks, so both sides of that comparison go without them.
            sides["fast"], _ = await under_load(contest, plan, cases, "effort fast", options.stream, "fast")
    return sides, contest.prompts(examples, sent)


async def search_equal_k(top: Callable[[int], Awaitable[Figures]], wanted: float) -> dict[int, float]:
    """Doubles k until it gets this share right, then bisects. Returns the share of each k that was tried."""
    tried: dict[int, float] = {}
    too_few, enough, doubled = 0, 0, iter(_TRIED_FIRST)
    while (k := (too_few + enough) // 2 if enough else next(doubled, 0)) > too_few:
        tried[k] = (await top(k))["right"]
        too_few, enough = (too_few, k) if tried[k] >= wanted else (k, enough)
    return tried
