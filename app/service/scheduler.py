"""One compute thread, shared in turns. All state belongs to the event loop, so nothing is locked."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeVar

from app.service import metrics
from cuilink.errors import CuilinkError

Item = TypeVar("Item")
Answer = TypeVar("Answer")
Settings = TypeVar("Settings")

# Costs are counted in ordinary phrases.
SMALL_JOB = 16
TURN = 256
SHORT_TURN = 48  # For big jobs, while small ones keep coming.
_SHORT_FOR_SECONDS = 1.0
_RETURN_SECONDS = 0.001  # The wait for each caller of a merged turn.
_LARGE_ENOUGH = 64  # Small jobs; a turn gains little from more.


class BusyError(CuilinkError):
    def __init__(self) -> None:
        super().__init__("The queue is full. Try again shortly.")


@dataclass(eq=False)
class _Job:
    function: Callable[[Any, Any], Sequence[Any]]
    options: Any
    items: Sequence[Any]
    costs: Sequence[int]
    done: asyncio.Future[None]
    answers: list[Any] = field(default_factory=list)

    def next_slice(self, budget: int) -> slice:
        """At least one item, however much it costs."""
        start = end = len(self.answers)
        while end < len(self.items) and (end == start or self.costs[end] <= budget):
            budget -= self.costs[end]
            end += 1
        return slice(start, end)


@dataclass
class _Lane:
    jobs: deque[_Job] = field(default_factory=deque)
    cost: int = 0


class Scheduler:
    """Small and big jobs wait in two lanes that alternate. A turn merges jobs with equal options."""

    def __init__(self, max_jobs: int, max_cost: int) -> None:
        self._max_jobs, self._max_cost = max_jobs, max_cost
        self._small, self._big = _Lane(), _Lane()
        self._thread = ThreadPoolExecutor(1, "cuilink-compute")
        self._driver: asyncio.Task[None] | None = None
        self._short_until = 0.0
        self._arrivals = 0

    async def run(
        self,
        function: Callable[[Sequence[Item], Settings], Sequence[Answer]],
        items: Sequence[Item],
        options: Settings,
        costs: Sequence[int],
    ) -> list[Answer]:
        """What `function(items, options)` gives. Cancelling drops the items that have not had their turn."""
        cost = sum(costs)
        lane = self._small if cost <= SMALL_JOB else self._big
        if len(lane.jobs) >= self._max_jobs or lane.cost >= self._max_cost:
            raise BusyError
        job = _Job(function, options, items, costs, asyncio.get_running_loop().create_future())
        lane.jobs.append(job)
        lane.cost += cost
        self._arrivals += 1
        if self._driver is None or self._driver.done():
            self._driver = asyncio.create_task(self._drive(), context=Context())
        try:
            await job.done
        finally:
            lane.jobs.remove(job)
            lane.cost -= cost
        return job.answers

    def close(self) -> None:
        self._thread.shutdown()

    async def _drive(self) -> None:
        while any(not job.done.done() for lane in (self._small, self._big) for job in lane.jobs):
            if turn := _next_turn(self._small, TURN):
                await self._compute(turn)
                self._short_until = time.monotonic() + _SHORT_FOR_SECONDS
                if len(turn) > 1 and len(self._small.jobs) <= _LARGE_ENOUGH and not self._big.jobs:
                    await self._await_returns(len(turn))
            if turn := _next_turn(self._big, SHORT_TURN if time.monotonic() < self._short_until else TURN):
                await self._compute(turn)

    async def _await_returns(self, answered: int) -> None:
        """Callers who were just answered tend to ask again at once, and one large turn beats two small ones."""
        expected, deadline = self._arrivals + answered, time.monotonic() + answered * _RETURN_SECONDS
        while self._arrivals < expected and time.monotonic() < deadline:
            await asyncio.sleep(_RETURN_SECONDS)

    async def _compute(self, turn: dict[_Job, slice]) -> None:
        first = next(iter(turn))
        items = [item for job, part in turn.items() for item in job.items[part]]
        metrics.TURN_SIZE.observe(len(items))
        try:
            answers = iter(
                await asyncio.wrap_future(self._thread.submit(first.function, items, first.options))
            )
        except Exception as error:
            for job, part in turn.items():
                if job.done.done():
                    continue
                if len(turn) == 1:
                    job.done.set_exception(error)
                else:  # Alone, only the job at fault fails.
                    await self._compute({job: part})
            return
        for job, part in turn.items():
            job.answers += islice(answers, part.stop - part.start)
            if part.stop == len(job.items) and not job.done.done():
                job.done.set_result(None)


def _next_turn(lane: _Lane, budget: int) -> dict[_Job, slice]:
    """The first job, which then moves to the back, and as much as fits of those like it."""
    waiting = [job for job in lane.jobs if not job.done.done()]
    turn: dict[_Job, slice] = {}
    for job in waiting:
        if budget > 0 and job.function == waiting[0].function and job.options == waiting[0].options:
            turn[job] = job.next_slice(budget)
            budget -= sum(job.costs[turn[job]])
    if waiting:
        lane.jobs.remove(waiting[0])
        lane.jobs.append(waiting[0])
    return turn
