"""The delayed sends of one instance, in the order of their deadlines."""

from __future__ import annotations

import heapq
from typing import NamedTuple

from statechart._engine.sending import Outgoing


class Timer(NamedTuple):
    due: float
    number: int  # unique, so it breaks ties in the order of sending
    session: int
    outgoing: Outgoing


class Timers:
    __slots__ = ("_heap", "_index", "live")

    def __init__(self) -> None:
        self.live: dict[int, Timer] = {}
        self._heap: list[Timer] = []  # cancelled timers stay here until they surface or are swept
        self._index: dict[int, dict[str | None, set[int]]] = {}  # session -> sendid -> numbers

    def add(self, timer: Timer) -> None:
        self.live[timer.number] = timer
        self._index.setdefault(timer.session, {}).setdefault(timer.outgoing.sendid, set()).add(timer.number)
        heapq.heappush(self._heap, timer)

    def first(self) -> Timer:
        while self._heap[0].number not in self.live:
            heapq.heappop(self._heap)
        return self._heap[0]

    def pop(self) -> Timer:
        timer = self.live.pop(self.first().number)
        by_id = self._index[timer.session]
        by_id[timer.outgoing.sendid].discard(timer.number)
        if not by_id[timer.outgoing.sendid]:
            del by_id[timer.outgoing.sendid]
        return timer

    def cancel(self, session: int, sendid: str) -> None:
        self._drop(self._index.get(session, {}).pop(sendid, set()))

    def cancel_session(self, session: int) -> None:
        for numbers in self._index.pop(session, {}).values():
            self._drop(numbers)

    def _drop(self, numbers: set[int]) -> None:
        for number in numbers:
            del self.live[number]
        if len(self._heap) > 2 * len(self.live) + 16:
            self._heap = sorted(self.live.values())
