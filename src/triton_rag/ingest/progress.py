"""Shows progress bars on stderr. Without a terminal, each bar is printed once, at the end."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TypeVar

from rich import progress
from rich.console import Console

_T = TypeVar("_T")


class ProgressBars(progress.Progress):
    def __init__(self, shown: bool = False) -> None:
        super().__init__(
            progress.TextColumn("{task.description}"),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(elapsed_when_finished=True),
            console=Console(stderr=True, quiet=not shown),
            refresh_per_second=4,
            redirect_stdout=False,
            disable=not shown,
        )

    def begin(self, name: str, total: int) -> Callable[[int], None]:
        """Returns the function that advances the stage's bar."""
        return partial(self.advance, self.add_task(name, total=total))

    def counting(self, name: str, items: Iterable[_T], total: int) -> Iterator[_T]:
        advance = self.begin(name, total)
        for item in items:
            yield item
            advance(1)
