"""The order of a benchmark's runs: one client, the rounds against the rivals, then fixed arrival rates."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from triton_rag.errors import RagError
from triton_rag.evaluation.speed.contest import Contest, Figures, quality
from triton_rag.evaluation.speed.prefixes import shared_prefix_rate
from triton_rag.evaluation.speed.workload import Case, Questions

# Arrival rates to try, as shares of the rate that the fixed clients reached.
_RATE_SHARES = (0.2, 0.4, 0.6, 0.8, 0.95)
# Below one request a second, each rate takes minutes.
_SLOW_RATE_SHARES = (0.4, 0.8)
# With no target given, p95 may be this many times the median of one client.
_DEFAULT_TARGET = 4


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


@dataclass(frozen=True)
class Plan:
    options: Options
    rounds: list[list[Case]]
    # For the runs that have no rival.
    questions: Questions
    clients: int
    # How many passages the reranked rival sends.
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


async def _round(
    contest: Contest, plan: Plan, cases: list[Case]
) -> tuple[dict[str, Figures], list[list[int]]]:
    """Gives every side the same questions, from the same number of clients."""
    examples, options = [case.example for case in cases], plan.options
    ours, sent = await contest.served("triton-rag", examples, options.stream, clients=plan.clients)
    if ours["errors"]:
        raise RagError(
            f"{ours['errors']} requests failed, so the sides cannot be compared: {ours['first_error']}"
        )
    contexts = {
        "bare_engine": sent,
        "plain_rag": [case.dense_top_5 for case in cases],
        "reranked_rag": [case.ranking[: plan.reranked_k] for case in cases],
    }
    final_prompts = contest.prompts(examples, sent)
    sides = {"triton_rag": ours | {"shared_prefix_rate": shared_prefix_rate(final_prompts)}}
    for rival in options.rivals:
        if rival in contexts:
            prompts = contest.prompts(examples, contexts[rival])
            figures = await contest.engine_alone(rival.replace("_", " "), prompts, plan.clients)
            sides[rival] = figures | quality(examples, contexts[rival])
        elif options.stream:
            sides[rival], _ = await contest.served(
                "triton-rag, unstreamed", examples, False, clients=plan.clients
            )
    return sides, final_prompts
