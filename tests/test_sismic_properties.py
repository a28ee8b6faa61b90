"""Random charts in both interpreters.

The first property writes each chart twice, without the converter. The others hold the converter to its
promise: a chart about which it has no warning runs alike.
"""

import json
from dataclasses import dataclass, field
from xml.sax.saxutils import escape, quoteattr

from hypothesis import given, settings
from hypothesis import strategies as st

from statechart.integrations.sismic import from_sismic, to_sismic
from tests.helpers import chart
from tests.sismic_pair import Pair, exported, imported

EVENTS = ["a", "b", "c", "d"]
RAISED = ["x", "y"]


@dataclass(eq=False)
class Node:
    name: str
    kind: str
    parent: "Node | None"
    children: list = field(default_factory=list)
    edges: list = field(default_factory=list)
    default: "Node | None" = None
    logs: bool = False

    @property
    def ancestors(self):
        return [self.parent, *self.parent.ancestors] if self.parent else []

    @property
    def line(self):
        return [self, *self.ancestors]

    def walk(self):
        yield self
        for child in self.children:
            yield from child.walk()


@dataclass(eq=False)
class Edge:
    source: Node
    target: Node | None
    event: str | None
    watches: Node | None
    raises: str | None
    internal: bool

    @property
    def top(self):
        """The nearest state around both ends."""
        return next((s for s in self.source.ancestors if s in self.target.ancestors), None)


def grow(rng, name, parent, depth):
    kinds = ["state"] * 3 + ["parallel"] * 2 + ["atomic"] * 3 * depth
    node = Node(name, "state" if parent is None else rng.choice(kinds) if depth < 4 else "atomic", parent)
    if node.kind != "atomic":
        node.children = [grow(rng, f"{name}{n}", node, depth + 1) for n in range(rng.randint(2, 3))]
    if node.kind == "state":
        node.default = rng.choice(node.children)
        extra = rng.choice(["deep", "shallow", "final", None])
        if extra:
            node.children.append(Node(f"{name}_{extra}", extra, node, default=rng.choice(node.children)))
    return node


def random_chart(rng, keep, edges=30):
    """`keep(edges)` says whether the newest may join the others."""
    root = grow(rng, "s", None, 0)
    nodes, kept = list(root.walk()), []
    sources = [node for node in nodes if node.kind in ("atomic", "state", "parallel")]
    for node in nodes:
        node.logs = node.kind not in ("deep", "shallow") and rng.random() < 0.3
    for _ in range(edges):
        source = rng.choice(sources)
        near = list(rng.choice(source.line[:3]).walk())
        edge = Edge(
            source,
            rng.choice([None, rng.choice(nodes), *rng.choices(near, k=5)]),
            rng.choice([None, *RAISED, *EVENTS, *EVENTS]),
            rng.choice([None, None, rng.choice(sources)]),
            rng.choice([None, None, None, *RAISED]),
            rng.random() < 0.2,
        )
        source.edges.append(edge)
        if keep([*kept, edge]):
            kept.append(edge)
        else:
            source.edges.pop()
    return root


def parts(edge, in_state, send):
    """A counter, the guard and the action. What could run for ever is taken three times at most."""
    name = f"{edge.source.name}_{edge.source.edges.index(edge)}"
    guard = [f"not {in_state}({edge.watches.name!r})"] if edge.watches else []
    guard += [f"{name} < 3"] * (edge.event not in EVENTS)
    action = [f"{name} += 1"]
    return name, " and ".join(guard) or "True", "\n".join(action + ([send] if edge.raises and send else []))


def counters(root):
    return [parts(edge, "", "")[0] for node in root.walk() for edge in node.edges]


def as_yaml(root, log=False):
    def state(node):
        found = {"name": node.name}
        if node.kind in ("deep", "shallow"):
            return found | {"type": f"{node.kind} history", "memory": node.default.name}
        if log and node.logs:
            found |= {"on entry": f"log.append('+{node.name}')", "on exit": f"log.append('-{node.name}')"}
        if node.kind == "final":
            return found | {"type": "final"}
        if node.kind == "state":
            found |= {"initial": node.default.name, "states": [state(child) for child in node.children]}
        elif node.kind == "parallel":
            found["parallel states"] = [state(child) for child in node.children]
        found["transitions"] = []
        for position, edge in enumerate(node.edges):
            _, guard, action = parts(edge, "active", f"send({edge.raises!r})")
            optional = {"event": edge.event, "target": edge.target and edge.target.name}
            made = {"guard": guard, "action": action, "priority": -position}
            found["transitions"].append(made | {key: value for key, value in optional.items() if value})
        return found

    preamble = "\n".join(["log = []", *(f"{name} = 0" for name in counters(root))])
    return json.dumps({"statechart": {"name": "t", "preamble": preamble, "root state": state(root)}}) + "\n"


