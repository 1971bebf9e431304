"""`triton-rag bench`: the served pipeline against its rivals, in one run."""
