"""Today's interface holds all of the released one. It may add to it."""

import contextlib
import json
import sys

from tests.compatibility.observing import observe_interface, observe_metrics
from tests.compatibility.own_adapter import ANSWER, REPEAT_PROMPT
from tests.compatibility.release import BACKUPS, INTERFACE
from tests.harness import wait_for


def test_nothing_released_is_gone_and_nothing_new_is_required(server):
    released, today = json.loads(INTERFACE.read_text()), observe_interface(server, sys.executable)
    # Gauges are read once a second. If one never appears, the comparison below names it.
    with contextlib.suppress(AssertionError):
        wait_for(lambda: set(observe_metrics(server)) >= set(released["offers"]["metrics"]), seconds=15)
    today["offers"]["metrics"] = observe_metrics(server)

    gone = [
        f"{part}: {fact}"
        for part, facts in released["offers"].items()
        for fact in facts
        if fact not in today["offers"][part]
    ]
    newly_required = [
        f"{owner}: {name}"
        for owner, names in released["requires"].items()
        for name in today["requires"].get(owner, ())
        if name not in names
    ]
    assert not gone, "\n".join(["The release had these:", *gone])
    assert not newly_required, "\n".join(["The release did not require these:", *newly_required])


def test_a_users_own_adapter_and_prompt_template_are_used(server):
    repeated = server.ask(f"{BACKUPS} {REPEAT_PROMPT}", collection="staff", max_tokens=1000)["response"]

    assert server.ask(BACKUPS, collection="staff")["response"] == ANSWER
    assert "You work at the help desk." in repeated
    assert "Note 1, called Backups: " in repeated
    assert f"The caller asks: {BACKUPS}" in repeated
