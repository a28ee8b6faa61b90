"""A W3C SCXML interpreter whose instances live in a database."""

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

__all__ = [
    "Chart",
    "ChartError",
    "Error",
    "Handler",
    "Limits",
    "Machine",
    "Message",
    "NotFound",
    "Problem",
    "Refused",
    "ReplayError",
    "SnapshotError",
    "Step",
    "StepFailed",
    "StoreError",
    "UsageError",
    "diagram",
    "load",
    "loads",
    "table",
]
