"""The plugin of `make test-fast`. It skips each test that reaches for a model, a server or a program."""

import os
import shutil
import subprocess
import tempfile

import pytest

from triton_rag.models import cache, hub

_QUICK_PROGRAMS = {"git", "unshare", "triton_rag.documents.worker"}


def pytest_configure(config):
    # The same tests run, whatever this machine has downloaded or installed.
    config.add_cleanup((empty := tempfile.TemporaryDirectory()).cleanup)
    os.environ |= {"TRITON_RAG_CACHE": empty.name, "HF_HOME": empty.name, "HF_HUB_OFFLINE": "1"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection():
    """By now, xdist has started its workers."""
    download, start, which = hub.download, subprocess.Popen.__init__, shutil.which
    shutil.which = lambda name, **options: which(name, **options) if name in _QUICK_PROGRAMS else None

    def local_only(model, *arguments, **options):
        return (
            download(model, *arguments, **options)
            if hub.local_folder(model)
            else pytest.skip("needs a model")
        )

    def quick_only(process, args, *arguments, **options):
        process._child_created = False
        if _QUICK_PROGRAMS.isdisjoint(args.split() if isinstance(args, str) else map(str, args)):
            pytest.skip("starts a program")
        start(process, args, *arguments, **options)

    hub.download, subprocess.Popen.__init__ = local_only, quick_only
    cache.Export.ensure = lambda _: pytest.skip("needs a model")
