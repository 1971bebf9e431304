"""Runs the commands that a page of the docs prints."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.harness import ROOT


def commands(page, heading):
    section = (ROOT / "docs" / page).read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return re.findall(r"(?ms)^```sh\n(.*?)^```", section)


def shell(script, **variables):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path} | {name: str(value) for name, value in variables.items()}
    return subprocess.run(["bash", "-ec", script], env=environment, capture_output=True, text=True)
