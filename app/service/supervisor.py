"""Several worker processes on one socket. This process loads no model."""

import logging
import multiprocessing
import os
import signal
import socket
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from tempfile import TemporaryDirectory

from prometheus_client.multiprocess import mark_process_dead

from app.service.listener import listen
from app.service.logs import configure_logging
from app.service.settings import ServiceSettings
from app.settings import IndexSettings
from cuilink.errors import CuilinkError
from cuilink.llm import LlmSettings

logger = logging.getLogger(__name__)

_RESTART_PAUSE_SECONDS = 1
Job = tuple[socket.socket, ServiceSettings, IndexSettings, LlmSettings | None]


class _Worker:
    def __init__(self, job: Job) -> None:
        context = multiprocessing.get_context("spawn")  # Neither OpenMP nor CUDA survives a fork.
        self.line, far_end = context.Pipe()
        self.process = context.Process(target=_main, args=(job, far_end), daemon=True)
        self.process.start()
        far_end.close()

    def report(self) -> str | None:
        """Waits for the worker to be ready, which gives None, or to fail or end, which gives the reason."""
        try:
            reason: str | None = self.line.recv()
        except (EOFError, OSError):
            self.process.join()
            return f"A worker ended with exit code {self.process.exitcode}."
        return reason


def supervise(job: Job, on_ready: Callable[[], None]) -> None:
    """Raises if a first worker cannot start; a worker that ends later is replaced."""
    listener, settings, _, _ = job
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, cores // settings.workers)))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    workers: list[_Worker] = []
    with TemporaryDirectory(prefix="cuilink-metrics-") as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        try:
            workers.extend(_Worker(job) for _ in range(settings.workers))
            for worker in workers:
                if reason := worker.report():
                    raise CuilinkError(reason)
            on_ready()
            while True:
                _replace_ended(workers, job)
        except KeyboardInterrupt:
            pass
        finally:
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, signal.SIG_IGN)
            listener.close()
            for worker in workers:
                worker.process.terminate()
            for worker in workers:
                worker.process.join()


def _replace_ended(workers: list[_Worker], job: Job) -> None:
    speaking = wait([worker.line for worker in workers])
    for place, worker in enumerate(workers):
        if worker.line in speaking and (reason := worker.report()):
            logger.error("Starting another worker. %s", reason)
            worker.process.join()
            mark_process_dead(worker.process.pid)  # type: ignore[no-untyped-call]
            time.sleep(_RESTART_PAUSE_SECONDS)
            workers[place] = _Worker(job)


def _main(job: Job, line: Connection) -> None:
    def stop_with_supervisor() -> None:
        line.poll(None)  # The supervisor never writes, so this returns when it has died.
        os.kill(os.getpid(), signal.SIGTERM)

    def on_ready() -> None:
        listen(listener, settings)
        line.send(None)

    listener, settings, _, _ = job
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=stop_with_supervisor, daemon=True).start()
    configure_logging(settings.log_level)
    from app.service.worker import work

    try:
        work(*job, on_ready)
    except CuilinkError as error:
        line.send(str(error))
