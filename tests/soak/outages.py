"""The soak's faults, which come one at a time while the load goes on."""

import asyncio
import time

import psutil

from tests import faults
from tests.harness import wait_for

HANG_SECONDS = 120
# After each fault, this many requests must end with no sign of it.
CALM_REQUESTS = 100


def restarting(inflict):
    def until_restarted(server):
        before = len(server.restarts())
        inflict(server)
        wait_for(lambda: len(server.restarts()) > before)

    return until_restarted


def for_a_while(fault):
    def inflict(server):
        with fault(server):
            time.sleep(10)

    return inflict


def pause(server):
    faults.pause(server, 3)
    # Whether this cost a restart shows within a few seconds.
    time.sleep(5)


def kill_and_serve_again(server):
    processes = server.processes()
    server.process.kill()
    server.process.wait()
    psutil.wait_procs(processes, HANG_SECONDS)
    server.log_reader.wait()
    server.log.rename(server.log.with_name("server-before-kill.log"))
    server.start(through_pipe=True)


FAULTS = {name: restarting(inflict) for name, inflict in faults.RESTARTING.items()}
FAULTS |= {"pause": pause, "unread log": for_a_while(faults.unread_log)}
FAULTS |= {"full TMPDIR": for_a_while(faults.full_tmpdir)} if faults.CAN_MOUNT else {}


async def inflict_in_turn(server, named_faults, report):
    for name, inflict in named_faults:
        began = time.monotonic()
        report.outages += 1
        await asyncio.to_thread(inflict, server)
        await asyncio.to_thread(wait_for, server.healthy, 300)
        report.recoveries.append((name, round(time.monotonic() - began)))
        report.runtime_names.add(server.runtime_folder().name)
        # gRPC channels take up to a second to connect again.
        await asyncio.sleep(2)
        report.outages += 1
        calm = report.endings.total() + CALM_REQUESTS
        await asyncio.to_thread(wait_for, lambda calm=calm: report.endings.total() >= calm, HANG_SECONDS)
