"""`load`, `loads` and the `Chart` that they give."""

from __future__ import annotations

import hashlib
import inspect
import math
import os
import posixpath
import re
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from statechart._chart.files import Files, Forbidden, Unreadable, locate
from statechart._chart.model import MODES, SCXML_TYPES, Document, Expression, Invoke, MissingGuard
from statechart._chart.parser import SYSTEM_VARIABLES, parse
from statechart._datamodels.protocol import Options
from statechart._engine import snapshot
from statechart._engine.instance import Instance, initial_data
from statechart._engine.program import Program
from statechart._errors import ChartError, Problem, UsageError
from statechart._handlers import Handlers, Http
from statechart._limits import Limits
from statechart._machine import Machine
from statechart._reporting import logger
from statechart._schemas import schema_problems

Functions = Mapping[str, Callable[..., Any]]

_DIRECTORY = re.compile(r"""['"](?:file:)?([\w./-]+)/[\w.-]*['"]""")


class Chart:
    """A loaded chart. It never changes, and any number of machines, stores and threads may share it."""

    def __init__(
        self, source: str | bytes, file: str, files: Files, mode: MissingGuard, options: Options
    ) -> None:
        """Use `load` or `loads`."""
        linker = _Linker(files, options)
        self._document = linker.link(source, file, mode)
        problems = list(dict.fromkeys(linker.problems))
        problems.sort(key=lambda problem: (problem.file != file, problem.file, problem.line))
        if any(problem.severity == "error" for problem in problems):
            raise ChartError(problems)
        self._source = source
        self._warnings = tuple(problems)
        self._program = linker.programs[0]
        self._programs = linker.programs  # this chart's, and those of the charts it is known to invoke
        self._program.files.contents.update(files.contents)
        self._may_refuse = linker.may_refuse
        prints = " ".join(program.document.fingerprint for program in linker.programs)
        self._fingerprint = hashlib.sha256(prints.encode()).hexdigest()[:32]

    @property
    def name(self) -> str:
        """The `name` of `<scxml>`, or else of the file. A store groups a chart's versions under it."""
        file = self._document.file
        return self._document.name or ("chart" if file == _TEXT else Path(file).stem)

    @property
    def missing_guard(self) -> MissingGuard:
        """The mode in force: the stricter of the caller's and the chart's own."""
        return self._document.missing_guard

    @property
    def warnings(self) -> tuple[Problem, ...]:
        """What is suspect in the document, but did not stop it from loading."""
        return self._warnings

    def start(
        self,
        data: Mapping[str, Any] | None = None,
        *,
        clock: Callable[[], float] = time.time,
        handlers: Handlers | None = None,
        http: Http | None = None,
    ) -> Machine:
        """Start an instance in memory. `data` replaces the values of top-level `<data>`."""
        given = initial_data(self._program, data)
        token = os.urandom(32).hex()
        instance = Instance(
            self._program, token[:32], token[32:], read_clock(clock), http.location if http else None
        )
        return Machine(self, instance, clock, handlers, http)._start(given)

    def restore(
        self,
        snapshot_text: str | bytes,
        /,
        *,
        clock: Callable[[], float] = time.time,
        handlers: Handlers | None = None,
        http: Http | None = None,
    ) -> Machine:
        """Continue from `Machine.snapshot()`. Nothing runs, not even an overdue timer, until it is next used."""
        record = snapshot.parse(snapshot_text, self._program.options.limits)
        instance = snapshot.restore(self._program, self._fingerprint, record, read_clock(clock))
        return Machine(self, instance, clock, handlers, http)._resume(record)

    def __repr__(self) -> str:
        return f"<Chart {self.name}>"

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        from statechart._analysis.drawing import mimebundle  # a layer above, which only a notebook needs

        return mimebundle(self)


_TEXT = "<string>"


def read_clock(clock: Callable[[], float]) -> float:
    now: Any = clock() if callable(clock) else None
    if not (hasattr(now, "__float__") and math.isfinite(now)):
        raise UsageError("clock must be a function that gives epoch seconds as a number, such as time.time")
    return float(now)


