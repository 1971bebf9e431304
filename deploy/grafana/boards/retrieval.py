"""What is being served, how often it holds no answer, and what users think of the answers."""

from panels import graph, quantile, rate, tile, warning_from

TITLE = "Retrieval and index"
UNANSWERED = rate('rag_answers_total{finish_reason="no_answer"}')
DOUBTED = rate('rag_confidence_total{confidence="low"}')
QUESTIONS = rate('rag_answers_total{route=~"rag_pipeline|rag_stream"}')


def in_range(series: str) -> str:
    """Ratings are too rare for a rate over a few seconds, so they are counted over the dashboard's range."""
    return f"sum(increase({series}[$__range]))"


def share_of_verdicts(names: str) -> str:
    chosen = rate(f'rag_verdicts_total{{verdict=~"{names}"}}')
    return f"sum by (verdict) ({chosen}) / scalar(sum({rate('rag_verdicts_total')}))"


RATINGS = in_range("rag_feedback_total")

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
    tile(
        "Last sync",
        "Since `index` last ran to its end.",
        "s",
        "time() - max by (collection) (rag_index_last_sync_timestamp_seconds)",
        legend="{{collection}}",
        colors=warning_from(30 * 3600, 54 * 3600),
        span=12,
    ),
    tile(
        "Unreadable files",
        "Those that the last run of `index` could not read. `triton-rag status` names them.",
        "short",
        "max by (collection) (rag_index_problems)",
        legend="{{collection}}",
        colors=[(None, "green"), (1, "orange")],
        span=12,
    ),
    tile(
        "Thumbs down",
        "The share of ratings in this time range. `triton-rag questions --rating down` lists them.",
        "percentunit",
        in_range('rag_feedback_total{rating="down"}') + f" / {RATINGS}",
        colors=warning_from(0.25, 0.5),
        span=8,
    ),
    tile(
        "Answers rated",
        "Ratings for each question in this time range.",
        "percentunit",
        f"{RATINGS} / {in_range('rag_confidence_total')}",
        span=8,
    ),
    tile(
        "Low confidence",
        "The share of questions in this time range that were refused, or answered from weak evidence.",
        "percentunit",
        in_range('rag_confidence_total{confidence="low"}') + f" / {in_range('rag_confidence_total')}",
        span=8,
    ),
    graph(
        "Feedback",
        "Ratings in the hour before each point.",
        "short",
        {"{{rating}}": "sum by (rating) (increase(rag_feedback_total[1h]))"},
        stacked=True,
    ),
    graph(
        "Low-confidence rate",
        "Questions that were refused, or answered from weak evidence. They show what the documents lack.",
        "percentunit",
        {"low confidence": f"sum({DOUBTED}) / sum({rate('rag_confidence_total')})"},
    ),
    graph(
        "No-answer rate",
        "Questions that were refused or held back. A jump after a release points at the index.",
        "percentunit",
        {"no answer": f"sum({UNANSWERED}) / sum({QUESTIONS})"},
    ),
    graph(
        "Held-back answers",
        "Questions that got no answer, by the reason. `triton-rag questions --gaps` groups them.",
        "percentunit",
        {"{{verdict}}": share_of_verdicts("uncovered|unsupported|declined")},
        stacked=True,
    ),
    graph(
        "Unsupported and doubtful answers",
        "Answers that went out with low confidence, by the reason.",
        "percentunit",
        {"{{verdict}}": share_of_verdicts("partly_unsupported|doubtful|unreadable")},
        stacked=True,
    ),
    graph(
        "Further steps",
        "Searches, lists and table queries for each question. Each one costs time, and most cost tokens.",
        "short",
        {"{{tool}}": f"sum by (tool) ({rate('rag_steps_total')}) / scalar(sum({QUESTIONS}))"},
        stacked=True,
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
