"""Checks a hosted LLM's structured answer, since a server may ignore the schema and say nothing of it."""

import asyncio
import json
import subprocess
import sys

import msgspec
from jsonschema import Draft202012Validator
from jsonschema.validators import validator_for
from referencing import Registry

from triton_rag.errors import InvalidRequest, RagError
from triton_rag.processes import own_python

_SECONDS = 5
_QUOTED_CHARS = 200


async def check_answer(schema: str, answer: str) -> None:
    # A pattern or a reference can take exponential time, and only a process can be stopped.
    if '"pattern' in schema or 'ref"' in schema.lower():
        fault = await asyncio.to_thread(_fault_from_a_process, schema, answer)
    else:
        fault = _fault(schema, answer)
    if fault:
        raise RagError(
            f"the LLM server ignored json_schema ({fault[:_QUOTED_CHARS]}); "
            "turn on its guided decoding, and check llm.server"
        )


def _fault(schema_text: str, answer: str) -> str:
    schema = json.loads(schema_text)
    # The default registry would fetch references from the network.
    validator = validator_for(schema, default=Draft202012Validator)(schema, registry=Registry())
    try:
        error = next(validator.iter_errors(msgspec.json.decode(answer)), None)
    except msgspec.DecodeError:
        return "its answer is not JSON"
    return f"its answer breaks `{error.validator}` at {error.json_path}" if error else ""


def _fault_from_a_process(schema: str, answer: str) -> str:
    command, texts = [own_python(), "-P", "-m", __name__], json.dumps([schema, answer])
    try:
        return subprocess.run(
            command, input=texts, capture_output=True, encoding="utf-8", timeout=_SECONDS, check=True
        ).stdout
    except subprocess.SubprocessError:
        raise InvalidRequest("json_schema is too slow to check, or has a $ref that leads nowhere") from None


if __name__ == "__main__":
    sys.stdout.buffer.write(_fault(*json.load(sys.stdin)).encode())
