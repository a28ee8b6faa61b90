"""A W3C SCXML interpreter whose instances live in a database."""

from statechart._analysis.check import check
from statechart._analysis.drawing import diagram
from statechart._analysis.table import table
from statechart._errors import (
    ChartError,
    Error,
    NotFound,
    Problem,
    Refused,
    ReplayError,
    SnapshotError,
    StepFailed,
    StoreError,
    UsageError,
)
from statechart._events import Message, Step
from statechart._handlers import Handler
from statechart._limits import Limits
from statechart._loading import Chart, load, loads
from statechart._machine import Machine
from statechart._store.connecting import connect
from statechart._store.records import Entry, Instance, Receipt
from statechart._store.store import Store
from statechart._store.worker import Worker

__all__ = [
    "Chart",
    "ChartError",
    "Entry",
    "Error",
    "Handler",
    "Instance",
    "Limits",
    "Machine",
    "Message",
    "NotFound",
    "Problem",
    "Receipt",
    "Refused",
    "ReplayError",
    "SnapshotError",
    "Step",
    "StepFailed",
    "Store",
    "StoreError",
    "UsageError",
    "Worker",
    "check",
    "connect",
    "diagram",
    "load",
    "loads",
    "table",
]
