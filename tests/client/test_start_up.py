import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import triton_rag.cli.main as main; main.build_parser()", {"pydantic", "asyncio", "numpy"}),
        ("from triton_rag import Client", {"grpc", "httpx2", "numpy"}),
    ],
)
def test_no_slow_library_is_imported_before_it_is_needed(code, unwanted):
    modules = subprocess.check_output([sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"])

    assert not unwanted & set(modules.decode().split())
