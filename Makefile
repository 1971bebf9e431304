# These reach commands through the environment, so that spaces, quotes and $ in them stay text.
$(foreach name,PIPELINE DOCS COLLECTION DATASET,$(eval override $(name) := $$(value $(name))))
export PIPELINE DOCS COLLECTION DATASET

RAG = exec .venv/bin/triton-rag
# Without PIPELINE no flag is passed, so that `index` can tell a forgotten pipeline from a chosen one.
WITH = $${PIPELINE:+--pipeline "$$PIPELINE"} $(ARGS)
# The other folders have few such tests, and take long to import.
FAST = client documents evaluation feedback generation index launch lifecycle manual retrieval serving settings sources

.PHONY: help install run serve index engine eval bench test test-fast test-cluster soak lint lock

help: ## List these targets. ARGS=… adds flags to any triton-rag command
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/make \1\t\2/p' Makefile | expand -t 20

install: ## Install what PIPELINE needs, at pinned versions
	@scripts/install "$${PIPELINE:-cpu}"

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

bench: install ## Measure speed on DATASET, beside three rivals
	@$(RAG) bench $(WITH) -- "$${DATASET:?name a data set, as in make bench DATASET=folder}"

test: ## Run the tests, those against the real server included
	@scripts/install cpu dev
	.venv/bin/pytest -m "not cluster" --numprocesses 2 --dist loadgroup $(ARGS)

test-fast: ## Run the tests that need no server or model, within a minute
	@scripts/install cpu dev
	.venv/bin/pytest -q -p tests.fast -m "not cluster" --numprocesses 2 --dist loadfile $(FAST:%=tests/%) \
		--ignore tests/documents/test_ocr.py $(ARGS)

test-cluster: ## Run the tests that start two servers or a Ray cluster
	@scripts/install cpu dev
	.venv/bin/pytest -m cluster $(ARGS)

soak: ## Mix 100,000 requests with disconnects, writes, index swaps and faults
	@scripts/install cpu dev
	.venv/bin/python -m tests.soak $(ARGS)

lint: ## Run ruff, mypy and the check of the packages' layers
	@scripts/install cpu dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-logo

lock: ## Pin requirements/ again after a change to pyproject.toml
	@scripts/lock
