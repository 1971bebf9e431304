import os
import shutil

import numpy as np
import pytest

from triton_rag.errors import RagError
from triton_rag.gpus import visible_gpus
from triton_rag.models.encoder import Encoder, encoder_export, load_encoder
from triton_rag.models.onnx_session import graph_file, open_session
from triton_rag.settings.encoder import EncoderSettings

TEXTS = ["Hi", "How long are nightly backups kept?", "Ünïcode, 漢字 and  CAPITALS ", "far too long " * 200]


def original(name):
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(name, device="cpu")


def cosines(ours, theirs):
    return (ours * theirs).sum(axis=1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1)


@pytest.fixture(scope="module")
def minilm():
    return original(EncoderSettings().model)


def test_the_default_encoder_agrees_with_sentence_transformers(encoder, minilm):
    vectors = encoder.encode_queries(TEXTS)

    assert cosines(vectors, minilm.encode(TEXTS)).min() >= 0.999
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-5)
    assert encoder.spec.max_tokens == minilm.max_seq_length == 256


@pytest.mark.parametrize("gpu", [None, 0])
def test_the_fused_graph_agrees_with_fp32(encoder, gpu):
    if gpu is not None and not visible_gpus():
        pytest.skip("there is no GPU")
    folder = encoder_export(EncoderSettings()).ensure()
    if not graph_file(folder, "fp16").exists():
        pytest.skip("the cached export has no fused graph")
    fused, exact = Encoder(folder, encoder.spec, "", gpu, "fp16"), encoder.encode_queries(TEXTS)

    assert cosines(fused.encode_queries(TEXTS), exact).min() >= 0.9999
    assert np.abs(fused.encode_queries(TEXTS) - fused.encode_passages(TEXTS)).max() > 0
    assert fused.identity.fingerprint == encoder.identity.fingerprint


def test_pooling_layers_length_and_prefixes_follow_the_model(minilm, encoder, tmp_path, monkeypatch):
    """A folder that differs from the default in every way at once."""
    import torch
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Dense, Pooling, Transformer

    torch.manual_seed(0)
    backbone = Transformer(EncoderSettings().model, max_seq_length=48, config_kwargs={"num_hidden_layers": 1})
    model = SentenceTransformer(
        modules=[backbone, Pooling(384, pooling_mode=("cls", "max"), include_prompt=False), Dense(768, 32)],
        prompts={"query": "Find the text that answers: ", "document": "Text: "},
        similarity_fn_name="dot",
        device="cpu",
    )
    model.save(str(tmp_path / "my model"))
    monkeypatch.setenv("TRITON_RAG_CACHE", str(tmp_path / "cache"))

    ours = load_encoder(EncoderSettings(model=str(tmp_path / "my model")))

    assert ours.encode_queries(TEXTS) == pytest.approx(model.encode_query(TEXTS), abs=1e-3)
    assert ours.encode_passages(TEXTS) == pytest.approx(model.encode_document(TEXTS), abs=1e-3)
    [fused] = (tmp_path / "cache").rglob("model.fp16.onnx")
    in_fp16 = Encoder(fused.parent, ours.spec, "", query_precision="fp16").encode_queries(TEXTS)
    assert cosines(in_fp16, model.encode_query(TEXTS)).min() >= 0.999
    assert ours.passage_token_limit == 48 - 4
    assert ours.identity.fingerprint != encoder.identity.fingerprint


def test_only_a_passage_prefix_changes_the_identity(encoder):
    for_queries = load_encoder(EncoderSettings(query_prefix="query: "))

    assert for_queries.identity == encoder.identity
    assert for_queries.encode_queries(["x"]) == pytest.approx(encoder.encode_passages(["query: x"]))
    assert load_encoder(EncoderSettings(passage_prefix="passage: ")).identity != encoder.identity


def test_a_gpu_that_cannot_be_used_is_an_error():
    with pytest.raises(RagError, match="GPU 63"):
        load_encoder(EncoderSettings(gpus=(63,))).encode_queries(["x"])


def test_an_export_without_the_fused_graph_still_serves_a_gpu(tmp_path, monkeypatch):
    cached = encoder_export(EncoderSettings()).ensure()
    monkeypatch.setenv("TRITON_RAG_CACHE", str(tmp_path))
    folder = encoder_export(EncoderSettings()).folder
    shutil.copytree(cached, folder, ignore=shutil.ignore_patterns("*.fp16.*"), copy_function=os.symlink)
    monkeypatch.setattr("triton_rag.models.encoder.open_session", lambda graph, *_: open_session(graph, None))

    assert load_encoder(EncoderSettings(gpus=(0,))).encode_queries(TEXTS).shape == (len(TEXTS), 384)
    # Where released versions keep it.
    assert folder.name == "sentence-transformers_all-MiniLM-L6-v2-c412b88f78fa"


def test_each_revision_has_its_own_export():
    assert encoder_export(EncoderSettings(revision="abc")).folder != encoder_export(EncoderSettings()).folder


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(RagError, match="absent does not exist"):
        load_encoder(EncoderSettings(model=str(tmp_path / "absent")))
