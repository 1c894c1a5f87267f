"""Waiting for a plant's system, which may never answer."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any


def in_thread[Result](work: Callable[..., Result], *arguments: Any) -> asyncio.Future[Result]:
    """Unlike `asyncio.to_thread`, it does not hold up the service's exit."""
    future: Future[Result] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work(*arguments))
        except BaseException as error:  # polars' panics are no Exception
            future.set_exception(error if isinstance(error, Exception) else RuntimeError(error))

    waited_for = asyncio.wrap_future(future)
    threading.Thread(target=run, daemon=True).start()
    return waited_for
