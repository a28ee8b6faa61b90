"""Spans and metrics in OpenTelemetry's real SDK, logging, and listeners."""

import asyncio
import contextlib
import logging
import subprocess
import sys

import pytest
from opentelemetry import baggage, context, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import statechart
from statechart.integrations.asyncio import AsyncStore, running
from statechart.integrations.opentelemetry import Telemetry
from tests.databases import raw_connection, sql
from tests.helpers import chart

SECRET = "4111-s3cret"
ORDER = chart(
    """
    <datamodel><data id="card"/></datamodel>
    <state id="open">
      <onentry><send event="expire" delay="60s"/></onentry>
      <transition event="pay" target="paying"><assign location="card" expr="_event.data"/></transition>
      <transition event="tell"><send event="note" target="#_scxml_peer"/></transition>
      <transition event="note"><log label="noted" expr="_event.data"/></transition>
      <transition event="count" cond="int(_event.data) > 0" target="closed"/>
      <transition event="typed" sc:schema='{"type": "integer"}'/>
      <transition event="hooked" target="hooked"><assign location="card" expr="_event.data"/></transition>
      <transition event="expire" target="closed"/>
    </state>
    <state id="paying">
      <invoke id="c" type="handler" src="charge"><content expr="card"/></invoke>
      <transition event="done.invoke.c error.communication" target="closed"/>
    </state>
    <state id="hooked" sc:hook="keep"/>
    <final id="closed"/>""",
    attributes='name="order"',
)


class Collector:
    def __init__(self):
        self.exporter, self.reader = InMemorySpanExporter(), InMemoryMetricReader()
        self.traces = TracerProvider(shutdown_on_exit=False)
        self.traces.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.meters = MeterProvider([self.reader], shutdown_on_exit=False)
        self.span = self.traces.get_tracer("application").start_as_current_span

    def telemetry(self, **options):
        return Telemetry(tracer_provider=self.traces, meter_provider=self.meters, **options)

    def spans(self, name):
        return [span for span in self.exporter.get_finished_spans() if span.name == name]

    def lineage(self, span):
        by_id = {s.context.span_id: s for s in self.exporter.get_finished_spans()}
        if span.parent is None:
            return [span.name]
        assert span.parent.trace_id == span.context.trace_id
        return [*self.lineage(by_id[span.parent.span_id]), span.name]

    def points(self, name):
        [scope] = self.reader.get_metrics_data().resource_metrics[0].scope_metrics
        return [point for metric in scope.metrics if metric.name == name for point in metric.data.data_points]

    def everything(self):
        spans = "".join(span.to_json() for span in self.exporter.get_finished_spans())
        return spans + self.reader.get_metrics_data().to_json()


@pytest.fixture
def otel():
    return Collector()


@pytest.fixture
def store(connect, otel):
    store = connect(telemetry=otel.telemetry())
    store.create(ORDER, "o")
    return store


def charges(otel):
    def plain(message):
        with otel.span("bank"):
            return {}

    async def awaited(message):
        await asyncio.sleep(0)
        return plain(message)

    return {"plain": plain, "async": awaited, "awaitable": lambda message: awaited(message)}


