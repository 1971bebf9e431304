"""The soak's three parts: a long load, faults that `serve` must survive, and a kill of `serve` itself.

The faults come after the long load, since each restart of Triton would hide any growth.
"""

import asyncio
import itertools
import shutil
import time

from tests import faults
from tests.harness import SAMPLE, Deployment, scripted_llm, wait_for
from tests.soak import office
from tests.soak.load import Load
from tests.soak.outages import FAULTS, inflict_in_turn, kill_and_serve_again
from tests.soak.questions import write_errors
from tests.soak.upsets import kill_engine, rotate_audit_log, send_oversized, swap_index
from tests.soak.usage import measure_held, measure_usage

SAMPLES = 100
_ENGINE = "tests.soak.engine:SoakEngine"


def soak(folder, report, requests, upsets, fault_names):
    """Fills in the report. `upsets` is how often each of those in `upsets.py` comes."""
    settings = {
        "llm": scripted_llm(folder, engine=_ENGINE, slots=16, options={"journal": "", "judges": True}),
        "checks": {"coverage": True, "support": True},
        "admission": {"claim_seconds": 3},
        # The models' time grows with the text, and finds no fault.
        "documents": {"passage_tokens": 48, "overlap_tokens": 0},
        "context": {"max_tokens": 200},
        "reranker": {"candidates": 2},
        "steps": {"reranker": {"batch_size": 16}},
        "collections": {"default": {"context": {"refuse": False}}},
        "server": {"stable_seconds": 0},
        "gateway": {"audit_log": str(folder / "tmp/audit.jsonl")},
    }
    with faults.own_tmpdir(server := Deployment(folder, settings)):
        (folder / "tmp").symlink_to(server.environment["TMPDIR"])
        # On a new machine `serve` would export the models, and its TMPDIR is too small for that.
        server.run("build")
        server.run("index", write_errors(shutil.copytree(SAMPLE, folder / "documents")))
        server.run("index", office.write_office(folder / office.NAME), "--collection", office.NAME)
        key = server.run("keys create", "soak", "--write", "--group", office.GROUP).stdout.strip()
        asyncio.run(drive(server.start(through_pipe=True), key, report, requests, upsets, fault_names))
        report.releases.add(server.ask("Still there?")["details"]["release"])


async def drive(server, key, report, requests, upsets, fault_names):
    load, later_numbers = Load(server, key, report, requests), itertools.count(requests)

    async def under_load(named_faults):
        inflicting = asyncio.create_task(inflict_in_turn(server, named_faults, report))
        await load.send(itertools.takewhile(lambda _: not inflicting.done(), later_numbers))
        await inflicting

    async def come_to_rest():
        await asyncio.to_thread(wait_for, lambda: server.healthy() and server.metric("rag_tickets_used") == 0)

    report.runtime_names.add(server.runtime_folder().name)
    async with asyncio.TaskGroup() as background:
        await load.send(numbers_with_upsets(server, key, report, requests, upsets, background))
    await come_to_rest()
    report.problems += [f"Triton was restarted for no reason: {cause}" for cause in server.restarts()]
    report.held.append(measure_held(server, report.runtime_names))

    await under_load((name, FAULTS[name]) for name in fault_names)
    await come_to_rest()
    report.held.append(measure_held(server, report.runtime_names))
    report.restarts = len(server.restarts())
    rotate_audit_log(server, report)

    await under_load([("killed serve", kill_and_serve_again)])
    await come_to_rest()


def numbers_with_upsets(server, key, report, requests, upsets, background):
    """Yields each request's number. On the way it takes samples, and starts the upsets."""
    upset_every, began, shown = requests // upsets, time.monotonic(), 0
    for number in range(requests):
        if number % max(1, requests // SAMPLES) == 0:
            report.usage.append(measure_usage(server))
        if number % upset_every == upset_every // 10:
            background.create_task(asyncio.to_thread(swap_index, server, number))
        if number % upset_every == upset_every // 3:
            background.create_task(asyncio.to_thread(send_oversized, server, key, report))
            background.create_task(asyncio.to_thread(rotate_audit_log, server, report))
        if number % upset_every == upset_every // 2:
            kill_engine(server, report)
        if (number + 1) % upset_every == 0:
            progress = f"{number + 1} requests after {time.monotonic() - began:.0f} s"
            progress += f", with {len(report.problems)} problems"
            print(progress, *report.problems[shown:20], sep="\n", flush=True)
            shown = len(report.problems)
        yield number
