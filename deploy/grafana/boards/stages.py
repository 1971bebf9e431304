"""Time, queues and batches at each step."""

from panels import graph, quantile, rate


def mean(histogram: str, by: str) -> str:
    return f"sum by ({by}) ({rate(histogram + '_sum')}) / sum by ({by}) ({rate(histogram + '_count')})"


def step_ratio(*counters: str) -> str:
    rates = [rate(f'{counter}{{model=~"{BATCHED}"}}') for counter in counters]
    return " / ".join(f"sum by (model) ({each})" for each in rates)


TITLE = "Pipeline stages"
BATCHED = "intake|query_encoder|retriever|reranker|prompt_builder|postprocessor"
QUEUED = f"admit|admit_search|{BATCHED}"

PANELS = [
    graph(
        "Where the time goes",
        "Mean time in each stage. `admit` is the wait for the engine.",
        "s",
        {"{{stage}}": mean("rag_stage_seconds", "stage")},
        stacked=True,
    ),
    graph(
        "Stage latency, p95",
        "Of a request at `admit` and `llm`, and of a batch elsewhere.",
        "s",
        {"{{stage}}": quantile(0.95, "rag_stage_seconds", "stage")},
    ),
    graph(
        "Wait before each step",
        "Mean time in Triton's queue. If it grows, the step needs more instances.",
        "µs",
        {"{{model}}": step_ratio("nv_inference_queue_duration_us", "nv_inference_request_success")},
    ),
    graph(
        "Queue depth",
        "Requests in Triton's queue for each step.",
        "short",
        {"{{model}}": f'sum by (model) (nv_inference_pending_request_count{{model=~"{QUEUED}"}})'},
    ),
    graph(
        "Busy time",
        "For the busiest instance of each step. Near 100%, it limits throughput.",
        "percentunit",
        {"{{stage}}": "max by (stage) (" + rate(f'rag_stage_seconds_sum{{stage=~"{BATCHED}"}}') + ")"},
    ),
    graph(
        "Batch size",
        "Mean rows in a batch. It grows with load.",
        "short",
        {"{{model}}": step_ratio("nv_inference_count", "nv_inference_exec_count")},
    ),
    graph(
        "Failures by step",
        "Where requests were refused or failed.",
        "reqps",
        {"{{step}}": f"sum by (step) ({rate('rag_failures_total')})"},
        stacked=True,
    ),
    graph(
        "Host CPU and memory",
        "Of the whole machine. Steps slow down together when the CPU is full.",
        "percentunit",
        {
            "CPU {{instance}}": "nv_cpu_utilization",
            "memory {{instance}}": "nv_cpu_memory_used_bytes / nv_cpu_memory_total_bytes",
        },
    ),
]
