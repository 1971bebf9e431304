"""Tiny models of each family, with random weights, against sentence-transformers' own results."""

from collections import Counter

import numpy as np
import pytest

from triton_rag.models.encoder import Encoder, EncoderSpec
from triton_rag.models.onnx_session import graph_file
from triton_rag.models.reranker import CrossEncoder
from triton_rag.settings.encoder import EncoderSettings

TEXTS = ["Hi", "How long are nightly backups kept?", "Ünïcode, 漢字 and  CAPITALS ", "far too long " * 200]
PAIRS = [(TEXTS[1], text) for text in TEXTS]
FAMILIES = {
    "bert": {},
    "modernbert": {"local_attention": 16, "global_rope_theta": 500.0, "global_attn_every_n_layers": 2},
    "deberta-v2": {
        "relative_attention": True,
        "position_buckets": 16,
        "pos_att_type": ["p2c", "c2p"],
        "share_att_key": True,
    },
}


def checkpoint(folder, family, head=None):
    """Saves a model of two layers. `head` is the labels of its classifier, if it has one."""
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(EncoderSettings().model, model_max_length=96)
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 2, "num_hidden_layers": 2}
    tokens = {f"{name}_token_id": 0 for name in ("pad", "bos", "eos", "cls", "sep")}
    config = transformers.AutoConfig.for_model(
        family, vocab_size=len(tokenizer), initializer_range=0.2, **sizes, **tokens, **FAMILIES[family]
    )
    if head:
        config.id2label = dict(enumerate(head))
    torch.manual_seed(0)
    kind = transformers.AutoModelForSequenceClassification if head else transformers.AutoModel
    kind.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def exported(exporter, source, folder):
    folder.mkdir()
    exporter.main(str(source), folder)
    return folder


def operators(graph):
    import onnx

    return Counter(node.op_type for node in onnx.load(graph).graph.node)


@pytest.mark.parametrize("family", FAMILIES)
def test_an_encoder_with_every_pooling_and_a_dense_layer(family, tmp_path):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Dense, Normalize, Pooling, Transformer

    from triton_rag.models import export_encoder

    poolings = ("cls", "mean", "max", "mean_sqrt_len_tokens", "weightedmean", "lasttoken")
    backbone = Transformer(checkpoint(tmp_path / "backbone", family))
    layers = [backbone, Pooling(32, pooling_mode=poolings), Dense(32 * len(poolings), 24), Normalize()]
    model = SentenceTransformer(modules=layers, device="cpu")
    model.save(str(tmp_path / "model"))

    folder = exported(export_encoder, tmp_path / "model", tmp_path / "export")

    ours = Encoder(folder, EncoderSpec.load(folder), "", query_precision="fp16")
    assert ours.encode_passages(TEXTS) == pytest.approx(model.encode(TEXTS), abs=1e-4)
    assert ours.encode_queries(TEXTS) == pytest.approx(model.encode(TEXTS), abs=2e-2)
    assert operators(graph_file(folder, "fp16"))["Attention"] == (2 if family == "bert" else 0)


@pytest.mark.parametrize(
    ("family", "labels"),
    [("bert", ["relevance"]), ("modernbert", ["relevance"]), ("deberta-v2", ["no", "yes", "maybe"])],
)
def test_a_cross_encoder_with_the_head_of_transformers(family, labels, tmp_path):
    from triton_rag.models import export_reranker

    source = checkpoint(tmp_path / "model", family, labels)

    folder = exported(export_reranker, source, tmp_path / "export")

    assert CrossEncoder(folder, "fp32").labels == labels
    check_logits(folder, source)
    fp16 = operators(graph_file(folder, "fp16"))
    assert fp16["PackedAttention"] == (2 if family == "bert" else 0)
    assert not fp16["If"]


def test_a_reranker_whose_head_is_in_sentence_transformers_modules(tmp_path):
    import sentence_transformers
    import torch
    from sentence_transformers.sentence_transformer.modules import Dense, LayerNorm, Pooling, Transformer

    from triton_rag.models import export_reranker

    layers = [
        Transformer(checkpoint(tmp_path / "backbone", "modernbert")),
        Pooling(32, pooling_mode="cls"),
        Dense(32, 32, bias=False, activation_function=torch.nn.GELU()),
        LayerNorm(32),
        Dense(32, 1, activation_function=torch.nn.Identity(), module_output_name="scores"),
    ]
    sentence_transformers.CrossEncoder(modules=layers, device="cpu").save(str(tmp_path / "model"))

    check_logits(exported(export_reranker, tmp_path / "model", tmp_path / "export"), tmp_path / "model")


def check_logits(folder, source):
    import sentence_transformers
    import torch

    original = sentence_transformers.CrossEncoder(str(source), device="cpu")
    expected = original.predict(PAIRS, activation_fn=torch.nn.Identity()).reshape(len(PAIRS), -1)
    assert np.ptp(expected[:, 0]) > 0.05
    assert CrossEncoder(folder, "fp32").logits(PAIRS) == pytest.approx(expected, abs=1e-3)
    assert CrossEncoder(folder, "int8").logits(PAIRS) == pytest.approx(expected, abs=0.5)


def test_a_model_without_a_trained_head_is_no_reranker(tmp_path):
    from triton_rag.models import export_reranker

    with pytest.raises(SystemExit, match="no trained head"):
        exported(export_reranker, checkpoint(tmp_path / "model", "bert"), tmp_path / "export")


def test_a_sentencepiece_tokenizer_keeps_its_normalization(tmp_path):
    from types import SimpleNamespace

    from transformers import AutoTokenizer

    from triton_rag.models import hub
    from triton_rag.models.encoder import plain_tokenizer
    from triton_rag.models.export_graphs import write_tokenizer

    source = hub.download("cross-encoder/nli-deberta-v3-xsmall", None, only=["*token*", "config.json"])
    write_tokenizer(SimpleNamespace(tokenizer=AutoTokenizer.from_pretrained(source)), tmp_path)

    tokenizer = plain_tokenizer(tmp_path)
    assert tokenizer.encode("ﬁve\xa0days").ids == tokenizer.encode("five days").ids
