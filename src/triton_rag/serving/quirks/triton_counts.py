"""Reads Triton's own counts of each model's requests from its metrics port."""

import contextlib
import http.client
import re
from collections import Counter, defaultdict

from triton_rag.settings.server import ServerSettings

_SERIES = re.compile(
    r"\nnv_inference_(pending_request_count|exec_count|request_failure)"
    r'\{(?:gpu_uuid="[^"]*",)?model="([^"]*)",(?:reason="(\w+)",)?.*\} (\S+)'
)
_NAMES = {"pending_request_count": "pending", "exec_count": "batches"}


def read_triton_counts(server: ServerSettings) -> defaultdict[str, Counter[str]]:
    """Returns `pending`, `batches` and the failures by Triton's reason, for each model.

    The reasons include `REJECTED` (a queue timeout), `CANCELED` and `BACKEND`. Errors that a step returns
    are not counted. Raises OSError if Triton does not answer.
    """
    connection = http.client.HTTPConnection(server.local_host, server.metrics_port, timeout=2)
    try:
        with contextlib.closing(connection):
            connection.request("GET", "/metrics")
            text = connection.getresponse().read().decode()
    except http.client.HTTPException as error:
        raise ConnectionError(error) from None
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for series, model, reason, value in _SERIES.findall(text):
        counts[model][reason or _NAMES.get(series, "")] += int(float(value))
    return counts
