"""Damaged charts and snapshots raise only our own errors, when read and when used."""

import contextlib
import copy
import functools
import json
import re
from decimal import Decimal

from hypothesis import given
from hypothesis import strategies as st

import statechart
from tests.helpers import Clock, scxml
from tests.reference.strategies import EVENTS, FEATURES, charts
from tests.test_properties import LIMITS, examples, quiet  # noqa: F401

randoms = st.randoms(use_true_random=True)
ours = functools.partial(contextlib.suppress, statechart.Error)
HANDLERS = {"work": lambda message: message.data, "out": lambda message: 1}


def use(machine, clock, events):
    for event in events:
        with ours():
            machine.send(event)
        clock.advance(2)
    for call in (machine.tick, machine.allowed, lambda: (machine.data, machine.output, repr(machine))):
        with ours():
            call()
    try:
        snapshot = machine.snapshot()
    except statechart.Error:
        return
    with ours():
        machine.chart.restore(snapshot, clock=clock, handlers=HANDLERS)


WORDS = [
    "",
    " ",
    "s0",
    "s1 s2",
    "s0h0",
    "s1h0 s1",
    "*",
    ".",
    "#_parent",
    "#_",
    "-1s",
    "deep",
    "handler",
    "(",
    "é",
]
TAGS = [
    "state",
    "parallel",
    "final",
    "history",
    "initial",
    "transition",
    "invoke",
    "onentry",
    "send",
    "scxml",
]


def damage_chart(text, random):
    lines = text.splitlines()
    line, other = random.randrange(len(lines)), random.randrange(len(lines))
    values = list(re.finditer(r' (\w+)="([^"]*)"', text))
    value, donor = random.choice(values), random.choice(values)
    old, new = random.sample(TAGS, 2)
    match random.randrange(8):
        case 0:
            return text[: value.start()] + text[value.end() :]
        case 1:
            return text[: value.start(1)] + donor[1] + text[value.end(1) :]
        case 2 | 3 | 4:
            return text[: value.start(2)] + random.choice([donor[2], *WORDS]) + text[value.end(2) :]
        case 5:
            return re.sub(rf"(</?){old}\b", rf"\g<1>{new}", text)
        case 6:
            lines.insert(other, lines[line])
        case _:
            lines.insert(other, lines.pop(line))
    return "\n".join(lines)


@examples(30)
@given(charts(features=FEATURES | {"child"}, max_states=8) | charts("ecmascript", max_states=6), randoms)
def test_damaged_charts(text, random):
    for _ in range(5):
        damaged, clock = damage_chart(text, random), Clock()
        with ours():
            use(statechart.loads(damaged, limits=LIMITS).start(clock=clock), clock, EVENTS)


RICH = """<datamodel><data id="x"/><data id="same" expr="x"/><data id="f" expr="{function}"/></datamodel>
<parallel id="p"><transition event="pause" target="paused"/><transition event="quit" target="z"/>
  <onentry><send event="ring" delay="3s" namelist="x"/>
    <send type="outbox" event="out" delay="1s" namelist="x"/></onentry>
  <state id="a"><history id="h"><transition target="a1"/></history>
    <state id="a1"><transition event="next" cond="f(1)" target="a2"/></state>
    <state id="a2"><datamodel><data id="late" expr="1"/></datamodel>
      <transition event="*"><log expr="[_event.data, x, _sessionid]"/></transition></state></state>
  <state id="b"><invoke type="handler" src="work" namelist="x"/>
    <invoke id="kid" autoforward="true"><content>{child}</content><finalize/></invoke></state>
</parallel>
<state id="paused"><transition event="resume" target="h"/></state>
<final id="z"><donedata><content expr="x"/></donedata></final>"""
CHILD = """<state id="c"><onentry><send event="up" target="#_parent" delay="2s"/></onentry>
  <onexit><log expr="_event.name"/></onexit></state>"""

JUNK = [
    *(
        None,
        True,
        -1,
        0,
        1,
        2,
        0.5,
        10**400,
        "",
        "a",
        "z",
        "h",
        "nan",
        "\ud800",
        "#_internal",
        "http",
        "outbox",
    ),
    *([], [[]], ["a1"], [None], {}, {"a": 1}, {"$": "?"}, {"$": "ref", "id": 0}, {"$": "function"}),
    *({"$": "undefined"}, {"$": "float", "v": "nan"}, {"$": "event", "v": [1]}, {"$": "xml", "v": "<"}),
    {"$": "def", "id": 5, "v": [{"$": "ref", "id": 5}]},
]


@functools.cache
def rich(datamodel):
    function = "lambda v: v" if datamodel == "python" else "(v) => v"
    body = RICH.format(function=function, child=scxml(CHILD, datamodel))
    chart = statechart.loads(scxml(body, datamodel, 'binding="late"'), limits=LIMITS)
    machine = chart.start({"x": {"k": [1, Decimal(2), (3,)]}}, clock=Clock(), handlers=HANDLERS)
    snapshots = []
    for event in ("next", "pause", "resume", "next", "quit"):
        machine.send(event, {"n": [1]})
        snapshots.append(machine.snapshot())
    return chart, [snapshots[3]] * 4 + snapshots


def places(holder):
    for key in list(holder) if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from places(holder[key])


def damage_snapshot(text, random):
    if random.random() < 0.1:
        position = random.randrange(len(text))
        return text[:position] + random.choice(["", "0", '"', "]", "x"]) + text[position + 1 :]
    record = json.loads(text)
    found = list(places(record))
    (holder, key), (donor, donor_key) = random.choice(found), random.choice(found)
    if random.random() < 0.15:
        del holder[key]
    else:
        holder[key] = copy.deepcopy(donor[donor_key] if random.random() < 0.2 else random.choice(JUNK))
    return json.dumps(record)


@examples(60)
@given(st.sampled_from(["python", "python", "ecmascript"]), randoms)
def test_damaged_snapshots(datamodel, random):
    chart, snapshots = rich(datamodel)
    for _ in range(8):
        damaged, clock = damage_snapshot(random.choice(snapshots), random), Clock()
        try:
            machine = chart.restore(damaged, clock=clock, handlers=HANDLERS)
        except statechart.SnapshotError:
            continue
        with ours():
            machine.drain()
        use(machine, clock, random.sample(["next", "pause", "resume", "other", "quit"], 4))
