"""The charts and events that every engine is given."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lxml import etree

FOLDER = Path(__file__).parent / "workloads"
AMOUNT = {"amount": 5}

Outcome = tuple[set[str], dict[str, int]]  # the active atomic states, and the data


def document(body: str) -> str:
    return f'<scxml xmlns="http://www.w3.org/2005/07/scxml" version="1.0" datamodel="python" name="w">{body}</scxml>'


def ring(prefix: str, size: int, event: str) -> str:
    return "".join(
        f'<state id="{prefix}s{i}"><transition event="{event}" target="{prefix}s{(i + 1) % size}"/></state>'
        for i in range(size)
    )


def regions(count: int, size: int, event: Callable[[int], str]) -> str:
    body = "".join(f'<state id="r{n}">{ring(f"r{n}", size, event(n))}</state>' for n in range(count))
    return document(f'<parallel id="all">{body}</parallel>')


@dataclass
class Node:
    """A state, for the peers that do not read SCXML. `moves` are the (event, target) of unguarded transitions."""

    id: str
    parallel: bool
    children: list[Node]
    moves: list[tuple[str, str]]
    path: tuple[str, ...]

    def walk(self) -> list[Node]:
        return [self, *(node for child in self.children for node in child.walk())]

    def first_leaves(self) -> list[Node]:
        entered = self.children if self.parallel else self.children[:1]
        return [leaf for child in entered for leaf in child.first_leaves()] or [self]


@dataclass
class Work:
    name: str
    source: str
    events: list[str] = field(default_factory=lambda: ["next"])

    @property
    def guarded(self) -> bool:
        return self.name.startswith("guarded")

    def sequence(self, start: int, stop: int) -> list[str]:
        events = self.events
        return (
            events * (stop - start)
            if len(events) == 1
            else [events[i % len(events)] for i in range(start, stop)]
        )

    def after(self, count: int) -> Outcome:
        """Where `count` events lead, by arithmetic and no engine. Each region is a ring that one event turns."""
        if self.guarded:
            data = {"total": AMOUNT["amount"] * count, "count": 1 + count, "limit": 100}
            return {"captured" if count % 2 else "authorized"}, data
        times, tree = Counter(self.sequence(0, count)), self.tree()
        nodes = {node.id: node for node in tree.walk()}
        states = set()
        for start in tree.first_leaves():
            cycle = [start]
            while (following := nodes[cycle[-1].moves[0][1]].first_leaves()[0]) is not start:
                cycle.append(following)
            states.add(cycle[times[start.moves[0][0]] % len(cycle)].id)
        return states, {}

    def tree(self) -> Node:
        def read(element: Any, path: tuple[str, ...]) -> Node:
            inner = [
                read(e, (*path, e.get("id")))
                for e in element.iterchildren("{*}state", "{*}parallel", "{*}final")
            ]
            moves = [
                (t.get("event"), t.get("target"))
                for t in element.iterchildren("{*}transition")
                if not t.get("cond")
            ]
            return Node(element.get("id", "root"), element.tag.endswith("parallel"), inner, moves, path)

        return read(etree.fromstring(self.source.encode()), ())


def workload(name: str) -> Work:
    return Work(name, (FOLDER / f"{name}.scxml").read_text(encoding="utf-8"))


def random_regions() -> Work:
    """4 ** 20 configurations, so they hardly repeat."""
    events = random.Random(0).choices([f"e{n}" for n in range(20)], k=1_000_003)
    return Work("random", regions(20, 4, lambda n: f"e{n}"), events)
