"""Sismic's interpreter and ours, side by side."""

import json

from sismic.interpreter import Interpreter
from sismic.io import import_from_yaml

import statechart
from statechart.integrations.sismic import from_sismic, to_sismic
from tests.helpers import Clock


class Pair:
    def __init__(self, yaml, chart, conversion=None, *, data=None, context=None, restart=False):
        self.chart, self.conversion, self.restart = chart, conversion, restart
        self.clock = Clock(1_800_000_000.0)
        self.machine = chart.start(data=data, clock=self.clock)
        assert not self.machine.first_step.errors
        self.sismic = Interpreter(import_from_yaml(yaml), initial_context=context or data)
        self.sismic.clock.time = self.clock.now
        self.settle()

    @property
    def codes(self):
        return {finding.code for finding in self.conversion.findings}

    def settle(self):
        assert len(self.sismic.execute(max_steps=2000)) < 2000
        if self.restart:
            self.machine = self.chart.restore(self.machine.snapshot(), clock=self.clock)

    def send(self, name, **data):
        step = self.machine.send(name.replace(" ", "_"), data or None)
        assert not step.errors
        self.sismic.queue(name, **data)
        self.settle()
        return step

    def advance(self, seconds):
        self.clock.advance(seconds)
        assert not any(step.errors for step in self.machine.tick())
        self.sismic.clock.time = self.clock.now
        self.settle()

    @property
    def ours(self):
        return set() if self.machine.done else set(self.machine.states)

    @property
    def theirs(self):
        return {name.replace(" ", "_") for name in self.sismic.statechart.leaf_for(self.sismic.configuration)}

    def values(self, name):
        """Ours, then Sismic's."""
        return self.machine.data[name], self.sismic.context[name]

    def agree(self):
        assert self.ours == self.theirs
        assert self.machine.done == self.sismic.final
        ours, theirs = (
            {k: v for k, v in data.items() if k[0] != "_" and not callable(v) and k != "math"}
            for data in (self.machine.data, self.sismic.context)
        )
        assert ours == theirs


def imported(yaml, *, trusted=False, functions=None, **options):
    conversion = from_sismic(yaml)
    chart = statechart.loads(conversion.text, trusted=trusted, functions=functions)
    assert not chart.warnings
    return Pair(yaml, chart, conversion, **options)


def exported(chart, **options):
    conversion = to_sismic(chart)
    return Pair(conversion.text, chart, conversion, **options)


def yaml_of(root, preamble="log = []"):
    """A whole file around a root state in YAML's flow style."""
    return f"statechart:\n  name: test\n  preamble: {json.dumps(preamble)}\n  root state: {' '.join(root.split())}\n"
