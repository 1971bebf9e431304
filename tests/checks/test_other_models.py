import numpy as np
import pytest

from tests.retrieval.corpus import passage
from triton_rag.errors import RagError
from triton_rag.models.reranker import CrossEncoder, cross_encoder_export
from triton_rag.rag.checks.checker import Checker
from triton_rag.rag.checks.model import Draft, Signs
from triton_rag.settings.pipeline import load_pipeline


def test_a_token_classifier_gives_the_worst_token_of_the_statement(tmp_path, monkeypatch):
    """LettuceDetect's architecture, with random weights that lean towards `unsupported`."""
    import torch
    from transformers import AutoTokenizer, ModernBertConfig, ModernBertForTokenClassification

    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    tokenizer.model_input_names = ["input_ids", "attention_mask"]
    ids = dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"], 0)
    shape = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    model = ModernBertForTokenClassification(
        ModernBertConfig(vocab_size=len(tokenizer), **shape, **ids)
    ).eval()
    model.classifier.bias.data[1] = 3
    model.save_pretrained(folder := tmp_path / "marker")
    tokenizer.save_pretrained(folder)
    monkeypatch.setenv("TRITON_RAG_CACHE", str(tmp_path / "cache"))

    pair = ("The office opens at nine on weekdays.", "The office opens at nine.")
    given = tokenizer(*pair, return_tensors="pt")
    logits = model(**given).logits[0].detach().numpy()[np.array(given.sequence_ids()) == 1]
    exported = CrossEncoder(cross_encoder_export(str(folder), None).ensure(), "fp32")
    assert exported.logits([pair])[0] == pytest.approx([0, max(logits[:, 1] - logits[:, 0])], abs=1e-3)
    checker = Checker(load_pipeline("cpu", {"checks": {"model": str(folder)}}))
    assert checker.check([Draft(pair[1], [passage(pair[0])], Signs())])[0].unsupported == [(0, len(pair[1]))]


def test_a_reranker_is_no_checker():
    with pytest.raises(RagError, match=r"name another checks\.model"):
        Checker(load_pipeline("cpu", {"checks": {"model": "cross-encoder/ms-marco-MiniLM-L6-v2"}})).warm_up()
