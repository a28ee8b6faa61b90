"""From bytes to an XML tree whose elements know their lines, and from content to values."""

from __future__ import annotations

import copy
import json
import re
from dataclasses import dataclass
from typing import Any, NoReturn

from lxml import etree

from statechart._errors import ChartError, Problem
from statechart._limits import Limits, exceeded
from statechart._values import Xml

Element = etree._Element

# libxml2 wants the declaration first. These find the blank space before it, after any BOM.
_LEADING_SPACE = re.compile(
    rb"(\xff\xfe)((?:[ \t\r\n]\0)+)|(\xfe\xff)((?:\0[ \t\r\n])+)|((?:\xef\xbb\xbf)?)([ \t\r\n]+)"
)
_MARKUP = re.compile(r"<!--.*?-->|<!\[CDATA\[.*?]]>|<\?.*?\?>|(<)[^/!?]", re.DOTALL)
_NEWLINE = re.compile(r"\r\n?")

_HINTS = (
    (
        r"encoding|UTF-8",
        'save the file as UTF-8, or name its encoding: <?xml version="1.0" encoding="windows-1252"?>',
    ),
    (r"amplification|loop", "entities that expand this much are refused"),
    (r"Entity '.*' not defined|external entity", "external entities are refused, and HTML's are not XML"),
    (r"Unescaped '<'|invalid element name", "write < as &lt;, or put a script in <![CDATA[ ]]>"),
    (r"EntityRef|no name", "write & as &amp;, so && is &amp;&amp;"),
    (r"prefix sc\b", 'add xmlns:sc="urn:statechart:extensions" to <scxml>'),
    (r"AttValue", "put the value in straight quotes"),
    (r"empty|Start tag expected", "a chart is an XML document whose root is <scxml>"),
)


@dataclass(slots=True)
class Tree:
    root: Element
    lines: list[str]
    starts: dict[Element, int]

    def line(self, element: Element) -> int:
        return self.starts[element]


def _parser(encoding: str | None, huge: bool = False) -> etree.XMLParser:
    return etree.XMLParser(
        encoding=encoding,
        resolve_entities="internal",
        load_dtd=False,
        no_network=True,
        remove_comments=True,
        remove_pis=True,
        huge_tree=huge,
    )


def read_tree(source: str | bytes, file: str, limits: Limits) -> Tree:
    """Parse a document, or raise `ChartError` at the place where it stops being XML."""
    encoding = "utf-8" if isinstance(source, str) else None
    raw = source.encode("utf-8", "surrogatepass") if isinstance(source, str) else source
    if len(raw) > limits.chart_bytes:
        raise ChartError([Problem(file, 1, exceeded(limits, "chart_bytes", "the chart"), code="limit")])
    skipped = 0
    body = raw
    if space := _LEADING_SPACE.match(raw):
        mark, blank = (group for group in space.groups() if group is not None)
        skipped, body = blank.count(b"\n"), mark + raw[space.end() :]
    # libxml2 has bounds of its own, just above our defaults.
    parser = _parser(encoding, huge=limits.chart_depth > 240 or len(raw) > 10_000_000)
    try:
        root = etree.fromstring(body, parser)
    except etree.XMLSyntaxError as error:
        raise ChartError([_syntax_problem(error, raw, file, skipped, limits)]) from None
    try:
        text = raw.decode(encoding or root.getroottree().docinfo.encoding or "utf-8", "replace")
    except LookupError:  # libxml2 knows more encodings than Python; only quoted lines suffer
        text = raw.decode("ascii", "replace")
    text = _NEWLINE.sub("\n", text.lstrip("\ufeff"))
    return Tree(root, text.split("\n"), _start_lines(root, text, skipped))


def _syntax_problem(
    error: etree.XMLSyntaxError, raw: bytes, file: str, skipped: int, limits: Limits
) -> Problem:
    line = max(error.lineno or 1, 1) + skipped
    message = re.sub(r", line \d+, column \d+$", "", error.msg or "the document is empty").strip()
    if "Excessive depth" in message:
        return Problem(file, line, exceeded(limits, "chart_depth", "the nesting"), code="limit")
    hint = next((hint for pattern, hint in _HINTS if re.search(pattern, message)), "")
    quoted = b"".join(raw.split(b"\n", line)[line - 1 : line])[:400].replace(b"\0", b"")
    source = quoted.decode(errors="replace").strip()
    return Problem(file, line, f"not well-formed XML: {message}", hint, source, code="xml")


def _start_lines(root: Element, text: str, skipped: int) -> dict[Element, int]:
    """lxml gives the last line of a tag, and only up to 65,535, so the tags are counted here."""
    elements = list(root.iter(etree.Element))
    starts = []
    line, position = 1, 0
    for match in _MARKUP.finditer(text):
        if match[1]:
            line += text.count("\n", position, match.start())
            position = match.start()
            starts.append(line)
    if len(starts) != len(elements):  # an entity holds markup
        starts = [(element.sourceline or 1) + skipped for element in elements]
    return dict(zip(elements, starts, strict=True))


def inner_markup(element: Element) -> str:
    """The content of an element as it was written: its text, or its children as XML."""
    if not len(element):
        return element.text or ""
    parts = [(element.text or "").replace("&", "&amp;").replace("<", "&lt;")]
    for child in element:
        alone = copy.deepcopy(child)  # a copy declares only the namespaces that it uses
        parts.append(etree.tostring(alone, encoding="unicode"))
    return "".join(parts)


def _not_json(constant: str) -> NoReturn:
    raise ValueError(constant)


def interpret(text: str) -> Any:
    """Content as JSON if it is JSON, else as XML if it is XML, else as space-normalised text (B.2.1)."""
    text = text.strip()
    try:
        return json.loads(text, parse_constant=_not_json)
    except (ValueError, RecursionError):
        pass
    if text.startswith("<"):
        try:
            root = etree.fromstring(text.encode("utf-8", "replace"), _parser("utf-8"))
        except etree.XMLSyntaxError:
            pass
        else:
            return Xml(etree.tostring(root, encoding="unicode"))
    return re.sub(r"[ \t\r\n]+", " ", text)
