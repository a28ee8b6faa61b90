"""The one gate for every change to an instance, written once for both databases.

A `Gate` holds the lock on one instance within a transaction. Each step is computed first and written only if
it stands, so after any of `OUTCOMES` the transaction is still good, and must be committed: it may hold a
refusal, or timers that fired before the event.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable
from typing import Any, NoReturn

from statechart import _codec
from statechart._codec import to_json
from statechart._engine import snapshot
from statechart._engine.instance import Instance as Live
from statechart._errors import (
    ChartError,
    MissingExtra,
    NotFound,
    Refused,
    SnapshotError,
    StepFailed,
    StoreError,
    UsageError,
)
from statechart._events import Event, Step, is_reserved
from statechart._loading import Chart
from statechart._reporting import logger, report, summary
from statechart._schemas import misfit
from statechart._store import journal, outbox
from statechart._store.context import Context
from statechart._store.database import Transaction
from statechart._store.journal import Cause, Line
from statechart._store.pinning import DamagedChart
from statechart._store.records import INSTANCE_COLUMNS, InstanceRow, Receipt, entry_times, microseconds

FAILURES = (StepFailed, SnapshotError, ChartError, DamagedChart, MissingExtra)
"""What is wrong with one instance, and not with the database."""

OUTCOMES = (Refused, NotFound, UsageError, *FAILURES)

_MAX_RETRY_SECONDS = 300
_UNTRACED = contextlib.nullcontext()

_SELECT = f"SELECT {INSTANCE_COLUMNS} FROM statechart_instances i WHERE id = ?"
_INSERT = f"""
    INSERT INTO statechart_instances ({", ".join(InstanceRow._fields)})
    VALUES ({", ".join("?" * len(InstanceRow._fields))}) ON CONFLICT DO NOTHING"""
_UPDATE = """
    UPDATE statechart_instances
    SET version = ?, entries = ?, lamport = ?, done = ?, updated_at = ?, active = ?, snapshot = ?{}
    WHERE id = ? AND version = ? AND entries = ?"""
# Naming an indexed column costs a write to its index, so these are set only when they change.
_UPDATE_ALL = _UPDATE.format(", chart = ?, name = ?, due = ?, failure = NULL, failures = 0, retry_at = NULL")
_UPDATE_SOME = _UPDATE.format("")


def read_row(transaction: Transaction, id: str, lock: str = "") -> InstanceRow:
    rows = transaction.rows(_SELECT + lock, (id,))
    if not rows:
        raise NotFound(id)
    row = InstanceRow(*rows[0])
    numbers = type(row.version) is type(row.entries) is type(row.lamport) is int
    if not (numbers and type(row.snapshot) is type(row.active) is str and isinstance(row.due, float | None)):
        raise SnapshotError(f"instance {id!r} is damaged: a column of its row has the wrong type")
    return row


def active_column(live: Live, before: dict[str, str], step: Step, now: float) -> str:
    """Each active state with the time it was entered; see `schema.py`."""
    entered, stamp = set(step.entered), str(microseconds(now))
    ids = [state.id for state in live.root.configuration.members()]
    return to_json([f"{stamp if id in entered else before.get(id, stamp)} {id}" for id in ids])


class _Taken(Exception):
    """Another transaction created the instance first."""


class Gate:
    __slots__ = ("_live", "_trouble", "_unreachable", "context", "now", "row", "trace", "transaction")

    def __init__(self, context: Context, transaction: Transaction, row: InstanceRow) -> None:
        self.context = context
        self.transaction = transaction
        self.row = row
        self.now = float(context.clock())  # read with the lock held, so that waiting for it counts
        self.trace: str | None = None
        self._live: Live | None = None
        self._unreachable: list[str] = []
        self._trouble: StoreError | None = None

    @classmethod
    def open(cls, context: Context, transaction: Transaction, id: str) -> Gate:
        return cls(context, transaction, read_row(transaction, id, context.database.lock))

    def __enter__(self) -> Gate:
        return self

    def __exit__(self, *_: object) -> None:
        if self._live is not None:
            self._live.peers = None
            self.context.recent.keep(self.row.snapshot, self._live)
            self._live = None

    @property
    def chart(self) -> Chart:
        return self.context.charts.get(self.transaction, self.row.chart)

    @property
    def live(self) -> Live:
        """The engine's instance, exactly as the row has it."""
        if self._live is None:
            row, chart = self.row, self.chart
            self._live = self.context.recent.take(row.id, row.snapshot, chart) or self._restore(chart)
            self._live.now = self.now
        return self._live

    def _restore(self, chart: Chart) -> Live:
        row = self.row
        try:
            live = snapshot.restore(
                chart._program, chart._fingerprint, snapshot.parse(row.snapshot), self.now
            )
            members = {state.id for state in live.root.configuration.members()}
            if (live.id, live.done, members) != (row.id, bool(row.done), set(entry_times(row.active))):
                raise SnapshotError("its snapshot and the rest of its row disagree")
        except SnapshotError as error:
            raise SnapshotError(f"instance {row.id!r}: {error.cause}") from None
        return live

    def span(self, kind: str, event: str | None) -> contextlib.AbstractContextManager[Any]:
        telemetry = self.context.telemetry
        return _UNTRACED if telemetry is None else telemetry.step(kind, self.row.id, event, self.trace)

    # The ways in.

    @classmethod
    def create(
        cls, context: Context, transaction: Transaction, chart: Chart, id: str, data: Any, cause: Cause
    ) -> Receipt:
        while True:
            with (
                contextlib.suppress(NotFound),
                cls.open(context, transaction, id) as gate,
                gate.span("create", None),
            ):
                return gate._repeat(cause, data, chart.name) or gate.refuse("exists", cause)
            now = float(context.clock())
            seed = context.keeper.seed() if context.keeper else os.urandom(16).hex()
            digest = context.charts.pin(transaction, chart)
            row = InstanceRow(id, digest, chart.name, 0, 0, 0, 0, None, None, 0, now, now, "[]", "")
            address = context.http.location if context.http else None
            with (
                contextlib.suppress(_Taken),
                cls(context, transaction, row) as gate,
                gate.span("create", None),
            ):
                live = gate._live = Live(chart._program, id, seed, gate.now, address)
                step = gate.attempt(lambda live: live.start(data))
                detail = {"chart": digest, "seed": seed, **({"http": address} if address else {})}
                return gate.commit(live, step, cause._replace(detail=detail), chart)

    def send(
        self, event: Event, cause: Cause, expected_version: int | None = None, session: int = 0
    ) -> Receipt:
        """An event from outside."""
        with self.span("event", event.name):
            if cause.key is not None and (receipt := self._repeat(cause, event.data)):
                return receipt
            if self.row.done:
                self.refuse("terminal", cause)
            if self.live.timers:
                self.fire_due()
            live = self.live
            receiver = live.session(session) if session else live.root
            if live.done or receiver is None:
                self.refuse("terminal", cause)
            if is_reserved(event.name):
                self.refuse("reserved", cause)
            if expected_version is not None and expected_version != self.row.version:
                self.refuse("stale", cause, f"the version is {self.row.version}, not {expected_version}")
            document = receiver.program.document
            if document.declarations and (detail := misfit(document, event.name, event.data)):
                heard = any(
                    t.roles is None or t.roles & {*event.roles} for t in receiver.candidates(event.name)
                )
                if heard or receiver.invocations or receiver.configuration.eventless:
                    self.refuse("invalid_data", cause, detail)
                self.refuse(live.why_not(event, receiver), cause)
            try:
                step = self.attempt(lambda live: live.send(event, self.now, receiver))
            except Refused as refusal:
                self.refuse(refusal.reason, cause, refusal.detail)
            if step:
                return self.commit(live, step, cause)
            report(self.row.id, step)
            reason = live.why_not(event, receiver)
            if reason == "no_transition" and not (receiver.configuration.eventless or receiver.invocations):
                self._live = live  # nothing of the chart's ran, so it is unchanged
            else:
                live.close()
            self.refuse(reason, cause)

    def fire_due(self, limit: int | None = None) -> int:
        """Fire overdue timers, each as a step. If one fails, the instance is marked as failing."""
        fired = 0
        try:
            while fired != limit and (timers := self.live.timers) and timers.first().due <= self.now:
                live, timer = self.live, timers.first()
                data = None if timer.outgoing.data is None else _codec.dumps(timer.outgoing.data)
                with self.span("timer", timer.outgoing.event):
                    step = self.attempt(lambda live: live.fire(self.now)[1])
                    self.commit(
                        live, step, Cause("timer", timer.outgoing.event, data, detail={"due": timer.due})
                    )
                fired += 1
        except FAILURES as error:
            self._mark_failing(error)
            raise
        return fired

    def _mark_failing(self, error: Exception) -> None:
        row = self.row = self.row._replace(failure=str(error), failures=self.row.failures + 1)
        retry_at = self.now + min(2.0 ** min(row.failures - 1, 20), _MAX_RETRY_SECONDS)
        self.transaction.change(
            "UPDATE statechart_instances SET failure = ?, failures = ?, retry_at = ? WHERE id = ?",
            (row.failure, row.failures, retry_at, row.id),
        )
        logger.error("%s: a due timer cannot fire: %s", row.id, summary(error), extra={"instance": row.id})

    def _repeat(self, cause: Cause, data: Any, name: str | None = None) -> Receipt | None:
        first = journal.by_key(self.transaction, self.row.id, cause.key) if cause.key is not None else None
        if first is None:
            return None
        same = first.data == cause.data or _codec.same(first.entry("").data, data)
        if not same or first.event != cause.event or name not in (None, self.row.name):
            self.refuse("key_reused", cause)
        return first.receipt()

    # Computing a step, and writing it.

    def attempt(self, run: Callable[[Live], Step]) -> Step:
        """Run a step. The engine's instance is then ahead of the row, and is forgotten unless it is committed."""
        live, self._live = self.live, None
        live.peers = self._exists
        self._unreachable = []
        try:
            step = run(live)
            if step._errors and self.context.strict:
                raise step._errors[0]
        except BaseException:
            live.close()
            if self._trouble is not None:
                raise self._trouble from None
            raise
        return step

    def _exists(self, id: str) -> bool:
        query, keeper = "SELECT 1 FROM statechart_instances WHERE id = ?", self.context.keeper
        try:
            found = id.isprintable() and bool(
                keeper.exists(id) if keeper else self.transaction.rows(query, [id])
            )
        except StoreError as error:
            self._trouble = error  # the engine reports it as a failed step, which it is not
            raise
        if not found:
            self._unreachable.append(id)
        return found

    def commit(
        self,
        live: Live,
        step: Step,
        cause: Cause,
        chart: Chart | None = None,
        times: dict[str, str] | None = None,
    ) -> Receipt:
        """Write a step. `chart` is the instance's new chart, and `times` replaces its states' times of entry."""
        old = self.row
        digest, name = (self.context.charts.pin(self.transaction, chart), chart.name) if chart else old[1:3]
        try:
            text = snapshot.dump(live, (chart or self.chart)._fingerprint)
        except SnapshotError as error:
            live.close()
            limit = error.cause.partition("the limit ")[2].partition("=")[0]
            raise StepFailed(error.cause, limit=limit or None) from None
        active = active_column(live, entry_times(old.active) if times is None else times, step, self.now)
        row = InstanceRow(
            id=old.id,
            chart=digest,
            name=name,
            version=old.version + 1,
            entries=old.entries + 1,
            lamport=max(old.lamport, cause.lamport) + 1,
            done=int(live.done),
            due=live.next_due,
            failure=None,
            failures=0,
            created_at=old.created_at,
            updated_at=self.now,
            active=active,
            snapshot=text,
        )
        if self.context.keeper:
            self.context.keeper.vet(row, step, cause.kind)
        if self._unreachable:
            cause = cause._replace(detail={**(cause.detail or {}), "unreachable": self._unreachable})
        states = live.states
        line = self._line(row, cause, states, None, journal.checksum(text))
        hooks = [hook for microstep in step._microsteps for hook in microstep.hooks]
        if hooks:
            self._write_with_hooks(row, line, step, hooks)
        else:
            self._write(row, line, step)
        self.row, self._live = row, live
        self._publish(line, step)
        return Receipt(row.id, states, row.version, live.done, False, row.lamport)

    def _write(self, row: InstanceRow, line: Line, step: Step) -> None:
        old, transaction = self.row, self.transaction
        if not old.version:
            if not transaction.change(_INSERT, row):
                raise _Taken
        else:
            values = (
                row.version,
                row.entries,
                row.lamport,
                row.done,
                row.updated_at,
                row.active,
                row.snapshot,
            )
            guard = (old.id, old.version, old.entries)
            if row.due == old.due and row.chart == old.chart and old.failure is None:
                changed = transaction.change(_UPDATE_SOME, values + guard)
            else:
                changed = transaction.change(_UPDATE_ALL, (*values, row.chart, row.name, row.due, *guard))
            if not changed:
                raise StoreError(f"instance {old.id!r} changed during its own step", retry_safe=True)
        transaction.change(journal.INSERT, line)
        if step._messages or step._cancelled:
            outbox.write(self.context, transaction, row, step)
        if row.due != old.due and row.due is not None and row.due < self.now + 60:
            self.context.wake_workers(transaction)  # for later ones, polling is prompt enough

    def _write_with_hooks(
        self, row: InstanceRow, line: Line, step: Step, hooks: list[tuple[str, str]]
    ) -> None:
        context, transaction = self.context, self.transaction
        for name, state in hooks:
            if name not in context.hooks:
                raise StepFailed(f"entering {state!r} needs the hook {name!r}: pass it to connect(hooks=...)")
        transaction.change("SAVEPOINT statechart_hook")
        callbacks = len(transaction.committed)
        self._write(row, line, step)
        for name, state in hooks:
            try:
                _check_ran(context.hooks[name](transaction.connection, context.instance(row)))
                # On PostgreSQL a statement that failed spoils the transaction, even if the hook went on.
                transaction.rows("SELECT 1")
            except Exception as error:
                self._leave_savepoint("ROLLBACK TO", name)
                self._leave_savepoint("RELEASE", name)
                del transaction.committed[callbacks:]
                cause = f"the hook {name!r} on entering {state!r} failed: {type(error).__name__}: {error}"
                raise StepFailed(cause) from error
        self._leave_savepoint("RELEASE", hooks[-1][0])

    def _leave_savepoint(self, verb: str, hook: str) -> None:
        try:
            self.transaction.change(f"{verb} SAVEPOINT statechart_hook")
        except (StoreError, UsageError) as error:
            if isinstance(error, StoreError) and error.retry_safe:
                raise
            message = (
                f"the transaction ended inside the hook {hook!r}, which must not commit or roll back: {error}"
            )
            raise StoreError(message, retry_safe=False) from None

    def _line(
        self,
        row: InstanceRow,
        cause: Cause,
        states: frozenset[str],
        refused: str | None,
        checksum: str | None,
    ) -> Line:
        roles, detail = cause.roles and to_json(cause.roles), cause.detail and to_json(cause.detail)
        return Line(
            *(
                row.id,
                row.entries,
                row.version,
                cause.kind,
                cause.event,
                cause.actor,
                roles or None,
                cause.key,
            ),
            *(
                self.now,
                row.lamport,
                to_json(sorted(states)),
                row.done,
                refused,
                checksum,
                detail or None,
                cause.data,
            ),
        )

    def _publish(self, line: Line, step: Step | None) -> None:
        context, row = self.context, self.row
        if step is not None and (step._logs or step._errors):
            report(row.id, step)
        logger.debug("%s: %s %s: %s", row.id, line.kind, line.event or "", line.refused or line.states)
        if context.listeners or context.telemetry:
            entry = line.entry(row.name, step)
            if context.telemetry:
                context.telemetry.recorded(entry)
            self.transaction.committed.append(lambda: context.announce(entry))

    def note(self, cause: Cause, refused: str | None = None) -> frozenset[str]:
        """Write a line of the journal that changes nothing else. Gives the active states."""
        states = self._live.states if self._live else self.context.instance(self.row).states
        row = self.row = self.row._replace(entries=self.row.entries + 1)
        self.transaction.change(
            "UPDATE statechart_instances SET entries = ? WHERE id = ?", (row.entries, row.id)
        )
        line = self._line(row, cause, states, refused, None)
        self.transaction.change(journal.INSERT, line)
        self._publish(line, None)
        return states

    def refuse(self, reason: str, cause: Cause, detail: str = "") -> NoReturn:
        allowed: list[str] = []
        if not self.row.done:
            with contextlib.suppress(StepFailed):  # the refusal matters more than the advice
                allowed = self.live.allowed(cause.roles)
        states = self.note(cause, reason)
        raise Refused(
            reason, event=cause.event, states=states, version=self.row.version, allowed=allowed, detail=detail
        )


def _check_ran(result: object) -> None:
    if hasattr(result, "__await__"):
        getattr(result, "close", lambda: None)()
        raise TypeError("a hook runs inside the transaction, so it cannot be async")
