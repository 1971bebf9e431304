"""Shows a benchmark's report as a table and a plot."""

from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

_COLUMNS = {
    "requests_per_s": "req/s",
    "tokens_per_s": "tokens/s",
    "latency_ms": "latency ms p50/95/99",
    "first_token_ms": "first token ms",
    "between_tokens_ms": "between tokens ms",
    "errors": "errors",
    "mean_prompt_tokens": "prompt tokens",
    "prefix_hit_rate": "prefix hits",
    "mean_events": "events",
    "complete": "complete",
    "right": "right",
    "right_answers_per_s": "right/s",
}


def print_report(report: dict[str, Any]) -> None:
    console, llm = Console(markup=False, highlight=False, width=210), report["llm"]
    console.print(
        f"{report['dataset']} on {report['machine']}\n"
        f"{llm['engine']}, {llm['model']} with {'random' if llm['random_weights'] else 'real'} weights"
        f"{' in FP8' * (llm['precision'] == 'fp8')}, "
        f"prefix caching {'on' if llm['prefix_caching'] else 'off'}, "
        f"{'' if llm['ignore_end_tokens'] else 'up to '}{report['max_tokens']} tokens out"
        f"{', streamed through the gateway' if report['streamed'] else ''}\n"
        f"Checks {' and '.join(report['checks']) or 'off'}, effort {report['effort']}, "
        + (f"in a steady state of {steady:g} s" if (steady := report["steady_seconds"]) else "in a burst")
    )
    table = Table("", *_COLUMNS.values(), box=box.SIMPLE_HEAD)
    for name, figures in _rows(report):
        table.add_row(name, *(_cell(figures.get(key)) for key in _COLUMNS))
    console.print(table)
    loaded = report["rounds"][0]["triton_rag"]
    for name, figures in (("one client", report["one_client"]), ("under load", loaded)):
        stages = ", ".join(f"{stage} {_cell(times['p50'])}" for stage, times in figures["stages_ms"].items())
        console.print(f"Median ms by stage, {name}: {stages}")
    for figure, key in (("latency", "target"), ("first token", "first_token_target")):
        target, rate = report[f"{key}_p95_ms"], report[f"highest_rate_within_{key}"]
        held = f"{_cell(rate)} requests/s" if rate else "none"
        console.print(f"Highest rate tried with p95 {figure} within {_cell(target)} ms: {held}")
    console.print(f"Reranked RAG sends its top {report['reranked_k']}")
    for sides in report["rounds"]:
        if tried := sides.get("reranked_rag", {}).get("right_by_k"):
            shares = ", ".join(f"{k}: {_cell(share)}" for k, share in sorted(tried.items()))
            none = max(tried.values()) < sides["triton_rag"]["right"]
            console.print(f"Right answers by k: {shares}{'; none gets as many as triton-rag' * none}")
    for name, (low, high) in report["spread"].items():
        console.print(
            f"{name}: {_cell(report[name])}" + (f" ({_cell(low)} to {_cell(high)})" if low < high else "")
        )


def save_plot(report: dict[str, Any], file: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.subplots()
    at_rates = [run for run in report["at_rates"] if run["errors"] < run["requests"]]
    for rank in ("p50", "p95") if at_rates else ():
        rates, latencies = zip(*((r["offered_per_s"], r["latency_ms"][rank]) for r in at_rates), strict=True)
        axes.plot(rates, latencies, marker=".", label=f"triton-rag at a fixed rate, {rank}")
    for (side, run), marker in zip(report["rounds"][0].items(), "osD^v<>", strict=False):
        label = f"{side.replace('_', ' ')}, {report['clients']} clients, p95"
        axes.plot(run["requests_per_s"], run["latency_ms"]["p95"], marker, label=label)
    axes.axhline(report["target_p95_ms"], color="grey", linestyle=":", label="latency target")
    axes.set(xlabel="requests/s", ylabel="latency, ms", xlim=(0, None), ylim=(0, None))
    axes.set_title(f"{report['dataset']}\non {report['machine']}", fontsize=9, parse_math=False)
    axes.legend(fontsize=8)
    figure.savefig(file, dpi=110)


def _rows(report: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    rows = [(f"triton-rag, {key.replace('_', ' ')}", report[key]) for key in ("first_request", "one_client")]
    rows += [(f"triton-rag at {_cell(run['offered_per_s'])}/s", run) for run in report["at_rates"]]
    for each in report["rounds"]:
        rows += [
            (f"{side.replace('_', ' ')}, {report['clients']} clients", run) for side, run in each.items()
        ]
    return rows + (
        [("plain rag on transformers", report["transformers"])] if "transformers" in report else []
    )


def _cell(value: Any) -> str:
    if isinstance(value, dict):
        return "/".join(map(_cell, value.values()))
    return "-" if value is None else f"{value:.0f}" if value >= 100 else f"{value:.3g}"
