"""Feeds a request's rows to the engine as tickets come free, so that it cannot take every slot for long."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from triton_rag.serving.admission.ledger import TicketLedger

T = TypeVar("T")

_POLL_SECONDS = 0.003


async def in_turns(ledger: TicketLedger, key: int, rows: Sequence[Callable[[], Awaitable[T]]]) -> list[T]:
    """Runs each row while it holds a ticket, and returns the results in order. One failure ends them all."""
    if len(rows) == 1:
        return [await rows[0]()]

    async def run(row: Callable[[], Awaitable[T]]) -> T:
        result = await row()
        ledger.return_row_ticket(key)
        return result

    admitted, tasks = len(rows) - ledger.rows_waiting(key), []
    try:
        async with asyncio.TaskGroup() as group:
            for number, row in enumerate(rows):
                while number >= admitted and not ledger.take_row_ticket(key):
                    await asyncio.sleep(_POLL_SECONDS)
                tasks.append(group.create_task(run(row)))
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    return [task.result() for task in tasks]
