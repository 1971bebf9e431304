"""An engine with exact timing, behind the real engine interface.

It repeats the question, unless the question holds a script such as `<<{"say": "hi", "seconds": 1}>>`.
"""

import asyncio
import json
import math
import os
import re
import time
from pathlib import Path

from tokenizers import Tokenizer

from triton_rag.engines.interface import EngineStats
from triton_rag.rag.checks.coverage import TRIAL


def script(question="How long are nightly backups kept?", **directions):
    """say: the answer. seconds: spread over its steps. per_step: tokens a step. end: the end token to use.
    odds: the probabilities of the next token's choices, such as {"Yes": 0.9, "No": 0.1}.
    fault: `raise`, `exit`, `freeze` (blocks the process) or `stall` (never yields)."""
    return f"{question} <<{json.dumps(directions, ensure_ascii=False)}>>"


class ScriptedEngine:
    guided_decoding = True

    def __init__(self, config):
        self._config = config
        self._options = config.settings["options"]
        self._tokenizer = Tokenizer.from_file(f"{config.model_folder}/tokenizer.json")
        self._active = set()

    async def start(self):
        if (broken := self._options.get("fail_while_exists")) and Path(broken).exists():
            raise RuntimeError("told not to start")
        await asyncio.sleep(self._options.get("start_seconds", 0))

    async def generate(self, job):
        arrived = time.monotonic()
        prompt = self._tokenizer.decode(job.prompt_ids, skip_special_tokens=False)
        question = prompt.rpartition("<|im_start|>user\n")[2].rpartition("Question: ")[2]
        question = question.rpartition("<|im_end|>")[0].partition("\nAnswer the question")[0]
        found = re.search(r"<<(\{.*\})>>", question, re.DOTALL)
        directions = json.loads(found[1]) if found else self._listed(prompt)
        self._active.add(job.id)
        options = {name: value for name, value in vars(job).items() if name not in ("id", "prompt_ids")}
        self._record("start", job.id, question=question, prompt=prompt, time=arrived, **options)
        await self._misbehave(directions.get("fault"))

        tokens = self._tokenizer.encode(directions.get("say", question), add_special_tokens=False).ids
        tokens = [*tokens, *self._config.end_ids[directions.get("end", 0) :][:1]][: job.max_tokens]
        size = directions.get("per_step", 1 if "seconds" in directions else 8)
        steps = [tokens[i : i + size] for i in range(0, len(tokens), size)]
        began = time.monotonic()
        for number, step in enumerate(steps, 1):
            await asyncio.sleep(began + directions.get("seconds", 0) * number / len(steps) - time.monotonic())
            yield step

    async def next_tokens(self, job):
        found = re.findall(r'"odds": (\{[^{}]*\})', self._tokenizer.decode(job.prompt_ids))
        listed = self._listed(self._tokenizer.decode(job.prompt_ids, skip_special_tokens=False)).get("odds")
        odds = json.loads(found[-1]) if found else self._trial_odds(job) or listed or {}
        return {self._tokenizer.encode(word).ids[0]: math.log(each) for word, each in odds.items()}

    def _listed(self, prompt):
        """The option `replies` names a JSON file of patterns, each with the directions for a last turn."""
        file, turn = self._options.get("replies"), prompt.rpartition("<|im_start|>user\n")[2]
        replies = json.loads(Path(file).read_text()) if file else {}
        return next((each for pattern, each in replies.items() if re.search(pattern, turn, re.DOTALL)), {})

    def _trial_odds(self, job):
        """With the option `judges`, it passes the trial of the coverage check."""
        prompt = self._tokenizer.decode(job.prompt_ids)
        asked = [[question in prompt for question in questions] for _, *questions in TRIAL]
        return next(
            ({"Yes" if yes else "No": 1} for yes, no in asked if (yes or no) and self._options.get("judges")),
            {},
        )

    async def abort(self, job_id):
        if job_id in self._active:
            self._active.remove(job_id)
            self._record("end", job_id)

    async def stats(self):
        return EngineStats(len(self._active) / self._config.settings["slots"], 0, 0)

    async def stop(self):
        pass

    async def _misbehave(self, fault):
        if fault == "raise":
            raise ValueError("scripted failure")
        if fault == "exit":
            os._exit(1)
        if fault == "freeze":
            time.sleep(3600)
        if fault == "stall":
            await asyncio.sleep(3600)

    def _record(self, event, job_id, **facts):
        if job_id.startswith("warm-up"):
            self._active.discard(job_id)
        elif journal := self._options.get("journal"):
            with Path(journal).open("a") as file:
                entry = {"event": event, "job": job_id, "time": time.monotonic(), "pid": os.getpid(), **facts}
                print(json.dumps(entry), file=file)
