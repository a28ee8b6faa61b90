"""Random valid charts, and what to send them.

Expressions keep to what Python and ECMAScript read alike, so one chart runs under either data model.
"""

from dataclasses import dataclass, field

from hypothesis import strategies as st

DESCRIPTORS = ["a", "b", "c", "a", "b", "c", "a.x", "a.*", "b c", "d"]
EVENTS = ["a", "b", "c", "d", "a.x", "a.x.y", "ax"]
FEATURES = frozenset(
    ["parallel", "history", "internal", "multi", "eventless", "final", "raise", "delay", "error", "handler"]
)
"""The default. "child" adds invoked charts, which the transcription does not run."""


@dataclass(eq=False)
class _Node:
    id: str
    kind: str
    parent: "_Node | None"
    children: list = field(default_factory=list)
    histories: list = field(default_factory=list)

    def path(self):
        return [self, *self.parent.path()] if self.parent else [self]

    def below(self):
        return [*self.histories, *(node for child in self.children for node in (child, *child.below()))]


def _compatible(a, b):
    """Whether two targets lie in different regions of a parallel state."""
    a, b = (node.parent if node.kind == "history" else node for node in (a, b))
    common = next(node for node in a.path() if node in b.path())
    return common.kind == "parallel" and common not in (a, b)


