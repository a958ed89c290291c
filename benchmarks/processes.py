"""Run a function in a process of its own, watch its memory, and call a server as clients do."""

import http.client
import json
import multiprocessing
import os
import re
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from pathlib import Path
from unittest.mock import patch


def private_megabytes(pid: int) -> int:
    """Linux only. Mapped index files are shared, and are not counted."""
    found = re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) // 1024 if found else 0


def apart(function, *arguments):
    """The result, the seconds, and the peak private megabytes. OpenBLAS is left to choose its own kernel."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS")}
    with (
        patch.dict(os.environ, environment, clear=True),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
    ):
        pid, peak, started = pool.submit(os.getpid).result(), 0, time.perf_counter()
        job = pool.submit(function, *arguments)
        while not wait([job], 0.05).done:
            peak = max(peak, private_megabytes(pid))
        return job.result(), time.perf_counter() - started, peak


def post_each(port: int, path: str, bodies: list[dict]) -> list[float]:
    """One after another on one connection; the seconds of each."""
    connection, times = http.client.HTTPConnection("127.0.0.1", port), []
    for body in bodies:
        started = time.perf_counter()
        connection.request("POST", path, json.dumps(body).encode(), {"Content-Type": "application/json"})
        reply = connection.getresponse()
        json.loads(reply.read())
        times.append(time.perf_counter() - started)
        if reply.status != 200:
            raise RuntimeError(f"{path} answered {reply.status}")
    connection.close()
    return times


def concurrent_rate(port: int, phrases: list[str], clients: int) -> float:
    started = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        shares = ([{"phrases": [phrase]} for phrase in phrases[client::clients]] for client in range(clients))
        list(pool.map(lambda bodies: post_each(port, "/normalize", bodies), shares))
    return len(phrases) / (time.perf_counter() - started)
