"""Whether the sources cover a question, whether they support its answer, and what follows from both."""