class TestSpans:
    @pytest.mark.parametrize("kind", ["plain", "async", "awaitable"])
    def test_a_trace_goes_through_the_outbox_to_another_store(self, store, connect, otel, kind):
        with otel.span("request"):
            store.send("o", "pay")
        with otel.span("unrelated"):
            statechart.Worker(connect(telemetry=otel.telemetry()), {"charge": charges(otel)[kind]}).drain()
        [bank], [result] = otel.spans("bank"), otel.spans("statechart result")
        [handler] = otel.spans("statechart handler charge")
        assert otel.lineage(bank) == ["request", "statechart event", "statechart handler charge", "bank"]
        assert otel.lineage(result) == ["request", "statechart event", "statechart result"]
        assert handler.end_time >= bank.end_time and handler.attributes["statechart.attempt"] == 1
        assert dict(otel.spans("statechart event")[0].attributes) == {
            **{"statechart.instance": "o", "statechart.chart": "order", "statechart.event": "pay"},
            **{"statechart.outcome": "taken", "statechart.version": 2},
            **{"statechart.states": ("paying",), "statechart.done": False},
        }

    def test_in_an_asyncio_application(self, store, otel):
        async def application():
            awaited = AsyncStore(store)
            async with running(statechart.Worker(store, {"charge": charges(otel)["async"]}, poll=0.02)):
                with otel.span("request"):
                    await awaited.send("o", "pay")
                await awaited.wait_for("o", timeout=60)

        asyncio.run(application())
        assert otel.lineage(*otel.spans("bank"))[:3] == [
            "request",
            "statechart event",
            "statechart handler charge",
        ]

    def test_a_trace_follows_a_signal_with_its_state_and_without_baggage(self, store, otel, url):
        store.create(ORDER, "peer")
        remote = trace.SpanContext(7, 8, True, trace.TraceFlags(1), trace.TraceState([("vendor", "a b")]))
        caller = trace.set_span_in_context(
            trace.NonRecordingSpan(remote), baggage.set_baggage("card", SECRET)
        )
        token = context.attach(caller)
        store.send("o", "tell")
        context.detach(token)
        assert SECRET not in sql(url, "SELECT trace FROM statechart_outbox")[0][0]
        statechart.Worker(store).drain()
        sent, received = otel.spans("statechart event")
        assert (received.attributes["statechart.instance"], received.parent.span_id) == (
            "peer",
            sent.context.span_id,
        )
        assert (received.context.trace_id, received.context.trace_state["vendor"]) == (7, "a b")

    @pytest.mark.parametrize("carrier", [None, "nonsense"])
    def test_a_message_with_no_usable_trace_starts_one(self, store, otel, url, carrier):
        store.send("o", "pay")
        sql(url, "UPDATE statechart_outbox SET trace = ?", carrier)
        statechart.Worker(store, {"charge": charges(otel)["plain"]}).drain()
        assert otel.lineage(*otel.spans("bank")) == ["statechart handler charge", "bank"]

    def test_only_a_failure_is_an_error(self, store, otel):
        for event, key in [("note", "k"), ("note", "k"), ("nothing", None), ("count", None)]:
            with contextlib.suppress(statechart.Refused, statechart.StepFailed):
                store.send("o", event, key=key)
        spans = otel.spans("statechart event")
        assert [(span.attributes["statechart.outcome"], span.status.is_ok) for span in spans] == [
            *[("taken", True), ("unchanged", True), ("refused", True), ("failed", False)]
        ]
        assert spans[2].attributes["statechart.reason"] == "no_transition"
        assert (spans[3].attributes["error.type"], spans[3].attributes["code.line.number"]) == (
            "StepFailed",
            8,
        )
        assert [point.value for point in otel.points("statechart.failures")] == [1]

    def test_each_attempt_has_a_span_and_one_that_timed_out_ends(self, store, otel):
        async def charge(message):
            if message.attempt == 1:
                raise ConnectionError
            await asyncio.Event().wait()

        async def application():
            handler = statechart.Handler(charge, attempts=2, backoff=0, timeout=0.5)
            async with running(statechart.Worker(store, {"charge": handler}, poll=0.02)):
                await AsyncStore(store).wait_for("o", timeout=60)

        store.send("o", "pay")
        asyncio.run(application())
        spans = otel.spans("statechart handler charge")
        assert [span.attributes["error.type"] for span in spans] == ["ConnectionError", "CancelledError"]
        assert sum(point.count for point in otel.points("statechart.handler.duration")) == 2

    def test_an_overdue_timer_has_its_own_span_and_its_lag_is_measured(self, store, otel, clock):
        clock.advance(72)
        with pytest.raises(statechart.Refused):
            store.send("o", "pay")
        [timer], [event] = otel.spans("statechart timer"), otel.spans("statechart event")
        assert [span.attributes["statechart.outcome"] for span in (timer, event)] == ["taken", "refused"]
        [lag] = otel.points("statechart.timer.lag")
        assert (lag.count, lag.sum, lag.attributes) == (1, 12, {"statechart.chart": "order"})

    def test_refusals_are_counted_by_reason_and_not_by_what_senders_choose(self, store, otel):
        for event in ("a", "b", "error.execution"):
            with pytest.raises(statechart.Refused):
                store.send("o", event)
        store.terminate("o", reason="enough")
        counts = {tuple(p.attributes.values()): p.value for p in otel.points("statechart.refusals")}
        assert counts == {("order", "no_transition"): 2, ("order", "reserved"): 1}
        assert {p.attributes["statechart.kind"] for p in otel.points("statechart.steps")} == {
            "create",
            "terminate",
        }

    def test_with_no_sdk_set_up_it_does_nothing(self, connect):
        store = connect(telemetry=Telemetry())
        store.create(ORDER, "o")
        store.send("o", "pay")
        statechart.Worker(store, {"charge": lambda message: {}}).drain()
        assert store.get("o").done


