"""An event loop on its own thread, so that synchronous callers can share one endpoint."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import CancelledError
from typing import Any

_THREAD_NAME = "cuilink-llm"
_HTTP_LOGGERS = ("httpx", *(f"httpcore.{part}" for part in ("connection", "http11", "proxy", "socks")))


def _from_another_thread(record: logging.LogRecord) -> bool:
    return threading.current_thread().name != _THREAD_NAME


class Loop:
    def __init__(self) -> None:
        # httpx logs whole URLs, which may hold a key, and httpcore logs the provider's headers.
        for name in _HTTP_LOGGERS:
            logging.getLogger(name).addFilter(_from_another_thread)
        self._loop = asyncio.new_event_loop()
        self._lock = threading.Lock()
        self._thread = threading.Thread(target=self._loop.run_forever, name=_THREAD_NAME, daemon=True)
        self._thread.start()

    def run(self, work: Coroutine[Any, Any, None]) -> None:
        """Return when the work is done or the loop is closed."""
        with self._lock:
            if self._loop.is_closed():
                work.close()
                return
            future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            future.result()
        except CancelledError:
            return
        finally:
            future.cancel()  # An interrupted caller must not leave its batch running.

    def close(self, clean_up: Callable[[], Awaitable[None]]) -> None:
        async def finish() -> None:
            others = asyncio.all_tasks() - {asyncio.current_task()}
            for task in others:
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)
            await clean_up()
            await self._loop.shutdown_asyncgens()

        with self._lock:
            if not self._loop.is_closed():
                asyncio.run_coroutine_threadsafe(finish(), self._loop).result()
                self._loop.call_soon_threadsafe(self._loop.stop)
                self._thread.join()
                self._loop.close()
