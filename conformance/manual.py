"""The nine tests that ask a person to look, each as assertions on what the person should see."""

from __future__ import annotations

import http.client
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from lxml import etree

import statechart
from conformance.convert import CONF, SCXML, convert
from conformance.drivers import Driver, Failed
from conformance.suite import parse


class Subject(NamedTuple):
    """`start` starts a chart in the mode under test, and `logs` fills as it runs."""

    path: Path
    datamodel: str
    scratch: Path
    start: Callable[[Path], Driver]
    logs: list[str]

    def play(self, final: str, path: Path | None = None) -> list[str]:
        """Run to the end, which must be `final`. Gives the output of `<log>`."""
        before = len(self.logs)
        expect(set(self.start(path or self.path).finish()), {final}, "the final state")
        return self.logs[before:]


def expect(found: object, wanted: object, what: str) -> None:
    if found != wanted:
        raise Failed(f"{what} should be {wanted!r}, not {found!r}")


def reaches_pass(subject: Subject) -> None:
    """Every automatic test. Also 313 and 314, which are manual only since a processor may reject them."""
    subject.play("pass")


def duplicate_keys_are_kept(subject: Subject) -> None:
    expect(subject.play("final"), ["_event: Var1=2&Var1=3"], "the log")


def forwarded_event_is_the_same(subject: Subject) -> None:
    fields = ["name", "type", "sendid", "origin", "origintype", "invokeid", "data"]
    logs = subject.play("final")
    expect([line.split()[0] for line in logs], fields * 2, "the fields logged")
    original, forwarded = logs[: len(fields)], logs[len(fields) :]
    expect(forwarded, original, "the forwarded event")
    given = [line.split()[0] for line in original if ": " in line]
    expect(given, ["name", "type", "origin", "origintype", "invokeid"], "the fields that have a value")


def cancelled_child_runs_onexit(subject: Subject) -> None:
    expect(subject.play("final"), ["Exiting sub01", "Exiting sub0"], "the log")


def missing_script_is_rejected(subject: Subject) -> None:
    try:
        subject.start(subject.path)
    except statechart.ChartError as error:
        found = [(p.code in ("missing-file", "forbidden-src"), "<script" in p.source) for p in error.problems]
        expect(found, [(True, True)], f"(the file is at fault, it is the script's) in {error}")
    else:
        raise Failed("the document should have been rejected")


def unbound_is_like_absent(subject: Subject) -> None:
    logs = subject.play("final")
    errors = [f"error in state {state}" for state in ("s0", "s1")]
    raised = [any(line.startswith(error) for line in logs) for error in errors]
    expect(raised[1], raised[0], "whether s1 raises an error, as s0 does or does not,")
    values = [line.partition(" is")[2] for line in logs if line.startswith("entering")]
    expect(len(values), 0 if raised[0] else 2, "the number of values logged")
    expect(values[1:], values[:1], "the value in s1")


def final_state_halts(subject: Subject) -> None:
    expect(subject.play("final"), [], "the log")
    # The chart cannot show that it took event1 off the queue. A copy can: `_event` would be bound at the end.
    root = parse(subject.path)
    probe = f'<onexit xmlns="{SCXML}"><if cond="_event"><log label="read"/><else/><log label="unread"/></if></onexit>'
    root[0].append(etree.fromstring(probe))
    copy = subject.scratch / "probe.scxml"
    copy.write_bytes(etree.tostring(root))
    expect(subject.play("final", copy), ["unread"], "event1")


_RECEIVER = f"""
<scxml xmlns="{SCXML}" xmlns:conf="{CONF}" version="1.0" conf:datamodel="">
  <state id="waiting">
    <onentry><log expr="_ioprocessors['basichttp'].location"/></onentry>
    <transition event="test" conf:targetpass=""><log expr="_event.data"/></transition>
    <transition event="*" conf:targetfail=""/>
  </state>
  <conf:pass/>
  <conf:fail/>
</scxml>"""


def post_is_answered_200(subject: Subject) -> None:
    """The test is prose: it posts a form with the event's name in a header. Here, to a chart on loopback."""
    chart = subject.scratch / "receiver.scxml"
    chart.write_text(_RECEIVER, encoding="utf-8")
    chart.write_bytes(convert(chart, subject.datamodel))
    driver = subject.start(chart)
    address = urlsplit(subject.logs[0])
    headers = {"_scxmleventname": "test", "Content-Type": "application/x-www-form-urlencoded"}
    with driver.listening():
        connection = http.client.HTTPConnection(address.netloc, timeout=10)
        try:
            connection.request("POST", address.path, "key1=value1&key2=value2", headers)
            expect(connection.getresponse().status, 200, "the status")
        finally:
            connection.close()
    driver.record.posts += 1
    expect(set(driver.finish()), {"pass"}, "the final state")
    expect(subject.logs[1], '{"key1": "value1", "key2": "value2"}', "the event's data")


CHECKS: dict[str, Callable[[Subject], None]] = {
    "178": duplicate_keys_are_kept,
    "230": forwarded_event_is_the_same,
    "250": cancelled_child_runs_onexit,
    "301": missing_script_is_rejected,
    "307": unbound_is_like_absent,
    "313": reaches_pass,
    "314": reaches_pass,
    "415": final_state_halts,
    "513": post_is_answered_200,
}