class _Writer:
    def __init__(self, random, size, datamodel, features, invoked):
        self.random, self.datamodel, self.features, self.invoked = random, datamodel, features, invoked
        self.labels = 0
        self.quiet = random.choice([0, 0, 0.6, 1])  # states without content take the engine's shortcuts
        self.root = _Node("root", "scxml", None)
        self.states = []
        for number in range(size):
            parents = [self.root] + [node for node in self.states if node.kind != "final"]
            wide = [node for node in parents if node.kind == "parallel" and len(node.children) < 2]
            parent = random.choice(
                wide if wide and self.chance(0.7) else parents[-random.choice([2, 5, 50]) :]
            )
            kind = "parallel" if self.chance(0.25, "parallel") else "state"
            if parent.kind != "parallel" and self.chance(0.15 if parent.children else 0.03, "final"):
                kind = "final" if number else kind
            self.states.append(_Node(f"s{number}", kind, parent))
            parent.children.append(self.states[-1])
        for node in self.states:
            if not node.children and node.kind == "parallel":
                node.kind = "state"
            while node.children and len(node.histories) < 2 and self.chance(0.35, "history"):
                node.histories.append(_Node(f"{node.id}h{len(node.histories)}", "history", node))

    def chance(self, probability, feature=None):
        return (feature is None or feature in self.features) and self.random.random() < probability

    def targets(self, choices):
        histories = [node for node in choices if node.kind == "history"]
        chosen = [self.random.choice(histories if histories and self.chance(0.2) else choices)]
        while self.chance(0.4, "multi"):
            others = [node for node in choices if all(_compatible(node, other) for other in chosen)]
            chosen += [self.random.choice(others)] if others else []
        return " ".join(node.id for node in chosen)

    def active(self):
        return f"In('{self.random.choice(self.states).id}')"

    def cond(self):
        if self.chance(0.06, "error"):
            return self.random.choice(["missing == 1", "absent == 2"])
        remainder = f"n % 3 == {self.random.randrange(3)}"
        return self.random.choice([self.active(), f"{self.active()} == {self.active()}", remainder, "true"])

    def log(self):
        self.labels += 1
        values = ["n", self.active(), self.active(), *(["_event.name"] if self.chance(0.1, "error") else [])]
        return f'<log label="{self.labels}" expr="[{", ".join(values)}]"/>'

    def action(self):
        event, id = self.random.choice(EVENTS), self.random.choice("xy")
        if self.chance(0.1, "raise"):
            forms = ['<raise event="{}"/>', '<send event="{}"/>', '<send event="{}" target="#_internal"/>']
            return self.random.choice(forms).format(event)
        if self.chance(0.15, "delay"):
            send = f'<send id="{id}" event="{event}" delay="{self.random.randint(1, 4)}s"/>'
            return self.random.choice([send, send, f'<cancel sendid="{id}"/>'])
        if self.invoked and self.chance(0.1):
            return (
                f'<send event="{event}" target="#_parent" delay="{self.random.randint(0, 2)}s" namelist="n"/>'
            )
        if self.chance(0.03, "error"):
            return '<assign location="n" expr="missing"/>'
        if self.chance(0.15):
            return f'<if cond="{self.cond()}">{self.action()}<else/>{self.log()}</if>'
        return '<assign location="n" expr="n + 1"/>' if self.chance(0.5) else self.log()

    def block(self, tag=None):
        if self.chance(self.quiet):
            return ""
        content = self.log() + "".join(self.action() for _ in range(self.random.choice([0, 0, 1, 2])))
        return f"<{tag}>{content}</{tag}>" if tag else content

    def transition(self, source):
        content = self.block()
        if self.chance(0.1, "eventless"):
            attributes = f'cond="{self.cond()}"'
            if self.chance(0.85):  # one that ends by itself
                attributes = f'cond="n % 5 == {self.random.randrange(5)}"'
                content = '<assign location="n" expr="n + 1"/>' + content
        else:
            rare = ["*", "error", "done.state", f"done.state.{source.id}", "done.invoke"]
            attributes = f'event="{self.random.choice(rare if self.chance(0.15) else DESCRIPTORS)}"'
            attributes += f' cond="{self.cond()}"' if self.chance(0.3) else ""
        if self.chance(0.88):
            scope = self.random.choice([self.root, *source.path(), source.parent, source.parent])
            attributes += f' target="{self.targets(scope.below() or [source])}"'
        if self.chance(0.3, "internal"):
            attributes += ' type="internal"'
        return f"<transition {attributes}>{content}</transition>"

    def history(self, node):
        deep = self.chance(0.5)
        choices = [other for other in node.parent.below() if other not in node.parent.histories]
        default = f'<transition target="{self.targets(choices if deep else node.parent.children)}">'
        kind = "deep" if deep else "shallow"
        return f'<history id="{node.id}" type="{kind}">{default}{self.block()}</transition></history>'

    def invoke(self, node):
        if self.chance(0.1, "handler"):
            return f'<invoke type="handler" src="{node.id}"/>'
        if self.chance(0.05 if self.invoked else 0.2, "child"):
            datamodel = self.random.choice(["python", self.datamodel])
            child = random_chart(self.random, 4, datamodel, self.features, invoked=True)
            forward = self.random.choice(["true", "false"])
            finalize = self.random.choice(["", "<finalize/>", f"<finalize>{self.log()}</finalize>"])
            return (
                f'<invoke autoforward="{forward}" namelist="n"><content>{child}</content>{finalize}</invoke>'
            )
        return ""

    def state(self, node):
        parts, attributes = [self.block("onentry"), self.block("onexit")], f'id="{node.id}"'
        if node.kind == "state" and node.children and self.chance(0.5):
            targets = self.targets(node.below())
            if self.chance(0.5):
                attributes += f' initial="{targets}"'
            else:
                parts.append(f'<initial><transition target="{targets}">{self.block()}</transition></initial>')
        if node.kind != "final":
            parts += [self.transition(node) for _ in range(self.random.choice([0, 1, 2, 2, 3]))]
            parts.append(self.invoke(node))
        parts += [*map(self.history, node.histories), *map(self.state, node.children)]
        return "\n".join(filter(None, [f"<{node.kind} {attributes}>", *parts, f"</{node.kind}>"]))

    def document(self):
        initial = f' initial="{self.targets(self.root.below())}"' if self.chance(0.3) else ""
        return (
            f'<scxml xmlns="http://www.w3.org/2005/07/scxml" version="1.0" datamodel="{self.datamodel}"{initial}>\n'
            '<datamodel><data id="n" expr="0"/></datamodel>\n'
            + "\n".join(map(self.state, self.root.children))
            + "\n</scxml>"
        )


def random_chart(random, size, datamodel="python", features=FEATURES, invoked=False):
    """The text of a chart of `size` states."""
    return _Writer(random, size, datamodel, features, invoked).document()


def random_script(random, length):
    """Names of events to send, and numbers of seconds to let pass."""
    return [
        random.choice(EVENTS[:3] + EVENTS) if random.random() < 0.85 else random.randint(1, 3)
        for _ in range(length)
    ]


# Drawing each choice from Hypothesis gives mostly trivial charts, so it draws a seed and shrinks the size.
_randoms = st.randoms(use_true_random=True)


def charts(datamodel="python", features=FEATURES, max_states=18):
    sizes = st.integers(2, max_states)
    return st.builds(random_chart, _randoms, sizes, st.just(datamodel), st.just(frozenset(features)))


def scripts(max_length=30):
    return st.builds(random_script, _randoms, st.integers(5, max_length))
