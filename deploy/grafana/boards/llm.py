"""The engines and their cards."""

from panels import graph, percentiles, quantile, rate, tile, warning_from

TITLE = "LLM and GPU"
PREFIX_HITS = f"sum({rate('rag_prefix_hit_tokens_total')}) / sum({rate('rag_prefix_query_tokens_total')})"
# The native backend reports on itself, under other names.
KV_CACHE = 'rag_kv_cache_used_ratio or nv_trt_llm_kv_cache_block_metrics{kv_cache_block_type="fraction"}'
SLOTS = 'rag_engine_slots or nv_trt_llm_request_metrics{request_type="max"}'
SLOTS_USED = 'rag_engine_slots_used or nv_trt_llm_request_metrics{request_type="active"}'

PANELS = [
    tile("Slots in use", "At 100%, new requests wait.", "percentunit", f"sum({SLOTS_USED}) / sum({SLOTS})"),
    tile(
        "KV cache", "Of the fullest engine.", "percentunit", f"max({KV_CACHE})", colors=warning_from(0.8, 0.9)
    ),
    tile(
        "Output",
        "Tokens a second, counted as each answer ends.",
        "cps",
        f"sum({rate('rag_output_tokens_sum')})",
    ),
    tile(
        "Engine restarts",
        "In the time range shown.",
        "short",
        "round(sum(increase(rag_engine_restarts_total[$__range])))",
        colors=warning_from(1, 3),
    ),
    graph(
        "Time to first token",
        "From arrival, so the queue and retrieval are in it.",
        "s",
        percentiles("rag_first_token_seconds"),
    ),
    graph(
        "Time between tokens",
        "Percentiles of each answer's mean.",
        "s",
        percentiles("rag_between_tokens_seconds"),
    ),
    graph(
        "Tokens a second",
        "Counted as each answer ends.",
        "cps",
        {
            "prompt": f"sum({rate('rag_prompt_tokens_sum')})",
            "output": f"sum({rate('rag_output_tokens_sum')})",
        },
    ),
    graph(
        "Prompt and answer length",
        "In tokens. Longer prompts delay the first token.",
        "short",
        {
            f"{kind} p{n}": quantile(n / 100, f"rag_{kind}_tokens")
            for kind in ("prompt", "output")
            for n in (50, 95)
        },
    ),
    graph(
        "Slots",
        "Answers being generated, and jobs that wait inside the engine.",
        "short",
        {"in use": f"sum({SLOTS_USED})", "waiting": "sum(rag_engine_waiting)", "slots": f"sum({SLOTS})"},
    ),
    graph(
        "KV cache use",
        "When it is full, the engine makes jobs wait or computes them again.",
        "percentunit",
        {"{{instance}} {{replica}}": KV_CACHE},
    ),
    graph(
        "Prefix cache hits",
        "The share of prompt tokens that were not computed again. Not every engine reports it.",
        "percentunit",
        {"hits": PREFIX_HITS},
    ),
    graph(
        "Engines up", "1 while an engine can answer.", "short", {"{{instance}} {{replica}}": "rag_engine_up"}
    ),
    graph(
        "GPU utilization",
        "The share of time in which a kernel ran. Empty without a GPU.",
        "percentunit",
        {"{{instance}} {{gpu_uuid}}": "nv_gpu_utilization"},
    ),
    graph(
        "GPU memory",
        "Engines reserve their KV cache at start, so high and flat is normal.",
        "bytes",
        {"used {{gpu_uuid}}": "nv_gpu_memory_used_bytes", "total {{gpu_uuid}}": "nv_gpu_memory_total_bytes"},
    ),
    graph(
        "GPU power",
        "A card at its limit lowers its clock.",
        "watt",
        {"drawn {{gpu_uuid}}": "nv_gpu_power_usage", "limit {{gpu_uuid}}": "nv_gpu_power_limit"},
    ),
]
