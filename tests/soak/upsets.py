"""What the soak does during its long load, none of which may cause an outage."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

from tests.gateway.front import CHAT, Front, chat

_HUGE_QUESTION = json.dumps(chat("x" * 8_000_000, model="default")).encode()
_EMPTY_LISTS = b'{"messages": [' + b"[]," * 2_700_000 + b"[]]}"


def swap_index(server, number):
    (server.folder / "documents/news.txt").write_text(f"This is edition {number} of the newsletter.")
    server.run("index")


def kill_engine(server, report):
    for engine in server.processes("engines.host"):
        engine.kill()
        report.engine_kills += 1


def send_oversized(server, key, report):
    front, bodies = Front(server.gateway_port, key), [*[_HUGE_QUESTION] * 12, _EMPTY_LISTS]
    with ThreadPoolExecutor(len(bodies)) as pool:
        replies = pool.map(lambda body: front.send(CHAT, body), bodies)
        report.problems += [f"an oversized body got {each.text}" for each in replies if each.status != 400]


def rotate_audit_log(server, report):
    """Raises if a line is not whole. The log is in TMPDIR, so it shares the fault of a full disk."""
    log = server.as_it_sees(server.environment["TMPDIR"]) / "audit.jsonl"
    if log.exists():
        rotated = log.rename(log.with_suffix(".old"))
        # A line may be on its way into the old file.
        time.sleep(1)
        report.audit_lines += len([json.loads(line) for line in rotated.read_bytes().splitlines()])
        rotated.unlink()
