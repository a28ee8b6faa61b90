"""How time and memory grow with the chart and with the number of events."""

from __future__ import annotations

import gc
import multiprocessing
import resource
import tracemalloc
from collections.abc import Callable
from functools import partial

import statechart
from benchmarks.timing import Contender, Report
from benchmarks.work import AMOUNT, document, random_regions, regions, ring, workload


def _walk(source: str, events: list[str]) -> None:
    machine = statechart.loads(source).start()
    if not all(map(machine.send, events)):
        raise SystemExit("an event of the walk was not taken")


def _states(count: int) -> Callable[[], None]:
    return partial(_walk, document(ring("", count, "next")), ["next"] * count)


def _depth(levels: int) -> Callable[[], None]:
    def tower(name: str, other: str) -> str:
        opening = "".join(f'<state id="{name}{level}">' for level in range(levels))
        return f'{opening}<transition event="next" target="{other}0"/>{"</state>" * levels}'

    return partial(_walk, document(tower("a", "b") + tower("b", "a")), ["next"] * 10)


def _regions_together(count: int) -> Callable[[], None]:
    return partial(_walk, regions(count, 4, lambda n: "next"), ["next"] * 4)


def _regions_apart(count: int) -> Callable[[], None]:
    return partial(_walk, regions(count, 4, lambda n: f"e{n}"), [f"e{n}" for n in range(count)])


def _timers(count: int) -> Callable[[], None]:
    sends = "".join(f'<send event="ring" delay="{count - n}s"/>' for n in range(count))
    source = document(f'<state id="s"><onentry>{sends}</onentry><transition event="ring"/></state>')

    def walk() -> None:
        now = 0.0
        machine = statechart.loads(source).start(clock=lambda: now)
        while (due := machine.next_due) is not None:
            now = due
            machine.tick()

    return walk


SHAPES = {
    "states": (_states, 30_000),
    "levels": (_depth, 200),
    "regions that move together": (_regions_together, 3_000),
    "regions that move one at a time": (_regions_apart, 3_000),
    "timers": (_timers, 30_000),
}


def _peak(work: Callable[[], None]) -> int:
    gc.collect()
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def _repeating(work: Callable[[], None]) -> Contender:
    return Contender(lambda start, stop: [work() for _ in range(start, stop)])


def _growth(kind: str, count: int) -> float:
    """In a fresh process: the peak resident size after `count` events, against that after a tenth of them."""
    work = random_regions() if kind == "random" else workload("flat")
    machine = statechart.loads(work.source).start()
    peaks = []
    for start, stop in ((0, count // 10), (count // 10, count)):
        for n in range(start, stop):
            machine.send(work.events[n] if kind == "random" else f"{'next' if n % 2 else 'other'}.{n}")
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    return peaks[1] / peaks[0]


def _idle_machine() -> float:
    chart = statechart.loads(workload("guarded").source)

    def used() -> statechart.Machine:
        machine = chart.start()
        machine.send("next", AMOUNT)
        return machine

    used()
    tracemalloc.start()
    machines = [used() for _ in range(5000)]
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return size / len(machines)


def measure(report: Report) -> None:
    for name, (shape, size) in SHAPES.items():
        large = max(report.sized(size), 20)
        small_work, large_work = shape(large // 10), shape(large)
        rates = report.race(name, {"small": _repeating(small_work), "large": _repeating(large_work)}, unit=1)
        del report.rates[name]
        subject = f"loading and walking {large:,} {name}, against {large // 10:,}"
        report.add(f"{subject}: time", rates["small"] / rates["large"], "x", 15, at_most=True)
        report.add(f"{subject}: memory", _peak(large_work) / _peak(small_work), "x", 15, at_most=True)
    count = report.sized(1_000_000)
    for kind, subject in (("random", "random events over 20 regions"), ("names", "distinct event names")):
        # From a fork server, since a child of this process would inherit its peak.
        with multiprocessing.get_context("forkserver").Pool(1) as pool:
            ratio = pool.apply(_growth, (kind, count))
        report.add(
            f"memory after {count:,} {subject}, against {count // 10:,}", ratio, "x", 1.1, at_most=True
        )
    report.add("an idle Machine of guarded", _idle_machine(), " bytes", 3000, at_most=True)
