"""Bounded concurrency over a list."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


async def for_each(items: Sequence[T], act: Callable[[T], Awaitable[None]], limit: int | Callable[[], int]) -> None:
    """Acts on the items, `limit` at a time. A limit that is a function can be lowered on the way.

    After an exception nothing more starts, what is under way finishes, and the exception is raised.
    """
    current_limit = limit if callable(limit) else lambda: limit
    if len(items) <= 1 or current_limit() <= 1:
        for item in items:
            await act(item)
        return
    remaining = iter(items)
    failures: list[Exception] = []

    async def work(lane: int) -> None:
        try:
            for item in remaining:
                await act(item)
                if failures or lane >= max(current_limit(), 1):
                    return
        except Exception as error:
            failures.append(error)

    await asyncio.gather(*(work(lane) for lane in range(min(current_limit(), len(items)))))
    if failures:
        raise failures[0]
