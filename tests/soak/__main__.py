"""Mixes routes, priorities, disconnects, document writes, index swaps and faults against the real server.

It fails if a request hangs or gets a wrong answer, if a reply shows what its caller may not see, if a ticket
leaks, if what the server uses keeps growing, if service does not come back after a fault, or if an
acknowledged write is lost.
"""

import argparse
import shutil
import sys
import tempfile
import time
from pathlib import Path

from tests.soak.outages import FAULTS
from tests.soak.report import Report
from tests.soak.run import soak
from tests.soak.usage import growth, leaks


def conclude(report, seconds):
    print(f"{report.endings.total()} requests in {seconds:.0f} s: {dict(report.endings)}")
    print(
        f"{len(report.releases)} releases served, {report.engine_kills} engine kills, {report.writes} writes"
    )
    print(f"Checked: {dict(sorted(report.seen.items()))}")
    print(f"{report.audit_lines} whole lines in the audit log")
    print(f"Seconds from each fault to health: {report.recoveries}")
    findings = [*growth(report.usage)] if len(report.usage) >= 4 else []
    findings += leaks(*report.held, report.restarts) if report.restarts else []
    print(*(line for line, _ in findings), sep="\n")
    report.problems += [f"Grew: {line}" for line, grew in findings if grew]
    print(f"{len(report.problems)} problems", *report.problems[:20], sep="\n")


def main():
    parser = argparse.ArgumentParser("python -m tests.soak", description=__doc__)
    parser.add_argument("requests", type=int, nargs="?", default=100_000)
    parser.add_argument("--rounds", type=int, default=1, help="how many times each fault comes")
    arguments = parser.parse_args()
    began, report, folder = time.monotonic(), Report(), Path(tempfile.mkdtemp(prefix="soak-"))
    print(f"The server's log is {folder}/server.log, and is kept if the soak fails", flush=True)
    upsets = max(2, arguments.requests // 5000)
    try:
        soak(folder, report, arguments.requests, upsets, list(FAULTS) * arguments.rounds)
    finally:
        conclude(report, time.monotonic() - began)
    if report.problems:
        sys.exit(1)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
