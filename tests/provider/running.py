"""An OIDC provider that we did not write: npm's oidc-provider."""

import json
import shutil
import subprocess
from pathlib import Path

import httpx2
import pytest

from tests.harness import free_ports

_FOLDER = Path(__file__).parent
_USERS = {"ann": {"groups": ["/hr"], "email": "Ann@Example.com", "email_verified": True}, "bob": {}}


class RealProvider:
    """Signs in anyone, with any password. It replaces a refresh token at each use, and punishes reuse."""

    def __init__(self, page):
        if not (shutil.which("node") and (_FOLDER / "node_modules").is_dir()):
            pytest.skip(f"needs Node.js, and `npm ci` in {_FOLDER}")
        self._port = free_ports(1)[0]
        self.issuer = f"http://127.0.0.1:{self._port}"
        self._start = {"page": page, "users": _USERS, "audience": "triton-rag", "format": "jwt"}

    def __enter__(self):
        settings = json.dumps(self._start | {"token_seconds": 300})
        command = ["node", _FOLDER / "provider.js", str(self._port), settings]
        self._process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        assert "Listening\n" in self._process.stdout
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.communicate()

    def settings(self, **more):
        """Returns the table `[gateway.oidc]`."""
        return {"issuer": self.issuer, "audience": "triton-rag", "client_id": "triton-rag-page", **more}

    def change(self, **settings):
        """Takes `status`, `token_seconds`, `audience` or `format`. Returns the count of each grant."""
        return httpx2.post(f"{self.issuer}/test", json=settings).json()
