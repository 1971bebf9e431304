"""Runs `triton-rag serve` for a benchmark, in a process of its own, as a user would."""

import contextlib
import os
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import httpx2
import tomli_w

from triton_rag.errors import RagError
from triton_rag.gpus import visible_gpus
from triton_rag.launch.planning.instances import with_instances
from triton_rag.launch.server import free_ports
from triton_rag.processes import KeptProcess, own_python
from triton_rag.settings.gateway import GatewaySettings
from triton_rag.settings.pipeline import Pipeline

_STOP_SECONDS = 60


@dataclass(frozen=True)
class Served:
    pipeline: Pipeline
    process: KeptProcess
    temporary_folder: Path

    @property
    def triton_url(self) -> str:
        return f"http://{self.pipeline.server.address(self.pipeline.server.http_port)}"

    def wait_until_ready(self) -> Path:
        """Returns the folder that has the engines' sockets."""
        while self.process.exit_status is None:
            with contextlib.suppress(httpx2.HTTPError):
                if httpx2.get(f"{self.pipeline.gateway.url}/health", trust_env=False).is_success:
                    return next(self.temporary_folder.glob("*/engine-0.sock")).parent
            time.sleep(0.2)
        raise RagError("the server did not start; its messages are above")


@contextlib.contextmanager
def serving(pipeline: Pipeline, home: Path) -> Iterator[Served]:
    """Starts the server on loopback, with no keys, on ports that nothing else uses."""
    *triton, gateway = free_ports(4)
    ports = dict(zip(("http_port", "grpc_port", "metrics_port"), triton, strict=True))
    pipeline = pipeline.changed(server={"host": "127.0.0.1", **ports})
    pipeline = pipeline.model_copy(update={"gateway": GatewaySettings(port=gateway)})
    pipeline = with_instances(pipeline, visible_gpus(), home)
    # The path is short, since the sockets go below it.
    with tempfile.TemporaryDirectory(prefix="bench-", dir="/tmp") as folder:
        settings = pipeline.model_dump(mode="json", exclude_unset=True, exclude_none=True)
        (file := Path(folder, "pipeline.toml")).write_text(tomli_w.dumps(settings), encoding="utf-8")
        command = [own_python(), "-m", "triton_rag", "serve", "--pipeline", str(file)]
        environment = os.environ | {"TRITON_RAG_HOME": str(home), "TMPDIR": folder}
        process = KeptProcess(command, environment, _STOP_SECONDS)
        try:
            yield Served(pipeline, process, Path(folder))
        finally:
            process.stop()
