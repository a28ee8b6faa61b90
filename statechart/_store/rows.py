"""Reading and writing a row of statechart_instances."""

from __future__ import annotations

import json

from statechart._engine.instance import Instance as Live
from statechart._errors import NotFound, SnapshotError, StoreError
from statechart._events import Step
from statechart._reporting import logger, summary
from statechart._store.database import Transaction
from statechart._store.records import INSTANCE_COLUMNS, InstanceRow, microseconds

_MAX_RETRY_SECONDS = 300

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

# Ids are not escaped, as the triggers search the text for them.
_to_json = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False).encode


class Taken(Exception):
    """Another transaction created the instance first."""


def read_row(transaction: Transaction, id: str, lock: str = "") -> InstanceRow:
    rows = transaction.rows(_SELECT + lock, (id,))
    if not rows:
        raise NotFound(id)
    row = InstanceRow(*rows[0])
    numbers = type(row.version) is type(row.entries) is type(row.lamport) is int
    if not (numbers and type(row.snapshot) is type(row.active) is str and isinstance(row.due, float | None)):
        raise SnapshotError(f"instance {id!r} is damaged: a column of its row has the wrong type")
    return row


def write_row(transaction: Transaction, old: InstanceRow, row: InstanceRow) -> None:
    """Replace `old`, which at version 0 is not in the table yet."""
    if not old.version:
        if not transaction.change(_INSERT, row):
            raise Taken
        return
    values = (row.version, row.entries, row.lamport, row.done, row.updated_at, row.active, row.snapshot)
    guard = (old.id, old.version, old.entries)
    if row.due == old.due and row.chart == old.chart and old.failure is None:
        changed = transaction.change(_UPDATE_SOME, values + guard)
    else:
        changed = transaction.change(_UPDATE_ALL, (*values, row.chart, row.name, row.due, *guard))
    if not changed:
        raise StoreError(f"instance {old.id!r} changed during its own step", retry_safe=True)


def mark_failing(transaction: Transaction, id: str, error: Exception, now: float) -> None:
    """List an instance as failing, and keep workers off it for a while. Its row may be damaged."""
    found = transaction.rows("SELECT failures FROM statechart_instances WHERE id = ?", [id])
    before = found[0][0] if found and type(found[0][0]) is int else 0
    transaction.change(
        "UPDATE statechart_instances SET failure = ?, failures = ?, retry_at = ? WHERE id = ? AND due <= ?",
        (str(error), before + 1, now + min(2.0 ** min(before, 20), _MAX_RETRY_SECONDS), id, now),
    )
    logger.error("%s: a due timer cannot fire: %s", id, summary(error), extra={"instance": id})


def active_column(live: Live, before: dict[str, str], step: Step, now: float) -> str:
    """Each active state with the time it was entered; see `schema.py`."""
    entered, stamp = set(step.entered), str(microseconds(now))
    ids = [state.id for state in live.root.configuration.members()]
    return _to_json([f"{stamp if id in entered else before.get(id, stamp)} {id}" for id in ids])
