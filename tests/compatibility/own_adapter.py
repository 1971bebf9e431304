"""An engine adapter as a user wrote it for the release. A change that needs an edit here breaks users.

It gives one fixed answer, unless the prompt holds the capitalised word below.
"""

import asyncio
from pathlib import Path

from tokenizers import Tokenizer

from triton_rag.engines.interface import Engine, EngineConfig, EngineStats, Job

ANSWER = "Nightly backups are kept for 35 days [1]."
REPEAT_PROMPT = "REPEATPROMPT"


class OwnEngine(Engine):
    def __init__(self, config: EngineConfig):
        self._config = config
        self._tokenizer = Tokenizer.from_file(f"{config.model_folder}/tokenizer.json")

    async def start(self):
        self._config.report_stage("waiting for the test")
        while Path(self._config.settings["options"]["wait_while_exists"]).exists():
            await asyncio.sleep(0.05)

    async def generate(self, job: Job):
        prompt = self._tokenizer.decode(job.prompt_ids)
        answer = self._tokenizer.encode(ANSWER, add_special_tokens=False).ids
        if REPEAT_PROMPT in prompt:
            answer = self._tokenizer.encode(prompt, add_special_tokens=False).ids
        for token in [*answer, self._config.end_ids[0]][: job.max_tokens]:
            yield [token]

    async def abort(self, job_id):
        pass

    async def stats(self):
        return EngineStats(0.5, prefix_query_tokens=2, prefix_hit_tokens=1, kv_cache_tokens=4096)

    async def stop(self):
        pass
