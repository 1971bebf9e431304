"""Stands in for the tensorrtllm backend, as a Python-based Triton backend of that name.

It has the real one's tensors, parameters and habits: it echoes the prompt, has a beam axis, takes one row,
knows no end token that it is not given, leaves a stop word in, and answers after `execute` has returned.
It says what the question's script says, as the scripted engine does.
"""

import json
import os
import re
import threading
from pathlib import Path

import numpy as np
import triton_python_backend_utils as pb_utils
from tokenizers import Tokenizer

_SCALARS = {
    "TYPE_INT32": "input_lengths request_output_len end_id pad_id runtime_top_k min_tokens beam_width",
    "TYPE_FP32": "temperature runtime_top_p repetition_penalty presence_penalty frequency_penalty",
    "TYPE_UINT64": "seed",
    "TYPE_BOOL": "streaming stop exclude_input_in_output",
}
_TENSORS = {name: (kind, [1]) for kind, names in _SCALARS.items() for name in names.split()} | {
    "input_ids": ("TYPE_INT32", [-1]),
    "stop_words_list": ("TYPE_INT32", [2, -1]),
    "output_ids": ("TYPE_INT32", [-1, -1]),
    "sequence_length": ("TYPE_INT32", [-1]),
}
_FLAGS = ("True", "true", "TRUE", "1", "False", "false", "FALSE", "0")
_REQUIRED = {
    "gpt_model_type": lambda value: value in ("inflight_batching", "inflight_fused_batching"),
    "gpt_model_path": lambda value: Path(value, "rank0.engine").is_file(),
    "tokenizer_dir": lambda _: True,
    "xgrammar_tokenizer_info_path": lambda _: True,
    "guided_decoding_backend": lambda _: True,
}
_OPTIONAL = {
    "batch_scheduler_policy": lambda value: value in ("max_utilization", "guaranteed_no_evict"),
    "kv_cache_free_gpu_mem_fraction": lambda value: 0 < float(value) < 1,
    "max_tokens_in_paged_kv_cache": lambda value: 0 < int(value) < 2**31,
    "cuda_graph_cache_size": str.isdigit,
    "gpu_device_ids": lambda value: re.fullmatch(r"\d+([,;]\d+)*", value),
    **dict.fromkeys(
        ["enable_kv_cache_reuse", "enable_chunked_context", "cuda_graph_mode", "exclude_input_in_output"],
        _FLAGS.__contains__,
    ),
}


class TritonPythonModel:
    def initialize(self, args):
        config = json.loads(args["model_config"])
        for tensor in config["input"] + config["output"]:
            assert (tensor["data_type"], tensor["dims"]) == _TENSORS[tensor["name"]], tensor
        parameters = {key: value["string_value"] for key, value in config["parameters"].items()}
        assert _REQUIRED.keys() <= parameters.keys()
        for key, value in parameters.items():
            assert (_REQUIRED | _OPTIONAL)[key](value), (key, value)
        self._echo = parameters.get("exclude_input_in_output", "0") in _FLAGS[4:]
        self._tokenizer = Tokenizer.from_file(os.environ["TEST_TOKENIZER"])

    def execute(self, requests):
        for request in requests:
            inputs = {tensor.name(): tensor.as_numpy().tolist() for tensor in request.inputs()}
            assert len(inputs["input_ids"]) == 1, "Batch size > 1 requires the decoupled transaction policy"
            inputs = {name: rows[0] for name, rows in inputs.items()}
            found = re.findall(r"<<(\{.*\})>>", self._tokenizer.decode(inputs["input_ids"]))
            script = json.loads(found[-1]) if found else {}
            with Path(os.environ["TEST_JOURNAL"]).open("a") as journal:
                print(json.dumps({"event": "start", **inputs}), file=journal)
            if script.get("fault"):
                # Only so does a Python model's failure reach Triton's statistics, as the real one's does.
                raise pb_utils.TritonModelException("Executor failed process requestId 1")
            answer = (request.get_response_sender(), inputs, script)
            threading.Timer(script.get("seconds", 0), self._answer, answer).start()

    def _answer(self, sender, inputs, script):
        said = self._tokenizer.encode(script.get("say", ""), add_special_tokens=False).ids
        # A model goes on after its end token, unless it is stopped.
        wanted = [*said, script.get("end_token", 2), *[500] * inputs["request_output_len"]]
        words, offsets = inputs.get("stop_words_list", [[], []])
        bounds = [0, *(offset for offset in offsets if offset != -1)]
        stop_words = [words[start:end] for start, end in zip(bounds, bounds[1:], strict=False)]  # noqa: RUF007
        tokens = []
        for token in wanted[: inputs["request_output_len"]]:
            if token == inputs.get("end_id"):
                break
            tokens.append(token)
            if any(tokens[-len(word) :] == word for word in stop_words):
                break
        tokens = inputs["input_ids"] + tokens if self._echo else tokens
        outputs = {"output_ids": [[tokens]], "sequence_length": [[len(tokens)]]}
        tensors = [pb_utils.Tensor(name, np.array(value, np.int32)) for name, value in outputs.items()]
        sender.send(pb_utils.InferenceResponse(tensors), flags=pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL)
