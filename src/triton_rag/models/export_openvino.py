"""Exports a causal language model for OpenVINO GenAI, with int8 weights."""

import sys

import openvino
from openvino_tokenizers import convert_tokenizer
from optimum.intel import OVModelForCausalLM, OVWeightQuantizationConfig
from transformers import AutoTokenizer


def main(source: str, target: str) -> None:
    int8 = OVWeightQuantizationConfig(bits=8)
    OVModelForCausalLM.from_pretrained(
        source, export=True, compile=False, quantization_config=int8
    ).save_pretrained(target)
    # Guided decoding reads the vocabulary from these.
    halves = convert_tokenizer(AutoTokenizer.from_pretrained(source), with_detokenizer=True)
    for name, half in zip(("tokenizer", "detokenizer"), halves, strict=True):
        openvino.save_model(half, f"{target}/openvino_{name}.xml")


if __name__ == "__main__":
    main(*sys.argv[1:])
