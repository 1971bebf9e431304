import subprocess
import sys

import pytest

import triton_rag
from tests.harness import ROOT, free_ports
from triton_rag.client.address import Address, parse_address

SERVER_ONLY = ["aiohttp", "faiss", "filelock", "msgspec", "psutil", "rich", "tokenizers", "torch", "yaml"]


@pytest.mark.parametrize(
    ("url", "address"),
    [
        ("localhost:8000", Address("", "localhost", 8000, "")),
        ("localhost", Address("", "localhost", 8001, "")),
        (" grpc://[::1]:9 ", Address("grpc", "::1", 9, "")),
        ("HTTP://host:8080/v1", Address("http", "host", 8080, "")),
        ("http://host:8000/v2/models/rag_pipeline/infer", Address("http", "host", 8000, "")),
        ("https://example.com/rag/v1/", Address("https", "example.com", 443, "/rag")),
    ],
)
def test_addresses_as_people_write_them(url, address):
    assert parse_address(url) == address


@pytest.mark.parametrize("url", ["", "ftp://host", "host:port", "host:99999", "a host:1", "[::1"])
def test_malformed_addresses_are_refused(url):
    with pytest.raises(triton_rag.InvalidRequest, match="not an address"):
        triton_rag.Client(url)


def test_a_misspelt_option_is_refused():
    with pytest.raises(TypeError, match="max_token"):
        triton_rag.Client().ask("Why?", max_token=3)


@pytest.mark.parametrize("scheme", ["", "grpc://"])
def test_a_server_that_is_down_is_unavailable(scheme):
    with pytest.raises(triton_rag.Unavailable, match="triton-rag serve"):
        triton_rag.Client(f"{scheme}127.0.0.1:{free_ports(1)[0]}").ask("Why?")


def test_ask_and_every_public_name_need_none_of_the_servers_packages():
    url = f"127.0.0.1:{free_ports(1)[0]}"
    code = (
        f"import sys; sys.modules.update(dict.fromkeys({SERVER_ONLY})); from triton_rag import *;"
        f"from triton_rag.cli.main import main; main(['ask', 'Why?', '--url', '{url}'])"
    )
    assert (
        "no answer from"
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )


def test_the_package_imports_with_the_standard_library_alone():
    done = subprocess.run([sys.executable, "-S", "-c", "import triton_rag"], cwd=ROOT / "src")
    assert done.returncode == 0
