"""What many tests share."""

from pathlib import Path

import statechart

ROOT = Path(__file__).resolve().parent.parent


class Clock:
    """A clock that stands still until the test moves it."""

    def __init__(self, now=1_800_000_000.0):
        self.now = now

    def __call__(self):
        return self.now

    def advance(self, seconds):
        self.now += seconds


def scxml(body, datamodel="python", attributes=""):
    """A whole document around `body`, which starts on line 1."""
    return (
        '<scxml xmlns="http://www.w3.org/2005/07/scxml" xmlns:sc="urn:statechart:extensions" version="1.0" '
        f'datamodel="{datamodel}" {attributes}>{body}</scxml>'
    )


def chart(body, datamodel="python", attributes="", **options):
    return statechart.loads(scxml(body, datamodel, attributes), **options)
