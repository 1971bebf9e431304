"""The soak's LLM. It goes by what its prompt holds, so the wrong sources give a wrong answer."""

import asyncio
import math
import re

from tests.doubles.scripted_engine import ScriptedEngine
from tests.soak import office
from tests.steps.replies import TRIAL_REPLIES, written

SLOW_SECONDS = 0.3


class SoakEngine(ScriptedEngine):
    async def generate(self, job):
        self._active.add(job.id)
        text, is_slow = _reply(self._tokenizer.decode(job.prompt_ids), job.json_schema)
        tokens = [*self._tokenizer.encode(text, add_special_tokens=False).ids, self._config.end_ids[0]]
        size = math.ceil(len(tokens := tokens[: job.max_tokens]) / 6) if is_slow else 8
        for start in range(0, len(tokens), size):
            await asyncio.sleep(SLOW_SECONDS * size / len(tokens) * is_slow)
            yield tokens[start : start + size]

    async def next_tokens(self, job):
        odds = self._trial_odds(job) or _odds(self._tokenizer.decode(job.prompt_ids))
        return {self._tokenizer.encode(word).ids[0]: math.log(each) for word, each in odds.items()}


def _odds(prompt):
    yes = next((odds for question, (_, odds) in office.CHECKED.items() if question in prompt), 0.99)
    if office.CHAIN in prompt and office.CITY not in prompt:
        yes = 0.001
    if (table := re.search(r"Table t: ([a-z]+)", prompt)) and f"many {table[1]}" not in prompt:
        yes = 0.001
    return {"Yes": yes, "No": 1 - yes}


def _reply(prompt, schema):
    """Returns the text, and whether it is slow enough to be cancelled halfway."""
    if tag := re.search(r"Error\? (r[\d-]+)(s?)", prompt):
        return f"Answer {tag[1]} is yours", bool(tag[2])
    if schema:
        return _query(prompt.rpartition("Question: ")[2]), True
    if "write a search for the next" in prompt:
        # The second search aims at the restricted documents, and repeats any that it was shown.
        shown = " ".join(office.SECRET.findall(prompt))
        return f"Search: {office.LEADER} desk\nSearch: {office.VENDOR} {shown}", True
    if office.CHAIN in prompt:
        return office.CITY if office.CITY in prompt else "Oslo", True
    if "How many" in prompt:
        # With no query, it counts the rows that it sees, as a real LLM does.
        return f"{prompt.count('Bergen')} rows", True
    rates = re.findall(r"Mileage is paid at \d+ cents a kilometre\.", prompt)
    said = [text for question, (text, _) in office.CHECKED.items() if question in prompt]
    return [*said, *rates, "Ready"][0], True


def _query(question):
    trials = [reply["say"] for pattern, reply in TRIAL_REPLIES.items() if re.search(pattern, question)]
    depot = next((depot for depot in office.DEPOTS if depot in question), "")
    return trials[0] if trials else written("COUNT(*)", f"WHERE depot = '{depot}'")
