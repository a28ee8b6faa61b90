"""Charts that pin faults reported against other engines."""

import json
from pathlib import Path

import pytest

import statechart

CASES = sorted((Path(__file__).parent / "cases").glob("*.json"))


def test_every_chart_has_its_expectations():
    assert CASES
    assert {path.stem for path in CASES[0].parent.glob("*.scxml")} == {path.stem for path in CASES}


@pytest.mark.parametrize("restored", [False, True], ids=["live", "restored"])
@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_case(path, restored, clock):
    case = json.loads(path.read_text(encoding="utf-8"))
    machine = statechart.load(path.with_suffix(".scxml")).start(clock=clock)
    assert machine.states == set(case["initial"])
    for step in case["steps"]:
        if restored:
            machine = statechart.load(path.with_suffix(".scxml")).restore(machine.snapshot(), clock=clock)
        if "advance" in step:
            clock.advance(step["advance"])
            machine.tick()
        else:
            machine.send(step["event"], step.get("data"))
        assert machine.states == set(step["states"]), (step, case["rule"])
