PIPELINE ?= cpu

# These reach commands through the environment, so that spaces, quotes and $ in them stay text.
$(foreach name,PIPELINE DOCS COLLECTION DATASET,$(eval override $(name) := $$(value $(name))))
export PIPELINE DOCS COLLECTION DATASET

RAG = exec .venv/bin/triton-rag
WITH = --pipeline "$$PIPELINE" $(ARGS)

.PHONY: help install run serve index engine eval test lint lock

help: ## List these targets. ARGS=… adds flags to any triton-rag command
	@sed -n 's/^\([a-z]*\):.*## \(.*\)/make \1\t\2/p' Makefile | expand -t 15

install: ## Install what PIPELINE needs, at pinned versions
	@scripts/install "$$PIPELINE"

run: install ## Index the sample corpus, serve, and ask one question
	@$(RAG) demo $(WITH)

serve: install ## Serve what has been indexed
	@$(RAG) serve $(WITH)

index: install ## Index DOCS=folder into COLLECTION, or rebuild from the recorded sources
	@$(RAG) index $(WITH) $${COLLECTION:+--collection "$$COLLECTION"} $${DOCS:+-- "$$DOCS"}

engine: install ## Download, export or compile the models
	@$(RAG) build $(WITH)

eval: install ## Measure answer quality on DATASET
	@$(RAG) eval $(WITH) -- "$${DATASET:?name a data set, as in make eval DATASET=folder}"

test: ## Run every test, those against the real server included
	@scripts/install cpu dev
	.venv/bin/pytest $(ARGS)

lint: ## Run ruff and mypy
	@scripts/install cpu dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

lock: ## Pin requirements/ again after a change to pyproject.toml
	@scripts/lock
