"""Run one function over many inputs on a Ray cluster. Needs the `ray` extra."""

import logging
import os
import pickle
import socket
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import lru_cache
from typing import Any, TypeVar

from cuilink.errors import CuilinkError, OptionError, ServiceError

W = TypeVar("W")
T = TypeVar("T")
R = TypeVar("R")

_TASKS_PER_CPU = 2
_RETRIES = 5  # After a worker's or a node's death; an exception is never retried.


@contextmanager
def spread(
    address: str, make: Callable[[], W], call: Callable[[W, T], R]
) -> Iterator[Callable[[Iterable[T]], Iterator[R]]]:
    """Gives a lazy, ordered map of `call(make(), item)`, in which each worker process calls `make` once."""
    ray = _connect(address)
    try:
        task = ray.remote(num_cpus=1, max_retries=_RETRIES)(_work)
        recipe = ray.cloudpickle.dumps(make)

        def collect(reference: Any) -> R:
            try:
                result: R = ray.get(reference)
            except ray.exceptions.RayError as error:
                cause = getattr(error, "cause", None) or error
                if isinstance(cause, CuilinkError):
                    raise type(cause)(f"On a Ray worker: {cause}") from None
                raise ServiceError(  # Other messages may quote the input.
                    f"The work failed on Ray with {type(cause).__name__}. Check that every node has memory "
                    "to spare and this version of cuilink."
                ) from None
            return result

        def run(items: Iterable[T]) -> Iterator[R]:
            pending: deque[Any] = deque()
            for item in items:
                pending.append(task.remote(recipe, call, item))
                if len(pending) >= _TASKS_PER_CPU * max(1, ray.cluster_resources().get("CPU", 1)):
                    yield collect(pending.popleft())
            while pending:
                yield collect(pending.popleft())

        with redirect_stdout(sys.stderr):  # Ray prints a worker's death where results may be going.
            yield run
    finally:
        ray.shutdown()


def _connect(address: str) -> Any:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    try:
        import ray
    except ImportError:
        raise OptionError("--ray needs Ray: pip install ray") from None
    host, _, port = address.rpartition(":")
    if address != "auto" and not (host and port.isdecimal() and int(port) < 2**16):
        raise OptionError("--ray takes the HOST:PORT of a running cluster, or auto for this machine's")
    try:
        if address != "auto":  # Ray itself waits for minutes at a closed port.
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        ray.init(address, include_dashboard=False, log_to_driver=False, logging_level=logging.ERROR)
    except OSError:
        raise ServiceError(
            f"No Ray cluster answers at {address}. Start one with `ray start --head`."
        ) from None
    except (RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise ServiceError(f"Cannot join the Ray cluster at {address}: {error}") from error
    return ray


def _work(recipe: bytes, call: Callable[[Any, T], R], item: T) -> R:
    return call(_made(recipe), item)


@lru_cache(1)
def _made(recipe: bytes) -> Any:
    return pickle.loads(recipe)()
