"""Exports a causal language model for OpenVINO GenAI, with int8 weights."""

import sys

from optimum.intel import OVModelForCausalLM, OVWeightQuantizationConfig


def main(source: str, target: str) -> None:
    int8 = OVWeightQuantizationConfig(bits=8)
    OVModelForCausalLM.from_pretrained(
        source, export=True, compile=False, quantization_config=int8
    ).save_pretrained(target)


if __name__ == "__main__":
    main(*sys.argv[1:])
