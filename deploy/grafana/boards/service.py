"""Is it healthy, and if not, which stage is slow?"""

from panels import graph, percentiles, quantile, rate, tile, warning_from


def failures(causes: str) -> str:
    series = f'rag_failures_total{{cause=~"{causes}"}}'
    return f"sum({rate(series)})"


TITLE = "Service level"
ALL_UP = [(None, "red"), (0.01, "orange"), (1, "green")]
ANSWERS = rate("rag_answers_total")
REQUESTS = f"(sum({ANSWERS}) + {failures('.+')})"
QUEUED = 'sum(nv_inference_pending_request_count{model="admit"}) + sum(rag_admit_waiting)'

PANELS = [
    tile(
        "Servers up",
        "The share of servers that Prometheus reaches.",
        "percentunit",
        'avg(up{job="triton-rag"})',
        colors=ALL_UP,
    ),
    tile(
        "Engines up",
        "The share of LLM engines that can answer.",
        "percentunit",
        "avg(rag_engine_up)",
        colors=ALL_UP,
    ),
    tile(
        "Errors",
        "The share of requests lost to a fault of ours.",
        "percentunit",
        f"{failures('internal|engine_down')} / {REQUESTS}",
        colors=warning_from(0.001, 0.02),
    ),
    tile(
        "Refused",
        "The share of requests turned away for lack of capacity.",
        "percentunit",
        f"{failures('queue_full|queue_timeout|search_full|timeout')} / {REQUESTS}",
        colors=warning_from(0.001, 0.05),
    ),
    tile("Requests", "Answered, refused and failed, on all routes.", "reqps", REQUESTS),
    tile(
        "First token, p95",
        "From arrival, so the queue and retrieval are in it.",
        "s",
        quantile(0.95, "rag_first_token_seconds"),
        colors=warning_from(5, 10),
    ),
    tile("Backlog", "Requests that wait for the engine.", "short", QUEUED, colors=warning_from(1, 50)),
    tile(
        "Slowest stage, p95",
        "Before and after generation. `admit` is the wait for the engine.",
        "s",
        "topk(1, " + quantile(0.95, "rag_stage_seconds", "stage", 'stage!="llm"') + " >= 0)",
        legend="{{stage}}",
    ),
    graph(
        "Answers",
        "By route. A request counts once for each row.",
        "reqps",
        {"{{route}}": f"sum by (route) ({ANSWERS})"},
        stacked=True,
    ),
    graph(
        "Refusals and failures",
        "By cause. The runbook says what each one means.",
        "reqps",
        {"{{cause}}": f"sum by (cause) ({rate('rag_failures_total')})"},
        stacked=True,
    ),
    graph(
        "Latency, p95",
        "From arrival to the whole answer.",
        "s",
        {"{{route}}": quantile(0.95, "rag_request_seconds", "route")},
    ),
    graph(
        "Time to first token",
        "From arrival, so the queue and retrieval are in it.",
        "s",
        percentiles("rag_first_token_seconds"),
    ),
    graph(
        "How answers end",
        "`length` and `timeout` are answers that were cut short.",
        "reqps",
        {"{{finish_reason}}": f"sum by (finish_reason) ({ANSWERS})"},
        stacked=True,
    ),
    graph(
        "Backlog and tickets",
        "A request waits while every ticket is in use.",
        "short",
        {"waiting": QUEUED, "tickets in use": "sum(rag_tickets_used)", "tickets": "sum(rag_tickets)"},
    ),
]
