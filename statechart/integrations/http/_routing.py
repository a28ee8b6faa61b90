"""Which machine or store an incoming event is for."""

from __future__ import annotations

import inspect
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from statechart._errors import NotFound
from statechart._events import Event

Receive = Callable[[str, int, Event], None]

REMEMBERED_KEYS = 10_000


class NotYet(Exception):
    """The sender should try again."""


class Router:
    """Holds its receivers weakly, so that listening keeps no machine or store alive."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # re-entrant, as the collector may call `forget` at any point
        self._receivers: dict[str | None, tuple[weakref.ref[Any], ...]] = {}
        self._attached = False
        self._running: set[tuple[str, int, str]] = set()
        self._accepted: OrderedDict[tuple[str, int, str], None] = OrderedDict()

    def attach(self, receive: Receive, instance: str | None) -> None:
        def forget(dead: weakref.ref[Any]) -> None:
            with self._lock:
                if rest := tuple(ref for ref in self._receivers.get(instance, ()) if ref is not dead):
                    self._receivers[instance] = rest
                else:
                    self._receivers.pop(instance, None)

        reference = (weakref.WeakMethod if inspect.ismethod(receive) else weakref.ref)(receive, forget)
        with self._lock:
            # A restored machine replaces the one it continues. Stores are asked in turn, the newest first.
            others = self._receivers.get(None, ()) if instance is None else ()
            self._receivers[instance] = (reference, *others)
            self._attached = True

    def deliver(self, instance: str, session: int, event: Event, key: str | None) -> bool:
        """False if a request with this key was accepted before. Raises what the receiver raises."""
        if key is None:
            self._pass_on(instance, session, event)
            return True
        claim = instance, session, key
        with self._lock:
            if claim in self._accepted:
                return False
            if claim in self._running:
                raise NotYet("a request with this Idempotency-Key is still running")
            self._running.add(claim)
        try:
            self._pass_on(instance, session, event)
            with self._lock:
                self._accepted[claim] = None
                if len(self._accepted) > REMEMBERED_KEYS:
                    self._accepted.popitem(last=False)
        finally:
            with self._lock:
                self._running.remove(claim)
        return True

    def _pass_on(self, instance: str, session: int, event: Event) -> None:
        with self._lock:
            if not self._attached:  # a 404 while the program starts up would make the sender give up
                raise NotYet("no machine or store is listening yet")
            references = self._receivers.get(instance) or self._receivers.get(None, ())
        for reference in references:
            if (receive := reference()) is not None:
                try:
                    receive(instance, session, event)
                except NotFound:
                    continue
                return
        raise NotFound(instance)
