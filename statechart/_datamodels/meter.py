"""Bounds the work of one step.

Restricted Python is rewritten to send every call, loop and growing operator through here. One value that is
too large is an OverflowError, which a chart may handle. Too much work in all ends the step.
"""

from __future__ import annotations

import operator
import re
import string
from collections.abc import Callable, Iterator
from decimal import Decimal
from types import FunctionType, MethodDescriptorType
from typing import Any

from statechart._errors import Abort
from statechart._limits import Limits, exceeded
from statechart._values import in_order

MAX_BITS = 100_000
_SEQUENCES = (str, bytes, list, tuple)
_SIZED = (*_SEQUENCES, dict, set, frozenset)
_ITEMS_PER_ITERATION = 64  # what native code handles in the time of one interpreted round
_WIDTHS = re.compile(r"%(?:\([^)]*\))?[-#0 +]*(\*|\d*)(?:\.(\*|\d*))?")

# These read a set in order, and its order differs between processes.
_ORDERED = frozenset(
    ["list", "tuple", "enumerate", "zip", "sorted", "min", "max", "sum", "join", "extend", "dict", "fromkeys"]
)


class Meter:
    __slots__ = ("fuel", "limits")

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.fuel = limits.iterations

    def spend(self, amount: int = 1) -> bool:
        self.fuel -= amount
        if self.fuel < 0:
            raise Abort(exceeded(self.limits, "iterations", "the work of the step"), "iterations")
        return True

    def _length(self, length: float) -> None:
        if length > self.limits.snapshot_bytes:
            raise OverflowError(exceeded(self.limits, "snapshot_bytes", "the result"))

    def _bits(self, bits: float) -> None:
        if bits > MAX_BITS:
            raise OverflowError(f"the result exceeds the limit of {MAX_BITS} bits for a number")

    def sized(self, value: Any) -> Any:
        """Check a result that is at most twice the size of the operands."""
        if type(value) is int:
            return value
        if isinstance(value, _SIZED):
            self._length(len(value))
            self.spend(len(value) // _ITEMS_PER_ITERATION)
        return value

    def measure(self, value: Any) -> int:
        """About the length of a value as text. Shared parts count each time, as they would be printed."""
        total, stack = 0, [value]
        while stack:
            item = stack.pop()
            if isinstance(item, str | bytes):
                total += len(item)
            elif isinstance(item, Decimal) and item.is_finite():
                self._bits(abs(item.adjusted()) * 3.3)
            elif hasattr(item, "__len__") and not isinstance(item, type | range):
                self.spend(len(item) // 4 + 1)
                stack.extend(item.items() if isinstance(item, dict) else item)
            total += 2
            self._length(total)
        return total

    def iterate(self, items: Any) -> Iterator[Any]:
        for item in in_order(items):
            self.spend()
            yield item

    def Add(self, a: Any, b: Any) -> Any:
        return self.sized(a + b)

    def Mult(self, a: Any, b: Any) -> Any:
        if isinstance(a, int) and isinstance(b, int):
            self._bits(a.bit_length() + b.bit_length())
        elif isinstance(a, _SEQUENCES) and isinstance(b, int):
            self._length(len(a) * b)
        elif isinstance(b, _SEQUENCES) and isinstance(a, int):
            self._length(len(b) * a)
        return self.sized(a * b)

    def Pow(self, a: Any, b: Any) -> Any:
        if isinstance(a, int) and isinstance(b, int) and abs(a) > 1:
            self._bits((a.bit_length() - 1) * b)
        return a**b

    def LShift(self, a: Any, b: Any) -> Any:
        if isinstance(a, int) and isinstance(b, int):
            self._bits(a.bit_length() + b)
        return a << b

    def Mod(self, a: Any, b: Any) -> Any:
        if isinstance(a, str | bytes):
            fields = _WIDTHS.findall(a if isinstance(a, str) else a.decode("latin-1"))
            if any("*" in field for field in fields):
                raise ValueError("a width of * is not allowed")
            repeats = len(fields) if isinstance(b, dict) else 1
            self._length(sum(int(n or 0) for field in fields for n in field) + self.measure(b) * repeats)
        return self.sized(a % b)

    def augment(self, name: str, a: Any, b: Any) -> Any:
        """`a += b` and its kin, where `name` is the operator's name in `ast`."""
        if isinstance(a, list) and name in ("Add", "Mult"):
            a[:] = getattr(self, name)(a, list(self.iterate(b)) if name == "Add" else b)
            return a
        return getattr(self, name)(a, b)

    def augment_item(self, container: Any, key: Any, name: str, b: Any) -> None:
        container[key] = self.augment(name, container[key], b)

    def text(self, value: Any, conversion: int, spec: str) -> str:
        """One field of an f-string."""
        self._length(self.measure(value) + sum(map(int, re.findall(r"\d+", spec))))
        if conversion != -1:
            converters: dict[str, Callable[[Any], str]] = {"s": str, "r": repr, "a": ascii}
            value = converters[chr(conversion)](value)
        return str(self.sized(format(value, spec)))

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        self.spend()
        if type(function) is FunctionType:  # the chart's own, or the host's
            return function(*args, **kwargs)
        if type(function) is MethodDescriptorType and args:  # str.ljust(s, n) is s.ljust(n)
            function, args = function.__get__(args[0]), args[1:]
        name = getattr(function, "__name__", "")
        if name in _ORDERED:
            args = tuple(map(in_order, args))
        if name in ("sorted", "sort", "min", "max") and (key := kwargs.get("key")) is not None:
            kwargs["key"] = lambda item: self.call(key, item)
        if name in _CHECKS:
            return self.sized(_CHECKS[name](self, function, *args, **kwargs))
        return self.sized(function(*args, **kwargs))


def _range(meter: Meter, function: Any, *args: Any) -> Any:
    result = function(*args)
    if len(result) > meter.limits.iterations:
        raise OverflowError(exceeded(meter.limits, "iterations", "the range"))
    meter.spend(len(result) // _ITEMS_PER_ITERATION)
    return result


def _pad(meter: Meter, function: Any, width: int, *rest: Any) -> Any:
    meter._length(width)
    return function(width, *rest)


def _join(meter: Meter, function: Any, items: Any) -> Any:
    parts = list(items)
    meter._length(sum(map(len, parts)) + len(function.__self__) * len(parts))
    return function(parts)


def _replace(meter: Meter, function: Any, *args: Any, **kwargs: Any) -> Any:
    owner: Any = function.__self__
    if isinstance(owner, str | bytes) and len(args) > 1:
        meter._length(len(owner) + owner.count(args[0]) * len(args[1]))
    return function(*args, **kwargs)


def _extend(meter: Meter, function: Any, items: Any) -> None:
    function(list(items))
    meter.sized(function.__self__)


def _sum(meter: Meter, function: Any, items: Any, start: Any = 0) -> Any:
    if not isinstance(start, _SEQUENCES):
        return function(items, start)
    for item in items:
        start = meter.Add(start, item)
    return start


def _round(meter: Meter, function: Any, number: Any, ndigits: Any = None) -> Any:
    meter.measure(number)
    meter._bits(abs(operator.index(ndigits or 0)) * 3.3)
    return function(number, ndigits)


def _convert(meter: Meter, function: Any, *args: Any, **kwargs: Any) -> Any:
    meter.measure((args, kwargs))
    return function(*args, **kwargs)


def _format(meter: Meter, function: Any, *args: Any, **kwargs: Any) -> str:
    """`str.format`, without the fields that read attributes."""
    parts, position = [], 0
    for literal, field, spec, conversion in string.Formatter().parse(function.__self__):
        parts.append(literal)
        if field is None:
            continue
        if not re.fullmatch(r"\w*", field):
            raise ValueError(f"the field {field!r} of format() is not a plain name: use an f-string")
        if not field:
            field, position = str(position), position + 1
        value = args[int(field)] if field.isdigit() else kwargs[field]
        parts.append(meter.text(value, ord(conversion) if conversion else -1, spec or ""))
    return str(_join(meter, "".join, parts))


_CHECKS: dict[str, Callable[..., Any]] = {
    "range": _range,
    "join": _join,
    "replace": _replace,
    "extend": _extend,
    "sum": _sum,
    "round": _round,
    "format": _format,
    **dict.fromkeys(["ljust", "rjust", "center", "zfill"], _pad),
    **dict.fromkeys(["str", "repr", "int"], _convert),
}
