import os
import shutil

import numpy as np
import pytest

from tests.retrieval.corpus import DOCUMENTS, write_corpus
from triton_rag.errors import RagError
from triton_rag.ingest.build import build_index
from triton_rag.models.calibration import Calibration, calibrate, logit_anchors, probes, similarity_anchors
from triton_rag.models.encoder import load_encoder
from triton_rag.models.reranker import CrossEncoder, RerankerSpec, load_cross_encoder, reranker_export
from triton_rag.rag.context.confidence import is_refused
from triton_rag.rag.model import Question
from triton_rag.rag.pipeline import Rag
from triton_rag.search.catalog import Catalog
from triton_rag.settings.encoder import EncoderSettings
from triton_rag.settings.pipeline import load_pipeline
from triton_rag.settings.retrieval import RerankerSettings

PASSAGES = ["Backups run at night, and are kept for 30 days.", "The canteen serves lunch from noon."]
PAIRS = [("How long are backups kept?", passage) for passage in PASSAGES]


def test_the_recorded_anchors_are_those_of_the_reference_models(encoder):
    reference, exact = (
        probes()["reference"],
        CrossEncoder(reranker_export(RerankerSettings()).ensure(), "fp32"),
    )
    similarities = similarity_anchors(encoder.encode_queries, encoder.encode_passages)

    assert similarities == pytest.approx(reference["encoder"]["anchors"], abs=1e-3)
    assert logit_anchors(exact.score) == pytest.approx(reference["reranker"]["anchors"], abs=1e-2)


def test_the_reference_models_keep_their_own_scores(encoder):
    reranker, scores = load_cross_encoder(RerankerSettings(), None), np.float32([-0.3, 0.22, 1])

    assert (encoder.calibration(scores) == scores).all()
    assert (reranker.score(PAIRS) == reranker.logits(PAIRS)[:, 0]).all()


def test_the_map_meets_its_anchors_and_keeps_the_order_beyond_them():
    calibration = Calibration([0.7, 0.8, 0.9], [0, 0.1, 0.5])

    assert calibration([0.7, 0.8, 0.85, 0.9]) == pytest.approx([0, 0.1, 0.3, 0.5], abs=1e-5)
    assert (np.diff(calibration(np.linspace(-1, 2, 100))) > 0).all()


def test_anchors_are_measured_once_for_each_prefix(tmp_path):
    measured = []

    def measure():
        measured.append([0.1, 0.2, 0.3])
        return measured[-1]

    for prefix in ("", "", "query: "):
        assert calibrate("encoder", "other", tmp_path, measure, [prefix]).own == [0.1, 0.2, 0.3]
    assert len(measured) == 2
    assert calibrate("encoder", "other", tmp_path / "unwritable", measure).own == [0.1, 0.2, 0.3]


def test_a_model_that_cannot_read_the_probes_is_left_alone_and_named(tmp_path, capsys):
    assert calibrate("encoder", "klingon", tmp_path, lambda: [0.1, 0.5, 0.4]) == Calibration()
    assert "klingon cannot tell English answers" in capsys.readouterr().err


def test_an_encoder_whose_cosines_are_all_high_lands_on_the_reference_scale():
    e5 = load_encoder(EncoderSettings(model="intfloat/e5-small-v2"))
    questions = e5.encode_queries(["How long are backups kept?", "Which birds migrate to Africa?"])
    cosines = (questions @ e5.encode_passages(PASSAGES).T).max(axis=1)

    assert cosines.min() > 0.7
    answered, unrelated = e5.calibration(cosines)
    assert answered > 0.4 and unrelated < 0.22


@pytest.fixture
def other_reranker(tmp_path, monkeypatch):
    """An export from before calibration, under another model's name."""
    cached, settings = reranker_export(RerankerSettings()).ensure(), RerankerSettings(model="some/reranker")
    monkeypatch.setenv("TRITON_RAG_CACHE", str(tmp_path))
    folder = shutil.copytree(cached, reranker_export(settings).folder, copy_function=os.symlink)
    (folder / "reranker.json").unlink()
    (folder / "reranker.json").write_text('{"max_tokens": 512, "pad_id": 0}')
    return settings


def test_a_reranker_on_another_scale_gives_the_same_scores(other_reranker, monkeypatch):
    own_logits = CrossEncoder.logits
    expected = CrossEncoder(reranker_export(other_reranker).folder, "int8").score(PAIRS)
    monkeypatch.setattr(CrossEncoder, "logits", lambda *arguments: own_logits(*arguments) / 5 + 3)

    assert load_cross_encoder(other_reranker, None).score(PAIRS) == pytest.approx(expected, abs=0.02)


def test_a_classifier_with_several_labels_is_no_reranker(other_reranker):
    RerankerSpec(512, 0, ["yes", "no"]).save(reranker_export(other_reranker).folder)

    with pytest.raises(RagError, match=r"gives 2 scores \(yes, no\)"):
        load_cross_encoder(other_reranker, None)


def test_an_unrelated_question_is_refused_with_that_encoder_too(tmp_path):
    pipeline = load_pipeline("cpu", {"encoder": {"model": "intfloat/e5-small-v2"}})
    build_index(pipeline, "default", [write_corpus(tmp_path / "en.jsonl", DOCUMENTS)])
    rag = Rag(pipeline)
    questions = [Question(text=text) for text in ("Who designed the lighthouse?", "How do I knit a scarf?")]

    found = rag.search(Catalog(pipeline.index, rag.encoder.identity, None).get, questions)

    assert [is_refused(each, pipeline.context) for each in found] == [False, True]
