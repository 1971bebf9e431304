"""Writes the dashboards: `python deploy/grafana/generate.py [FOLDER]`."""

import sys
from pathlib import Path

from boards import llm, retrieval, service, stages
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from panels import board

folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("dashboards")
for module in (service, stages, llm, retrieval):
    name = module.__name__.rpartition(".")[2]
    built = board(name, module.TITLE, module.__doc__ or "", module.PANELS)
    (folder / f"{name}.json").write_text(JSONEncoder(sort_keys=True, indent=2).encode(built) + "\n", "utf-8")
