"""DeBERTa's attention, in a form that traces to a small graph.

Traced as transformers has it, each layer projects and copies its constant positions, and works out their
scale on the CPU. On a GPU that is shared with the LLM, each such round trip waits for a turn.
"""

from functools import partial
from typing import Any

import torch
from transformers.models.deberta_v2.modeling_deberta_v2 import DebertaV2Encoder


@torch.no_grad()
def simplify_attention(network: torch.nn.Module) -> None:
    """Leaves any other model alone, as well as a DeBERTa that counts positions in another way than v3."""
    for encoder in (each for each in network.modules() if isinstance(each, DebertaV2Encoder)):
        for own in (layer.attention.self for layer in encoder.layer):
            if own.relative_attention and own.share_att_key and {*own.pos_att_type} == {"c2p", "p2c"}:
                own.query_proj.weight *= (scale := (3 * own.attention_head_size) ** -0.5)
                own.query_proj.bias *= scale
                positions, heads = encoder.get_rel_embedding(), (own.num_attention_heads, -1)
                own.position_keys, own.position_queries = (
                    torch.nn.Parameter(project(positions).unflatten(1, heads).transpose(0, 1).contiguous())
                    for project in (own.key_proj, own.query_proj)
                )
                own.forward = partial(_attend, own)


def _attend(own: Any, states: Any, mask: Any, *_: Any, relative_pos: Any, **__: Any) -> tuple[Any, None]:
    # What comes of the mask and the distances is the same in each layer, so ONNX Runtime works it out once.
    rows, length, heads, span = mask.size(0), mask.size(2), own.num_attention_heads, own.pos_ebd_size
    zeros = torch.cat([mask * 0] * heads, 1)
    ahead, back = ((span + sign * relative_pos).clamp(0, 2 * span - 1) + zeros for sign in (1, -1))
    query, key, value = (
        project(states).view(rows, length, heads, -1).transpose(1, 2)
        for project in (own.query_proj, own.key_proj, own.value_proj)
    )
    # The constants stand on the left, where they are not quantized.
    scores = query @ key.transpose(2, 3) + (own.position_queries @ key.transpose(2, 3)).gather(2, ahead)
    scores += (own.position_keys @ query.transpose(2, 3)).gather(2, back).transpose(2, 3)
    odds = scores.masked_fill(mask == 0, torch.finfo(scores.dtype).min).softmax(3)
    return (odds @ value).transpose(1, 2).reshape(rows, length, -1), None
