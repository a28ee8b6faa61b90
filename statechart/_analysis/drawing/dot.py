"""Writes a picture in Graphviz's DOT language."""

from __future__ import annotations

import html
import textwrap
from collections.abc import Iterable, Iterator

from statechart._analysis.drawing.picture import Edge, Node, Picture

_WIDTH = 44  # of a line of text, in characters

_HEAD = """\
graph [compound=true, newrank=true, fontname="Helvetica,Arial,sans-serif", fontsize=12, nodesep=0.4, ranksep=0.4, pad=0.1]
node [shape=box, style="rounded,filled", fillcolor="#eef2ff", color="#475569", fontname="Helvetica,Arial,sans-serif", fontsize=12, height=0.4]
edge [color="#475569", fontname="Helvetica,Arial,sans-serif", fontsize=10, arrowsize=0.8]"""

_SHAPES = {
    "initial": 'shape=point, width=0.15, height=0.15, fillcolor="#475569"',
    "junction": 'shape=diamond, style=filled, width=0.15, height=0.15, label=""',
    "fork": 'style=filled, width=0.6, height=0.06, fillcolor="#475569", label=""',
    "any": 'style="rounded,dashed", height=0.3',
    "history": "shape=ellipse, fillcolor=white",
    "final": "peripheries=2",
}
_ACTIVE = 'class="active", color="#b45309", penwidth=2.5'


def to_dot(picture: Picture) -> str:
    lines = [*_HEAD.splitlines(), *_inside(picture.root), *map(_edge, picture.edges)]
    return "digraph chart {\n" + "".join(f"    {line}\n" for line in lines) + "}\n"


def _text(lines: Iterable[str]) -> str:
    """Text for an HTML-like label, in which Graphviz still expands \\N and its like."""
    wrapped = (part for line in lines for part in textwrap.wrap(line, _WIDTH, break_on_hyphens=False))
    return "<br/>".join(html.escape(part, quote=False).replace("\\", "\\\\") for part in wrapped)


def _label(node: Node) -> str:
    title = _text([node.title])
    details = f'<br/><font point-size="10">{_text(node.details)}</font>' if node.details else ""
    return f"label=<{title}{details}>"


def _inside(parent: Node) -> Iterator[str]:
    for node in parent.children:
        region = parent.kind == "parallel" and node.kind != "history"
        style = f'style="rounded,filled{",dashed" * region}"'
        if node.children:
            fill = "#f1f5f9" if node.kind == "parallel" else "white"
            look = _ACTIVE if node.active else 'class="", color="#475569", penwidth=1'
            yield f'subgraph "cluster_{node.key}" {{'
            yield f'    graph [{_label(node)}, {style}, fillcolor="{fill}", margin=12, {look}]'
            yield from (f"    {line}" for line in _inside(node))
            yield "}"
            continue
        attributes = [_label(node)] if node.title else []
        attributes += [_SHAPES[node.kind]] if node.kind in _SHAPES else [style] * region
        attributes += [_ACTIVE, 'fillcolor="#ffe9a8"'] * node.active
        yield f'"{node.key}" [{", ".join(attributes)}]'


def _anchor(node: Node, leaving: bool) -> Node:
    """An edge of a box runs to a node inside it, and is cut at the border."""
    while node.children:
        node = [child for child in node.children if not leaving or child.title][-1 if leaving else 0]
    return node


def _edge(edge: Edge) -> str:
    attributes = [f"label=<{_text(edge.label)}>"] if edge.label else []
    attributes += ["style=dashed"] * edge.timed
    for name, node in (("ltail", edge.source), ("lhead", edge.target)):
        attributes += [f'{name}="cluster_{node.key}"'] * bool(node.children)
    line = f'"{_anchor(edge.source, True).key}" -> "{_anchor(edge.target, False).key}"'
    return f"{line} [{', '.join(attributes)}]" if attributes else line
