"""Answer questions from documents on one Triton server. Only the names in `__all__` are public."""

import os

# These libraries report usage unless told otherwise before their import. Child processes inherit this.
os.environ.update(
    OPENVINO_TELEMETRY_OPTOUT="1",
    ORT_DISABLE_TELEMETRY="1",
    VLLM_NO_USAGE_STATS="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    RAY_USAGE_STATS_ENABLED="0",
    DO_NOT_TRACK="1",
)

__all__: list[str] = []
