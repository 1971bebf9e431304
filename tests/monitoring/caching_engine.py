from tests.doubles.scripted_engine import ScriptedEngine
from triton_rag.engines.interface import EngineStats


class CachingEngine(ScriptedEngine):
    """Claims to have found one token of each prompt in its prefix cache."""

    _queried = _found = 0

    def generate(self, job):
        self._queried += len(job.prompt_ids)
        self._found += 1
        return super().generate(job)

    async def stats(self):
        return EngineStats((await super().stats()).kv_cache_used, self._queried, self._found)
