import asyncio
import threading

import pytest

from app.service.scheduler import SHORT_TURN, TURN, BusyError, Scheduler


class Bench:
    """A scheduler whose compute thread records its calls, and stays in the first until released."""

    def __init__(self, max_jobs=100, max_cost=10_000):
        self.scheduler = Scheduler(max_jobs, max_cost)
        self.calls, self.entered, self.released = [], threading.Event(), threading.Event()

    def compute(self, items, options):
        self.calls.append(list(items))
        self.entered.set()
        self.released.wait(30)
        if "bad" in items:
            raise ValueError
        return [(item, options) for item in items]

    async def submit(self, items, options="same", cost=1):
        task = asyncio.create_task(self.scheduler.run(self.compute, items, options, [cost] * len(items)))
        await asyncio.to_thread(self.entered.wait, 30)
        return task

    async def finish(self, *tasks):
        self.released.set()
        outcomes = await asyncio.gather(*tasks, return_exceptions=True)
        self.scheduler.close()
        return outcomes


def play(*jobs, **limits):
    """The first job holds the thread while the others arrive."""

    async def scene():
        return await bench.finish(*[await bench.submit(*job) for job in jobs])

    bench = Bench(**limits)
    return asyncio.run(scene()), bench.calls


def test_a_lone_job_goes_at_once_and_waiting_jobs_with_equal_options_merge():
    outcomes, calls = play((["a"],), (["b", "c"],), (["d"], "other"), (["e"],))
    assert calls == [["a"], ["b", "c", "e"], ["d"]]
    assert outcomes[1:] == [[("b", "same"), ("c", "same")], [("d", "other")], [("e", "same")]]


def test_a_failure_spares_the_jobs_merged_with_it():
    outcomes, calls = play((["a"],), (["b"],), (["bad"],), (["c"],))
    assert ["b", "bad", "c"] in calls
    assert isinstance(outcomes[2], ValueError)
    assert (outcomes[1], outcomes[3]) == ([("b", "same")], [("c", "same")])


def test_big_jobs_take_turns_and_a_small_one_waits_for_one_slice():
    first, second = list(range(1_000)), list(range(1_000, 2_000))
    outcomes, calls = play((first,), (second,), (["single"],))
    assert calls[:2] == [first[:TURN], ["single"]]
    assert len(calls[2]) == SHORT_TURN
    assert {calls[2][0], calls[3][0]} == {first[TURN], second[0]}
    assert [[item for item, _ in outcome] for outcome in outcomes[:2]] == [first, second]


@pytest.mark.parametrize(("items", "sizes"), [([], [0]), (["a", "b"], [1, 1])])
def test_empty_jobs_and_items_that_cost_more_than_a_turn_are_computed(items, sizes):
    outcomes, calls = play((items, "same", 10 * TURN))
    assert [len(call) for call in calls] == sizes
    assert outcomes == [[(item, "same") for item in items]]


def test_a_full_lane_refuses_but_leaves_the_other_open():
    big = list(range(100))
    outcomes, _ = play((big,), (big,), (["a"],), (["b"],), (["c"],), max_jobs=2, max_cost=100)
    assert [isinstance(outcome, BusyError) for outcome in outcomes] == [False, True, False, False, True]


def test_cancelled_work_is_dropped():
    async def scene():
        running, waiting = await bench.submit(list(range(1_000))), await bench.submit(["gone"])
        kept = await bench.submit(["kept"])
        running.cancel()
        waiting.cancel()
        await bench.finish(running, waiting, kept)

    bench = Bench()
    asyncio.run(scene())
    assert bench.calls == [list(range(TURN)), ["kept"]]


def test_callers_who_ask_again_at_once_share_one_turn(monkeypatch):
    monkeypatch.setattr("app.service.scheduler._RETURN_SECONDS", 0.05)

    async def caller(name):
        for step in range(3):
            await bench.scheduler.run(bench.compute, [name], "same", [1])
            await asyncio.sleep(0.001 * step)

    async def scene():
        first = await bench.submit(["first"])
        await bench.finish(first, *map(caller, "abcdefgh"))

    bench = Bench()
    asyncio.run(scene())
    assert [len(call) for call in bench.calls] == [1, 8, 8, 8]
