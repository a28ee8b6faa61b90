"""`Machine.send`, beside the other engines."""

from __future__ import annotations

from benchmarks import engines
from benchmarks.timing import Report
from benchmarks.work import random_regions, workload


def measure(report: Report) -> None:
    names = ("flat", "nested", "parallel", "guarded", "guarded-ecmascript")
    for work in [*map(workload, names), random_regions()]:
        contenders = {
            "statechart": engines.ours(work),
            "statechart, with actor and roles": engines.ours(work, actor="a", roles=["r"]),
            "tinyactors": engines.tinyactors(work),
            "tinyactors, 50 a call": engines.tinyactors(work, batch=50),
        }
        ecmascript = work.name.endswith("ecmascript")
        if not ecmascript:
            contenders |= {name: make(work) for name, make in engines.PURE_PYTHON.items()}
        rates = report.race(work.name, contenders)
        target = None if work.name == "random" else 0.5 if ecmascript else 1
        ratio = rates["statechart"] / max(rates["tinyactors"], rates["tinyactors, 50 a call"])
        report.add(f"{work.name}, against tinyactors at its fastest", ratio, "x", target)
        if not ecmascript:
            ratio = rates["statechart"] / max(rates[name] for name in engines.PURE_PYTHON)
            report.add(
                f"{work.name}, against the fastest pure-Python peer", ratio, "x", 1 if target is None else 8
            )
