"""`triton-rag bench`: the served pipeline against three rivals, in one run."""
