"""One module for each model in model_repository/. None of them imports Triton."""
