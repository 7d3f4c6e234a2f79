"""Call the clouds' blocking SDKs without holding up the event loop, a shutdown or another tenant."""

import asyncio
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar
from weakref import WeakValueDictionary

from kustos.api.errors import describe
from kustos.credentials.errors import CredentialError, ServiceRefused, ServiceUnreachable

SOCKET_TIMEOUT = 10
DEADLINE = 30.0
_THREADS_PER_TENANT = 4
_JWT = re.compile(r"eyJ[\w-]+\.[\w-]+\.[\w-]*")

_tenant_slots: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

T = TypeVar("T")


async def call_sdk(extra: str, tenant: str, what: str, call: Callable[[], T]) -> T:
    """Calls a cloud SDK in a thread.

    `call` imports the SDK itself, so that this too is off the loop. `extra` is the one that installs it.
    """
    slots = _tenant_slots.setdefault(tenant, asyncio.Semaphore(_THREADS_PER_TENANT))
    try:
        async with asyncio.timeout(DEADLINE):
            await slots.acquire()
            return await _in_thread(call, slots.release)
    except TimeoutError:
        raise ServiceUnreachable(f"failed to {what}: no answer in {DEADLINE:g}s") from None
    except ImportError as error:
        raise CredentialError(f"{error.name} is not installed; run: pip install 'kustos[{extra}]'") from None
    except CredentialError:
        raise
    except Exception as error:  # each SDK has its own family of errors, and lets others through
        message, status = f"failed to {what}: {brief(describe(error))}", _http_status(error)
        raise (ServiceRefused(message, status) if status else CredentialError(message)) from None


def _http_status(error: Exception) -> int | None:
    """Returns the status of the answer behind an SDK's error, if there was an answer."""
    if isinstance(answer := getattr(error, "response", None), dict):  # AWS
        status = answer.get("ResponseMetadata", {}).get("HTTPStatusCode")
    else:  # Azure and Google
        status = getattr(answer, "status_code", None)
    return status if isinstance(status, int) else None


def brief(message: str) -> str:
    """Returns one line of a service's complaint, without any signed token that it quotes."""
    return " ".join(_JWT.sub("***", message).split())


def _in_thread(call: Callable[[], T], on_end: Callable[[], None]) -> asyncio.Future[T]:
    """Runs a call in a daemon thread. An executor's threads are joined at exit, and a stuck call would delay that."""
    loop = asyncio.get_running_loop()
    future: asyncio.Future[T] = loop.create_future()

    def finish(deliver: Callable[[], None]) -> None:
        on_end()
        if not future.done():
            deliver()

    def run() -> None:
        deliver: Callable[[], None]
        try:
            deliver = partial(future.set_result, call())
        except Exception as error:
            deliver = partial(future.set_exception, error)
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(finish, deliver)

    threading.Thread(target=run, name="cloud-sdk", daemon=True).start()
    return future
