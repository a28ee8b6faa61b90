"""Which runs there are, and running each in a process that can be stopped when its time is up."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import signal
import tempfile
import time
import traceback
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import statechart
from conformance import convert, manual
from conformance.drivers import DRIVERS, Driver, Failed, Record, capturing
from conformance.suite import Document, SuiteError
from conformance.vocabulary import DATAMODELS
from statechart.integrations.http import BasicHTTP

READY_MADE = "ready-made"  # the .scxml beside an original, in ECMAScript
VARIANTS = (*DATAMODELS, READY_MADE)
MODES = tuple(DRIVERS)

_STARTUP_SECONDS = 120


@dataclass(frozen=True, slots=True)
class Case:
    document: Document
    variant: str
    mode: str


@dataclass(frozen=True, slots=True)
class Result:
    case: Case
    failure: str | None
    record: Record = field(default_factory=Record)
    seconds: float = 0.0


def exemption(document: Document, variant: str, suite: Path) -> str | None:
    """Why a test has no run in this variant. Every report lists these."""
    if variant == READY_MADE and not (suite / document.start).with_suffix(".scxml").is_file():
        return "there is no .scxml file"
    if variant == "python" and document.section == "B.2":
        return "specific to ECMAScript"
    if variant == "python" and document.id == "307":
        return "it expects a missing member to read like an unbound variable, but in Python it raises"
    return None


def _judge(case: Case, suite: Path, scratch: Path, record: Record) -> None:
    document = case.document
    check = manual.CHECKS.get(document.id) if document.manual else manual.reaches_pass
    if check is None:
        raise Failed("it is a manual test, and nothing is known about what to check")
    if case.variant == READY_MADE:
        path, datamodel = (suite / document.start).with_suffix(".scxml"), "ecmascript"
    else:
        path, datamodel = convert.write(document, suite, case.variant, scratch), case.variant
    needs_http = document.section == "C.2" or b"BasicHTTPEventProcessor" in path.read_bytes()
    # With nothing on the list, a chart can reach only its own address.
    with BasicHTTP(allow=[]) if needs_http else contextlib.nullcontext() as http:

        def start(chart: Path) -> Driver:
            return DRIVERS[case.mode](chart, record, scratch, http)

        check(manual.Subject(path, datamodel, scratch, start, record.logs))


def run_case(case: Case, suite: Path, scratch: Path) -> Result:
    """Run in this process, with no time limit."""
    record, failure, began = Record(), None, time.perf_counter()
    with tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as folder, capturing(record):
        try:
            _judge(case, suite, Path(folder), record)
        except (Failed, SuiteError) as error:
            failure = str(error)
        except Exception as error:
            failure = f"{type(error).__name__}: {error}"
            if not isinstance(error, statechart.Error):
                record.trace += traceback.format_exc().splitlines()
    return Result(case, failure, record, time.perf_counter() - began)


def _serve(pipe: Any, suite: Path, scratch: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends this process
    pipe.send("ready")
    with contextlib.suppress(EOFError):
        while True:
            pipe.send(run_case(pipe.recv(), suite, scratch))


@contextlib.contextmanager
def _child(suite: Path, scratch: Path) -> Iterator[Any]:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs, suite, scratch), daemon=True)
    process.start()
    theirs.close()
    try:
        try:
            ready = ours.poll(_STARTUP_SECONDS) and ours.recv()
        except (EOFError, OSError):
            ready = False
        if not ready:
            raise SuiteError("the process that runs the tests did not start")
        yield ours
    finally:
        process.kill()
        process.join()
        ours.close()


def _scratch() -> tempfile.TemporaryDirectory[str]:
    """On a RAM disk if there is one, or most of a durable run is spent waiting for the disk to sync."""
    in_memory = "TMPDIR" not in os.environ and os.access("/dev/shm", os.W_OK)
    return tempfile.TemporaryDirectory(dir="/dev/shm" if in_memory else None, ignore_cleanup_errors=True)


def run(cases: Iterable[Case], suite: Path, seconds: float) -> Iterator[Result]:
    """A case that hangs or crashes fails, and the rest go on in a new process."""
    with _scratch() as scratch, contextlib.ExitStack() as stack:
        pipe = None
        for case in cases:
            pipe = pipe or stack.enter_context(_child(suite, Path(scratch)))
            began, failure = time.perf_counter(), f"it exceeds the time limit of {seconds:g} s"
            try:
                pipe.send(case)
                result = pipe.recv() if pipe.poll(seconds) else None
            except (EOFError, OSError):
                result, failure = None, "the process that ran it died"
            if result is None:
                result, pipe = Result(case, failure, seconds=time.perf_counter() - began), None
                stack.close()
            yield result
