"""Fits the model that chooses a prompt's passages, and writes it into the package.

Usage: fit_selection.py DATASET…
"""

import argparse
import json
from pathlib import Path

import numpy as np
from sklearn.neural_network import MLPClassifier

from triton_rag.evaluation.dataset import load_dataset
from triton_rag.evaluation.matching import contains_answer
from triton_rag.evaluation.quality.run import open_release
from triton_rag.evaluation.quality.systems import batches
from triton_rag.rag.context.claims import MODEL_FILE, SelectionModel, contests
from triton_rag.rag.context.signs import describe
from triton_rag.rag.pipeline import Rag
from triton_rag.settings.pipeline import load_pipeline
from triton_rag.text.words import sentences, words

QUESTIONS = 500
# Several small networks are averaged, since one alone depends on its seed.
NETWORKS, UNITS = 6, 10


def labelled(example, found):
    """Yields each passage's signs, and whether it is the best-placed one to hold a part of the evidence."""
    if all(candidate.relevance is None for candidate in found.candidates):
        return
    for ranked in contests(found):
        lacking = {f" {' '.join(words(part))} " for item in example.evidence for part in sentences(item)} - {
            "  "
        }
        answered = False
        for candidate, signs in describe(found, ranked):
            text = f" {' '.join(words(candidate.searchable))} "
            held = {part for part in lacking if part in text}
            lacking -= held
            if not example.evidence and not answered and candidate.passage.doc_id in example.relevant:
                held = answered = not example.answers or contains_answer(text, example.answers)
            # The first result is always sent.
            if candidate is not ranked[0]:
                yield signs, bool(held)


def fit(sets):
    """Takes each set's labelled passages. A small set weighs more for each question, but less in all."""
    names = list(sets[0][0][0])
    inputs = np.array([[signs[name] for name in names] for rows in sets for signs, _ in rows], np.float32)
    labels = np.array([needed for rows in sets for _, needed in rows])
    weights = np.concatenate([np.full(len(rows), len(rows) ** -0.5) for rows in sets])
    mean, spread = inputs.mean(0), inputs.std(0) + 0.05
    settings = {"alpha": 0.2, "batch_size": 512, "learning_rate_init": 0.004, "max_iter": 30}
    networks = [MLPClassifier((UNITS,), random_state=seed, **settings) for seed in range(NETWORKS)]
    for network in networks:
        network.fit((inputs - mean) / spread, labels, sample_weight=weights / weights.mean())
    hidden = np.hstack([network.coefs_[0] for network in networks]) / spread[:, None]
    return SelectionModel(
        names,
        hidden=hidden,
        hidden_bias=np.hstack([network.intercepts_[0] for network in networks]) - mean @ hidden,
        output=np.hstack([network.coefs_[1][:, 0] for network in networks]) / NETWORKS,
        output_bias=np.mean([network.intercepts_[1][0] for network in networks]),
    )


def write(model):
    parts = {"signs": model.signs}
    parts |= {
        name: np.round(np.float64(value), 3).tolist() for name, value in list(model._asdict().items())[1:]
    }
    lines = ",\n".join(f" {json.dumps(name)}: {json.dumps(value)}" for name, value in parts.items())
    MODEL_FILE.write_text(f"{{\n{lines}\n}}\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="+", type=Path)
    parser.add_argument("--pipeline", default="cpu")
    arguments = parser.parse_args()
    rag, sets = Rag(load_pipeline(arguments.pipeline)), []
    for dataset in map(load_dataset, arguments.datasets):
        release = open_release(rag.pipeline, dataset, None)
        examples = [example for example in dataset.sample(1500, seed=0) if example.answerable][:QUESTIONS]
        sets.append(rows := [])
        for batch in batches(examples):
            searched = rag.search(lambda _, release=release: release, [each.question() for each in batch])
            rows += [row for both in zip(batch, searched, strict=True) for row in labelled(*both)]
        print(f"{dataset.name}: {len(examples)} questions, {len(rows)} passages")
    write(fit(sets))


if __name__ == "__main__":
    main()
