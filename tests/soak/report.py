"""What a soak has seen."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Report:
    endings: Counter = field(default_factory=Counter)
    # How often each kind of answer was checked, and each way of taking a document away.
    seen: Counter = field(default_factory=Counter)
    releases: set = field(default_factory=set)
    # Any entry fails the soak.
    problems: list = field(default_factory=list)
    engine_kills: int = 0
    writes: int = 0
    audit_lines: int = 0
    # Samples of what the server uses, taken before the first fault.
    usage: list = field(default_factory=list)
    # Counts the beginnings and the ends of outages, so it is odd during one.
    outages: int = 0
    # For each fault, the seconds until health came back.
    recoveries: list = field(default_factory=list)
    restarts: int = 0
    # The name of every runtime folder, which is also that of its shared memory.
    runtime_names: set = field(default_factory=set)
    # What `serve` holds at rest, before the restarts of Triton and after them.
    held: list = field(default_factory=list)

    def had_outage_since(self, outages):
        return outages % 2 == 1 or self.outages > outages
