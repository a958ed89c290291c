"""Twice the capacity of a server, for minutes: wrong or lost answers, and its memory. Linux only."""

import asyncio
import json
import random
import time
from collections import Counter
from itertools import cycle
from pathlib import Path

from benchmarks.processes import private_megabytes
from cuilink import Normalizer, Options, Result
from tests.server import Server

_SIZES = (1, 1, 1, 1, 1, 1, 1, 1, 1, 41)  # Phrases in successive requests.
_PHRASES = 3_000
_OPTIONS = {"min_confidence": 0, "top_k": 3}
_CLIENTS = 32
_MOST_IN_FLIGHT = 900  # Below the usual limit of 1,024 open files.
_LOST_AFTER_SECONDS = 180
_TIE = 0.02  # In half precision, a confidence depends slightly on the rest of its batch.
_OUTCOMES = ("right", "tied", "wrong", "lost", "refused", "unsent")


def run(index: Path, minutes: float = 10) -> None:
    expected = _library_answers(index)
    with Server(index) as server:
        asyncio.run(_soak(_Load(server.port, expected), server.process.pid, minutes * 60))


def _library_answers(index: Path) -> dict[str, Result]:
    """For names of the index, every second one with a letter missing."""
    normalizer, rng = Normalizer.from_index(index), random.Random(0)
    strings, phrases = normalizer.index.catalog.strings, []
    for row in rng.sample(range(len(strings)), min(_PHRASES, len(strings))):
        name = strings[row].as_py()
        cut = rng.randrange(len(name))
        phrases.append(name[:cut] + name[cut + 1 :] if row % 2 else name)
    return dict(zip(phrases, normalizer.normalize(phrases, Options.model_validate(_OPTIONS)), strict=True))


class _Load:
    """A bare HTTP client, because a full one would take the processor from the server."""

    def __init__(self, port: int, expected: dict[str, Result]) -> None:
        self.tally: Counter[str] = Counter()
        self._port, self._expected = port, expected
        self._sizes, self._phrases = cycle(_SIZES), cycle(expected)

    def next_request(self) -> list[str]:
        return [next(self._phrases) for _ in range(next(self._sizes))]

    async def send(self, phrases: list[str]) -> None:
        try:
            async with asyncio.timeout(_LOST_AFTER_SECONDS):
                head, _, body = (await self._exchange(phrases)).partition(b"\r\n\r\n")
            reply = json.loads(body)
        except (OSError, ValueError):
            head = b""
        if head.startswith(b"HTTP/1.1 200") and len(reply["results"]) == len(phrases):
            self.tally.update(map(self._judge, phrases, map(Result.model_validate, reply["results"])))
        elif head.startswith(b"HTTP/1.1 503") and b"retry-after" in head:
            self.tally["refused"] += len(phrases)
        else:
            self.tally["lost"] += len(phrases)

    async def _exchange(self, phrases: list[str]) -> bytes:
        body = json.dumps({"phrases": phrases, **_OPTIONS})
        reader, writer = await asyncio.open_connection("127.0.0.1", self._port)
        try:
            writer.write(
                "POST /normalize HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n"
                f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
            )
            return await reader.read()
        finally:
            writer.close()

    def _judge(self, phrase: str, got: Result) -> str:
        wanted = self._expected[phrase]
        if got.phrase != phrase or got.status != wanted.status:
            return "wrong"
        if not got.match or not wanted.match or got.match.id == wanted.match.id:
            return "right"
        least = (wanted.match.confidence or 0) - _TIE
        tied = [rival.id for rival in wanted.candidates if (rival.confidence or 0) >= least]
        return "tied" if got.match.id in tied else "wrong"


async def _soak(load: _Load, pid: int, seconds: float) -> None:
    capacity = await _capacity(load, min(20, seconds / 3))
    print(f"Capacity: {capacity:,.0f} phrases/s, with {_CLIENTS} clients and requests of 1 or {max(_SIZES)}.")
    print(f"Offering {2 * capacity:,.0f} phrases/s. Counts are phrases, those of the capacity run included.")
    print(f"Tied: another concept within {_TIE} of the library's confidence. Unsent: the client was full.\n")
    print(f"| seconds | {' | '.join(_OUTCOMES)} | RssAnon MB |\n{'|---' * (len(_OUTCOMES) + 2)}|")
    started = time.monotonic()
    offering = asyncio.create_task(_offer(load, 2 * capacity, seconds))
    while not offering.done():
        await asyncio.wait([offering], timeout=seconds / 10)
        counts = " | ".join(f"{load.tally[outcome]:,}" for outcome in _OUTCOMES)
        print(f"| {time.monotonic() - started:.0f} | {counts} | {private_megabytes(pid):,} |", flush=True)
    offering.result()


async def _capacity(load: _Load, seconds: float) -> float:
    async def client() -> None:
        while time.monotonic() - started < seconds:
            await load.send(load.next_request())

    started = time.monotonic()
    await asyncio.gather(*(client() for _ in range(_CLIENTS)))
    return load.tally.total() / (time.monotonic() - started)


async def _offer(load: _Load, rate: float, seconds: float) -> None:
    """Open loop: a request leaves on schedule, whatever became of those before it."""
    started, offered = time.monotonic(), 0
    in_flight: set[asyncio.Task[None]] = set()
    async with asyncio.TaskGroup() as group:
        while offered < rate * seconds:
            await asyncio.sleep(started + offered / rate - time.monotonic())
            phrases = load.next_request()
            offered += len(phrases)
            if len(in_flight) < _MOST_IN_FLIGHT:
                in_flight.add(task := group.create_task(load.send(phrases)))
                task.add_done_callback(in_flight.discard)
            else:
                load.tally["unsent"] += len(phrases)
