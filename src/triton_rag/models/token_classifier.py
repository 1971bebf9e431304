"""Makes a model that marks unsupported tokens, such as LettuceDetect's, score a pair of texts as a whole."""

import sys
from typing import Any

import torch
from transformers import AutoModelForTokenClassification, AutoTokenizer

from triton_rag.models import export_graphs as graphs

LABELS = ("supported", "unsupported")
# It is within fp16's range.
_NEVER = -1e4


class WorstToken(graphs.Network):
    """Gives the logit of the second text's least supported token."""

    def __init__(self, source: str) -> None:
        torch.nn.Module.__init__(self)
        self.model = AutoModelForTokenClassification.from_pretrained(source, **graphs.LOADING).eval()
        self.tokenizer, self.config = AutoTokenizer.from_pretrained(source), self.model.config
        if self.config.num_labels != len(LABELS) or self.tokenizer.sep_token_id is None:
            sys.exit("a token classifier needs a separator, and two labels: supported, then unsupported")
        typed = ["token_type_ids"] * (getattr(self.config, "type_vocab_size", 0) > 1)
        self.inputs, self.output = ["input_ids", "attention_mask", *typed], "scores"

    def forward(self, *tensors: Any) -> Any:
        features = dict(zip(self.inputs, tensors, strict=True))
        logits, separators = (
            self.model(**features).logits.float(),
            features["input_ids"] == self.tokenizer.sep_token_id,
        )
        in_second_text = (separators.long().cumsum(1) > 0) & ~separators & (features["attention_mask"] > 0)
        worst = (logits[..., 1] - logits[..., 0]).masked_fill(~in_second_text, _NEVER).amax(1)
        return torch.stack([torch.zeros_like(worst), worst], 1)
