"""Bounded concurrency over a list."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


async def for_each(items: Sequence[T], act: Callable[[T], Awaitable[None]], limit: int) -> None:
    """Acts on the items, `limit` at a time.

    After an exception nothing more starts, what is under way finishes, and the exception is raised.
    """
    if len(items) <= 1 or limit <= 1:
        for item in items:
            await act(item)
        return
    remaining = iter(items)
    failures: list[Exception] = []

    async def work() -> None:
        try:
            for item in remaining:
                await act(item)
                if failures:
                    return
        except Exception as error:
            failures.append(error)

    await asyncio.gather(*(work() for _ in range(min(limit, len(items)))))
    if failures:
        raise failures[0]