class _Linker:
    """Parses a chart and every chart that it names, and reads all the files that they need."""

    def __init__(self, files: Files, options: Options) -> None:
        self.files = files
        self.options = options
        self.pinned = Files(options.limits)  # the same contents, without the folder
        self.problems: list[Problem] = []
        self.programs: list[Program] = []
        self.may_refuse = False
        self._seen: set[tuple[str, str]] = set()
        self._pending: list[tuple[Document, bool]] = []

    def link(self, source: str | bytes, file: str, mode: MissingGuard) -> Document:
        main = parse(source, file, Path(file).name, self.files, mode, self.problems)
        self._pending.append((main, True))
        for document, certain in self._pending:
            if certain and document.datamodel:
                program = Program(document, self.options, self.pinned, invoked=document is not main)
                self.programs.append(program)
                self.problems += [*program.malformed(), *schema_problems(document)]
            if document.missing_guard == "refuse":
                self.may_refuse |= any(t.cond is None for state in document.states for t in state.transitions)
            for invoke in _chart_invokes(document):
                self._follow(document, invoke, certain, Path(file).parent)
        return main

    def _follow(self, document: Document, invoke: Invoke, certain: bool, folder: Path) -> None:
        if invoke.document is not None:
            self._pending.append((invoke.document, certain))
        elif isinstance(invoke.src, str) and not isinstance(invoke.type, Expression):
            self._named_file(document, invoke, invoke.src, certain, folder)
        else:
            self.may_refuse = True  # the child is not known yet, and may demand it
            if invoke.src is not None:
                self._possible_files(document, invoke)

    def _named_file(self, document: Document, invoke: Invoke, src: str, certain: bool, folder: Path) -> None:
        problems = self.problems if certain else []
        try:
            path = locate(src, document.path)
            self._parse(path, str(folder / path), document.missing_guard, problems, certain)
        except Forbidden as error:
            problems.append(
                document.problem(invoke.line, "forbidden-src", str(error), "keep it beside the chart")
            )
        except Unreadable as error:
            severity = "error" if document.missing_guard == "error" else "warning"
            hint = 'paths start at the chart; for a handler, add type="handler"'
            problems.append(document.problem(invoke.line, "missing-file", str(error), hint, severity))

    def _possible_files(self, document: Document, invoke: Invoke) -> None:
        """A `srcexpr` may name any chart beside this one, or in a directory that an expression mentions."""
        directories = {".", *(found for e in document.expressions for found in _DIRECTORY.findall(e.text))}
        if isinstance(invoke.src, str):
            directories.add(posixpath.dirname(invoke.src) or ".")
        for directory in sorted(directories):
            try:
                paths = self.files.charts_in(locate(directory, document.path))
            except Forbidden:
                continue
            for path in paths:
                try:
                    self._parse(path, path, document.missing_guard, [], certain=False)
                except (Forbidden, Unreadable):
                    continue  # an error only if the chart comes to name it

    def _parse(
        self, path: str, file: str, mode: MissingGuard, problems: list[Problem], certain: bool
    ) -> None:
        key = (path, mode if certain else "")
        if key not in self._seen:
            source = self.files.read(path)
            self._seen.add(key)
            try:
                self._pending.append((parse(source, file, path, self.files, mode, problems), certain))
            except ChartError as error:
                problems += error.problems


def _chart_invokes(document: Document) -> Iterator[Invoke]:
    for state in document.states:
        for invoke in state.invokes:
            if not isinstance(invoke.type, str) or invoke.type in SCXML_TYPES:
                yield invoke


def _options(mode: str, trusted: bool, functions: Functions | None, limits: Limits | None) -> Options:
    if mode not in MODES:
        raise UsageError(f"missing_guard must be 'allow', 'error' or 'refuse', not {mode!r}")
    if not isinstance(limits, Limits | None):
        raise UsageError(f"limits must be a statechart.Limits, not {type(limits).__name__}")
    if not isinstance(functions, Mapping | None):
        raise UsageError(f"functions must be a dict of names and callables, not {type(functions).__name__}")
    for name, function in (functions or {}).items():
        if (
            not (isinstance(name, str) and name.isidentifier() and callable(function))
            or name in SYSTEM_VARIABLES
        ):
            raise UsageError(f"functions maps new names to callables, unlike {name!r}: {function!r}")
        if inspect.iscoroutinefunction(function):
            raise UsageError(f"the function {name!r} is async, but a step cannot wait: make it a handler")
    return Options(trusted is True, dict(functions or {}), limits or Limits())


def _announce(chart: Chart) -> Chart:
    for problem in chart.warnings:
        logger.warning("%s", problem)
    return chart


def load(
    path: str | os.PathLike[str],
    *,
    missing_guard: MissingGuard = "allow",
    trusted: bool = False,
    functions: Functions | None = None,
    limits: Limits | None = None,
) -> Chart:
    """Load a chart and the files it refers to. Raises `ChartError` with every problem in them.

    `missing_guard` says what a transition without `cond` means. `functions` may be called from a Python chart,
    and `trusted=True` gives such a chart all of Python.
    """
    options = _options(missing_guard, trusted, functions, limits)
    if not isinstance(path, str | bytes | os.PathLike):
        raise UsageError(f"load() takes a path, not {type(path).__name__}; for a chart's text, use loads()")
    file = os.fsdecode(path)
    try:
        with open(file, "rb") as stream:
            source = stream.read(options.limits.chart_bytes + 1)
    except (OSError, ValueError) as error:
        hint = "for a chart in a string, use loads()" if file.lstrip().startswith("<") else ""
        cause = getattr(error, "strerror", None) or error
        raise ChartError(
            [Problem(file[:200], 1, f"cannot read the chart: {cause}", hint, code="missing-file")]
        ) from None
    return _announce(Chart(source, file, Files(options.limits, Path(file).parent), missing_guard, options))


def loads(
    source: str | bytes,
    *,
    missing_guard: MissingGuard = "allow",
    trusted: bool = False,
    functions: Functions | None = None,
    limits: Limits | None = None,
    folder: str | os.PathLike[str] | None = None,
) -> Chart:
    """`load`, from text. The chart can refer to files only if it is given a `folder`."""
    options = _options(missing_guard, trusted, functions, limits)
    if not isinstance(source, str | bytes):
        raise UsageError(f"loads() takes str or bytes, not {type(source).__name__}; for a path, use load()")
    if not isinstance(folder, str | os.PathLike | None):
        raise UsageError(f"folder must be a path, not {type(folder).__name__}")
    files = Files(options.limits, None if folder is None else Path(folder))
    return _announce(Chart(source, _TEXT, files, missing_guard, options))
