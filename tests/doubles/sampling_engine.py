"""An engine that writes to the token limit at a steady pace, and whose words depend on the seed."""

import asyncio
import random
from pathlib import Path

from tests.doubles.scripted_engine import ScriptedEngine


class SamplingEngine(ScriptedEngine):
    guided_decoding = True

    async def generate(self, job):
        if job.json_schema:
            yield [*self._tokenizer.encode('{"relevant": true}').ids, self._config.end_ids[0]][
                : job.max_tokens
            ]
            return
        if job.temperature and Path(self._options["fail_sampling_while_exists"]).exists():
            raise ValueError(f"cannot sample for {self._tokenizer.decode(job.prompt_ids)}")
        chance = random.Random(job.seed if job.temperature else 0)
        for _ in range(job.max_tokens):
            await asyncio.sleep(0.01)
            yield self._tokenizer.encode(chance.choice([" red", " green", " blue", " black"])).ids
