"""The null, Python and ECMAScript data models, behind the protocol in `protocol.py`."""

from __future__ import annotations

from statechart._chart.model import Document
from statechart._datamodels.ecmascript import EcmaScript
from statechart._datamodels.null import Null
from statechart._datamodels.protocol import Language, Options
from statechart._datamodels.python import Python

_LANGUAGES: dict[str, type[Language]] = {"ecmascript": EcmaScript, "python": Python, "null": Null}


def language_of(document: Document, options: Options) -> Language:
    return _LANGUAGES[document.datamodel](document, options)
