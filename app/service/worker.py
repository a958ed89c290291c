"""One serving process."""

import gc
import signal
import socket
from collections.abc import Callable

import uvicorn

from app.service.factory import create_app
from app.service.loading import open_warm
from app.service.settings import ServiceSettings
from app.settings import IndexSettings
from cuilink.llm import Llm, LlmSettings

_KEEP_ALIVE_SECONDS = 75  # Longer than proxies keep an idle connection, so that they close it first.


def work(
    listener: socket.socket,
    settings: ServiceSettings,
    index: IndexSettings,
    llm: LlmSettings | None,
    on_ready: Callable[[], None],
) -> None:
    """Returns after SIGTERM or SIGINT, once the requests in progress are answered."""
    gc.freeze()  # Later collections skip the imported modules.
    config = uvicorn.Config(
        create_app(open_warm(index, Llm(llm) if llm else None), settings, index),
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        ws="none",
        lifespan="on",
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=settings.shutdown_seconds,
    )
    server = uvicorn.Server(config)
    for number in (signal.SIGINT, signal.SIGTERM):  # After a clean stop, uvicorn raises the signal again.
        signal.signal(number, server.handle_exit)
    on_ready()
    server.run([listener])
