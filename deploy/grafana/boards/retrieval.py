"""What is being served, and how often it holds no answer."""

from panels import graph, quantile, rate, tile, warning_from

TITLE = "Retrieval and index"
UNANSWERED = rate('rag_answers_total{finish_reason="no_answer"}')
QUESTIONS = rate('rag_answers_total{route=~"rag_pipeline|rag_stream"}')

PANELS = [
    tile(
        "Releases",
        "How many servers serve each release.",
        "short",
        "count by (collection, release) (max without (worker) (rag_index_release_info))",
        legend="{{collection}} {{release}}",
        span=8,
    ),
    tile(
        "Release age",
        "Since the oldest release being served was built.",
        "s",
        "time() - min by (collection) (rag_index_created_timestamp_seconds)",
        legend="{{collection}}",
        colors=warning_from(7 * 86400, 30 * 86400),
        span=8,
    ),
    tile(
        "Servers behind",
        "Servers that have not taken up the live release.",
        "short",
        "sum by (collection) (max without (worker) (rag_index_behind))",
        legend="{{collection}}",
        colors=[(None, "green"), (1, "red")],
        span=8,
    ),
    graph(
        "No-answer rate",
        "Questions for which no passage was good enough. A jump after a release points at the index.",
        "percentunit",
        {"no answer": f"sum({UNANSWERED}) / sum({QUESTIONS})"},
    ),
    graph(
        "Retrieval latency, p95",
        "Of a batch in each step.",
        "s",
        {
            "{{stage}}": quantile(
                0.95, "rag_stage_seconds", "stage", 'stage=~"query_encoder|retriever|reranker"'
            )
        },
    ),
    graph(
        "Documents",
        "In the release being served.",
        "short",
        {"{{collection}}": "max by (collection) (rag_index_documents)"},
    ),
    graph(
        "Passages",
        "In the release being served.",
        "short",
        {"{{collection}}": "max by (collection) (rag_index_passages)"},
    ),
]
