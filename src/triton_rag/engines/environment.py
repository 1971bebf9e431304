"""Chooses the interpreter and the environment variables for an engine and its build tools."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from triton_rag import paths
from triton_rag.errors import RagError
from triton_rag.processes import own_python
from triton_rag.settings.llm import LlmSettings

# If inherited from a job launcher, these would make TensorRT-LLM act as one rank of that job.
_MPI_JOB_VARIABLES = ("OMPI_COMM_WORLD_", "PMIX_RANK", "PMIX_NAMESPACE", "PMIX_SERVER_URI", "PMI_")
_IMAGE_PYTHON = "/opt/venv-tritonserver/bin/python3"
# Each compiler's variable for its cache. By default some use the temporary folder, which a restart may empty.
_KERNEL_CACHES = {
    "FLASHINFER_WORKSPACE_BASE": "flashinfer",
    "TRITON_CACHE_DIR": "triton",
    "TORCHINDUCTOR_CACHE_DIR": "inductor",
    "VLLM_CACHE_ROOT": "vllm",
    "CUDA_CACHE_PATH": "cuda",
}
_PRINT_VERSIONS = (
    "import importlib.metadata as m, json, sys;"
    "print(json.dumps({n: d.version for n in sys.argv[1:] for d in list(m.distributions(name=n))[:1]}))"
)


def engine_python(settings: LlmSettings) -> str:
    """Returns the interpreter that the engine runs in.

    That is `llm.python` if set, or else the environment that `make install` or NVIDIA made for this engine,
    or else our own.
    """
    if settings.python:
        if not (found := shutil.which(settings.python)):
            raise RagError(
                f"llm.python names {settings.python}, which is not a program; correct the pipeline file"
            )
        return found
    installed = (root := paths.checkout()) and shutil.which(root / f".venv-{settings.engine}/bin/python")
    in_image = settings.is_trtllm and shutil.which(_IMAGE_PYTHON)
    return str(installed or in_image or own_python())


def engine_variables(settings: LlmSettings, replica: int = 0) -> dict[str, str]:
    variables = {name: value for name, value in os.environ.items() if not name.startswith(_MPI_JOB_VARIABLES)}
    # Engines call tools from their own environment, such as ninja.
    variables["PATH"] = f"{Path(engine_python(settings)).parent}{os.pathsep}{os.getenv('PATH', os.defpath)}"
    if gpus := settings.replica_gpus(replica):
        variables.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
        for name, folder in _KERNEL_CACHES.items():
            variables.setdefault(name, str(paths.cache() / "kernels" / folder))
        # Our GPU numbers count the cards that this process may see.
        visible = os.getenv("CUDA_VISIBLE_DEVICES")
        cards = (
            dict(enumerate(visible.split(","))) if visible is not None else {gpu: str(gpu) for gpu in gpus}
        )
        variables["CUDA_VISIBLE_DEVICES"] = ",".join(cards.get(gpu, "-1") for gpu in gpus)
    return variables


def library_versions(settings: LlmSettings) -> dict[str, str]:
    """Returns the versions of the engine's library, then of those that it compiles with.

    They are read without importing the libraries.
    """
    libraries = {"openvino": ["openvino-genai"], "vllm": ["vllm"]}.get(settings.engine, [])
    names = ["tensorrt-llm", "tensorrt"] if settings.is_trtllm else libraries
    python = engine_python(settings)
    done = subprocess.run([python, "-c", _PRINT_VERSIONS, *names], capture_output=True, text=True)
    if done.returncode:
        raise RagError(f"{python} does not work as a Python interpreter; correct llm.python")
    versions: dict[str, str] = json.loads(done.stdout.splitlines()[-1])
    if names and names[0] not in versions:
        raise RagError(f"{names[0]} is not installed in {python}; {install_hint(settings)}")
    return versions


def install_hint(settings: LlmSettings) -> str:
    if settings.is_trtllm:
        return (
            "it comes with NVIDIA's image, so run in the trtllm target of build/Dockerfile, or set llm.python"
        )
    return "run `make install` with this PIPELINE, or set llm.python"