def quote(*arguments):
    raise ValueError(arguments[-1].data)


async def quote_later(message):
    quote(message)


def go_wrong_in_every_way(store):
    """Each time with the secret as data, and with an exception that quotes it."""
    store.listen(quote)
    store.create(ORDER, "o", {"card": SECRET}, actor=SECRET, key=SECRET)
    for event in ("count", "typed", "nothing", "hooked"):
        with pytest.raises(statechart.Error):
            store.send("o", event, SECRET, actor=SECRET)
    for id, function in [("plain", quote), ("async", quote_later)]:
        store.create(ORDER, id)
        store.send(id, "pay", SECRET)
        statechart.Worker(store, {"charge": statechart.Handler(function, attempts=2, backoff=0)}).drain()
        assert store.get(id).done


class TestPrivacy:
    def test_data_stays_out_of_spans_and_metrics(self, connect, otel):
        go_wrong_in_every_way(connect(telemetry=otel.telemetry(), hooks={"keep": quote}))
        assert "ValueError" in otel.everything() and SECRET not in otel.everything()

    def test_unless_it_is_asked_for(self, connect, otel):
        go_wrong_in_every_way(connect(telemetry=otel.telemetry(record_data=True), hooks={"keep": quote}))
        handler = otel.spans("statechart handler charge")[0]
        assert handler.events[0].attributes["exception.message"] == SECRET
        assert handler.attributes["statechart.data"] == f'"{SECRET}"'
        assert otel.spans("statechart create")[0].attributes["statechart.actor"] == SECRET

    def test_data_stays_out_of_logs(self, connect, caplog):
        caplog.set_level(logging.DEBUG, "statechart")
        go_wrong_in_every_way(connect(hooks={"keep": quote}))
        with contextlib.suppress(statechart.Refused):
            connect(on_error="continue").send("o", "count", SECRET)
        assert not ORDER.start().send("count", SECRET)
        assert caplog.text.count("unhandled") == 2 and "is dead" in caplog.text
        assert SECRET not in caplog.text


class TestLogging:
    def test_log_elements(self, store, caplog):
        caplog.set_level(logging.INFO, "statechart.log")
        store.send("o", "note", {"n": 1})
        store.send("o", "note", "two\nlines %s")
        store.replay("o")
        ORDER.start().send("note", "in memory")
        assert [(r.name, r.levelname, r.getMessage()) for r in caplog.records] == [
            ("statechart.log", "INFO", text)
            for text in ('noted: {"n": 1}', "noted: two\\nlines %s", "noted: in memory")
        ]
        assert caplog.records[0].instance == "o"

    def test_a_step_that_fails_prints_nothing(self, store, caplog):
        caplog.set_level(logging.INFO, "statechart.log")
        body = '<state id="a"><transition event="e"><log label="x"/><log expr="1 / 0"/></transition></state>'
        store.create(chart(body), "p")
        with pytest.raises(statechart.StepFailed):
            store.send("p", "e")
        assert caplog.records == []


class TestListeners:
    def test_they_hear_of_steps_and_refusals_once_others_can_read_them(self, store, connect, clock):
        other, heard = connect(), []
        stop = store.listen(lambda entry: heard.append((entry, other.history("o")[-1])))
        store.send("o", "note", key="k")
        store.send("o", "note", key="k")
        for event in ("nothing", "count"):
            with pytest.raises(statechart.Error):
                store.send("o", event)
        clock.advance(60)
        store.tick()
        stop()
        store.create(ORDER, "p")
        assert [(e.event, e.refused) for e, _ in heard] == [
            ("note", None),
            ("nothing", "no_transition"),
            ("expire", None),
        ]
        assert all(entry == read for entry, read in heard)

    def test_one_that_fails_stops_neither_the_step_nor_the_others(self, store):
        heard = []
        store.listen(quote)
        store.listen(heard.append)
        assert store.send("o", "note").version == heard[0].version == 2

    def test_they_hear_nothing_of_a_rollback(self, store, url):
        heard = []
        store.listen(heard.append)
        with contextlib.closing(raw_connection(url)) as connection:
            store.send("o", "note", connection=connection)
            connection.rollback()
        assert heard == []


def test_without_the_extra():
    script = "import sys; sys.modules['opentelemetry'] = None; import statechart.integrations.opentelemetry"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "statechart-scxml[otel]" in result.stderr
