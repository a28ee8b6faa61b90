"""Rewrites the plainest ECMAScript as Python: literals, variables, members, operators and `In()`."""

from __future__ import annotations

import keyword
import re

_TOKEN = re.compile(
    r"""\s*(\d+(?:\.\d+)?(?:[eE][+-]?\d+)?|[A-Za-z_]\w*|'[^'\\\n]*'|"[^"\\\n]*"|"""
    r"""[=!]==?|[<>+*/-]=|&&|\|\||\+\+|--|\S)""",
    re.ASCII,
)
_CONSTANTS = {"true": "True", "false": "False", "null": "None", "undefined": "None"}
_LEVELS = (["||"], ["&&"], ["==", "===", "!=", "!=="], ["<", "<=", ">", ">="], ["+", "-"], ["*", "/", "%"])
_SPELLING = {"||": "or", "&&": "and", "===": "==", "!==": "!="}


class Unsupported(Exception):
    """The code cannot be written for Sismic. The message says what in it."""


def translate(text: str, kind: str, variables: set[str]) -> str:
    """Python for an `Expression` of that kind. It may use no variables but those given."""
    reader = _Reader(text, variables)
    if kind == "script":
        return reader.assignments()
    result = reader.postfix(store=True) if kind in ("location", "variable") else reader.expression()
    reader.take(";")
    reader.expect("")
    return result


class _Reader:
    def __init__(self, text: str, variables: set[str]) -> None:
        self.tokens = _TOKEN.findall(text.strip())[::-1]
        self.variables = variables

    def take(self, *choices: str) -> str | None:
        return self.next() if self.tokens and self.tokens[-1] in choices else None

    def next(self) -> str:
        return self.tokens.pop() if self.tokens else ""

    def expect(self, token: str) -> None:
        if (found := self.next()) != token:
            raise Unsupported(f"ECMAScript's {found!r}")

    def assignments(self) -> str:
        lines = []
        while self.tokens:
            target = self.postfix(store=True)
            if step := self.take("++", "--"):
                lines.append(f"{target} {step[0]}= 1")
            elif sign := self.take("=", "+=", "-=", "*=", "/="):
                lines.append(f"{target} {sign} {self.expression()}")
            else:
                raise Unsupported(f"ECMAScript's {self.next()!r}")
            self.take(";")
        return "\n".join(lines)

    def expression(self) -> str:
        test = self.binary(0)
        if not self.take("?"):
            return test
        then = self.expression()
        self.expect(":")
        return f"({then} if {test} else {self.expression()})"

    def binary(self, level: int) -> str:
        if level == len(_LEVELS):
            if sign := self.take("!", "-"):
                return f"({'not ' if sign == '!' else sign}{self.binary(level)})"
            return self.postfix()
        left = self.binary(level + 1)
        while sign := self.take(*_LEVELS[level]):
            left = f"({left} {_SPELLING.get(sign, sign)} {self.binary(level + 1)})"
        return left

    def postfix(self, store: bool = False) -> str:
        value = self.primary()
        while opening := self.take(".", "["):
            if opening == "[":
                value = f"{value}[{self.expression()}]"
                self.expect("]")
            elif value == "_event":
                value = f"_event.{self.next()}"
            elif (member := self.next()) == "length":
                value = f"len({value})"
            else:
                value = f"{value}[{member!r}]" if store else f"{value}.get({member!r})"
        return value

    def primary(self) -> str:
        token = self.next()
        if token == "(":
            inner = self.expression()
            self.expect(")")
            return inner
        if token == "In":
            self.expect("(")
            state = self.expression()
            self.expect(")")
            return f"In({state})"
        if token in ("[", "{"):
            return self.collection(token, "]" if token == "[" else "}")
        if token in _CONSTANTS:
            return _CONSTANTS[token]
        known = token in self.variables or token in ("_event", "_name")
        if token[:1].isdigit() or (len(token) > 1 and token[0] in "'\"") or known:
            if keyword.iskeyword(token):
                raise Unsupported(f"the variable {token!r}, a keyword of Python,")
            return token
        raise Unsupported(f"ECMAScript's {token!r}")

    def collection(self, opening: str, closing: str) -> str:
        items = []
        while not self.take(closing):
            key = ""
            if opening == "{":
                key = repr(self.next().strip("'\"")) + ": "
                self.expect(":")
            items.append(key + self.expression())
            if not self.take(","):
                self.expect(closing)
                break
        return opening + ", ".join(items) + closing
