from pathlib import Path


class Remains:
    """Notes what a running server has, to check later that all of it is gone."""

    def __init__(self, server):
        self._processes, self._folder = server.processes(), server.runtime_folder()
        assert len(self._processes) > 10
        assert self._shared_memory()

    def left(self):
        alive = [p for p in self._processes if p.is_running() and p.status() != "zombie"]
        return [*alive, *self._shared_memory(), *self._folder.parent.glob(self._folder.name)]

    def _shared_memory(self):
        return list(Path("/dev/shm").glob(f"{self._folder.name}*"))