def as_scxml(root, log=False):
    def state(node):
        if node.kind in ("deep", "shallow"):
            return f'<history id="{node.name}" type="{node.kind}"><transition target="{node.default.name}"/></history>'
        body = ""
        if log and node.logs:
            body += f"<onentry><script>log.append('+{node.name}')</script></onentry>"
            body += f"<onexit><script>log.append('-{node.name}')</script></onexit>"
        for edge in node.edges:
            _, guard, action = parts(edge, "In", "")
            body += f"<transition cond={quoteattr(guard)}"
            body += f' event="{edge.event}"' * bool(edge.event) + ' type="internal"' * (edge.internal and log)
            body += f' target="{edge.target.name}">' if edge.target else ">"
            body += f"<script>{escape(action)}</script>" + f'<raise event="{edge.raises}"/>' * bool(
                edge.raises
            )
            body += "</transition>"
        body += "".join(state(child) for child in node.children if child not in endings)
        tag = "state" if node.kind == "atomic" else node.kind
        initial = f' initial="{node.default.name}"' if node.kind == "state" else ""
        return f'<{tag} id="{node.name}"{initial}>{body}</{tag}>'

    endings = [child for child in root.children if child.kind == "final"]
    data = "".join(f'<data id="{name}" expr="0"/>' for name in counters(root))
    return chart(
        f'<datamodel><data id="log" expr="[]"/>{data}</datamodel>' + "".join(map(state, [root, *endings]))
    )


def regions(first, second):
    """The two regions of one parallel state that hold these two states, if there are such."""
    for one in first.line:
        for other in second.line:
            if one is not other and one.parent is other.parent and one.parent.kind == "parallel":
                return one, other
    return None


def agreed(edges):
    """The subset: none of the structures that the manual lists as differences."""
    *others, edge = edges
    source, target = edge.source, edge.target
    if target:
        entered = target.ancestors[: target.ancestors.index(edge.top)] if edge.top else target.ancestors
        if any(state.kind == "parallel" for state in [*entered, edge.top] if state):
            return False  # partial-entry, cross-region, region-restart
        if target.kind == "deep" and target.parent in source.ancestors[1:]:
            return False  # history-from-inside
    for other in (other for other in others if other.event == edge.event):
        if apart := regions(source, other.source):
            if any(
                e.target and region not in e.target.line
                for e, region in zip((edge, other), apart, strict=True)
            ):
                return False  # conflict
            if edge.raises and other.raises:
                return False  # region-order
        for outer, inner in ((edge, other), (other, edge)):
            between = [s for s in inner.source.ancestors if outer.source in s.line]
            if any(s.kind == "parallel" for s in between) and not (outer.target and inner.target):
                return False  # outer-transition
    return True


def run(pair, rng):
    pair.agree()
    for _ in range(15):
        pair.send(rng.choice(EVENTS))
        pair.agree()


RANDOM = st.randoms(use_true_random=True)


@settings(max_examples=120)
@given(RANDOM)
def test_the_states_equal_sismics_where_the_semantics_agree(rng):
    root = random_chart(rng, agreed)
    run(Pair(as_yaml(root), as_scxml(root)), rng)


def quiet(conversion):
    """Nothing here is bound to a listener, so that warning does not count."""
    return all(finding.severity == "note" or finding.code == "bound" for finding in conversion.findings)


def pruned(rng, convert):
    """Any chart at all, less what the converter warns of: first transitions by name, then code."""
    root = random_chart(rng, lambda edges: True, edges=20)
    for _ in range(30):
        conversion = convert(root)
        if quiet(conversion):
            return root
        for finding in conversion.findings:
            for node in root.walk():
                if finding.where.startswith(f"transition from {node.name!r}"):
                    event = next((e for e in EVENTS + RAISED if f"on {e!r}" in finding.where), None)
                    node.edges = [edge for edge in node.edges if edge.event != event]
                elif finding.code == "region-order" and finding.where == f"state {node.name!r}":
                    for inner in (n for region in node.children[1:] for n in region.walk()):
                        inner.logs = False
                        for edge in inner.edges:
                            edge.raises = None
    raise AssertionError(conversion.findings)


@settings(max_examples=30)
@given(RANDOM)
def test_an_import_without_warnings_runs_alike(rng):
    root = pruned(rng, lambda root: from_sismic(as_yaml(root, log=True)))
    run(imported(as_yaml(root, log=True)), rng)


@settings(max_examples=30)
@given(RANDOM)
def test_an_export_without_warnings_runs_alike(rng):
    root = pruned(rng, lambda root: to_sismic(as_scxml(root, log=True)))
    run(exported(as_scxml(root, log=True)), rng)
