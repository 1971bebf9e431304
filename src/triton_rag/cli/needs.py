"""Tells scripts/install what a pipeline needs: `cpu` or `gpu`, then the engine to install, if any."""

import sys

from triton_rag.errors import RagError
from triton_rag.settings.pipeline import load_pipeline

if __name__ == "__main__":
    try:
        pipeline = load_pipeline(sys.argv[1])
    except RagError as error:
        sys.exit(f"triton-rag: {error}")
    on_gpu = pipeline.encoder.gpus or pipeline.index.gpus or pipeline.reranker.gpus or pipeline.checker_gpus
    print("gpu" if on_gpu else "cpu", "" if pipeline.llm.python else pipeline.llm.engine)
