"""Appendix D of the Recommendation, line by line, with no cache and nothing from `statechart`.

It reads the charts of `strategies.py`. It departs from the letter in three places, each marked "Departure".
"""

from collections import deque
from types import SimpleNamespace
from xml.etree import ElementTree

STATES = ("state", "parallel", "final")


class Endless(Exception):
    """A step went on for longer than the interpreter's patience."""


class Failed(Exception):
    """An error ended a block of executable content."""


class Node:
    def __init__(self, element, parent, nodes):
        self.tag = element.tag.rpartition("}")[2]
        self.get = element.get
        self.id = element.get("id")
        self.parent = parent
        self.order = len(nodes)
        nodes.append(self)
        self.children = [Node(child, self, nodes) for child in element]

    def all(self, *tags):
        return [child for child in self.children if child.tag in tags]


def document_order(nodes):
    return sorted(nodes, key=lambda node: node.order)


def get_child_states(state):
    return state.all(*STATES)


def is_atomic_state(state):
    return not get_child_states(state)


def is_compound_state(state):
    return state.tag == "state" and not is_atomic_state(state)


def get_proper_ancestors(state1, state2):
    ancestors = []
    while state1.parent is not None and state1.parent is not state2:
        state1 = state1.parent
        ancestors.append(state1)
    return ancestors


def is_descendant(state1, state2):
    return state2 in get_proper_ancestors(state1, None)


def find_lcca(states):
    for ancestor in get_proper_ancestors(states[0], None):
        if is_compound_state(ancestor) or ancestor.tag == "scxml":  # noqa: SIM102
            if all(is_descendant(state, ancestor) for state in states[1:]):
                return ancestor
    raise AssertionError("<scxml> is an ancestor of every state")


def name_match(descriptors, name):
    for descriptor in descriptors.split():
        tokens = [token for token in descriptor.split(".") if token not in ("", "*")]
        if name.split(".")[: len(tokens)] == tokens:
            return True
    return False


def is_legal(root, configuration):
    """Section 3.11."""
    for state in [root, *configuration]:
        children = get_child_states(state)
        wanted = len(children) if state.tag == "parallel" else min(len(children), 1)
        if sum(child in configuration for child in children) != wanted:
            return False
    return all(s.tag in STATES and (s.parent is root or s.parent in configuration) for s in configuration)


class Interpreter:
    """Each of `interpret`, `send` and `fire` is one step, and leaves what it did in `trace`."""

    def __init__(self, text, clock, patience=500):
        nodes = []
        self.root = Node(ElementTree.fromstring(text), None, nodes)
        self.states = {node.id: node for node in nodes if node.tag in (*STATES, "history")}
        self.clock, self.patience = clock, patience
        self.configuration = set()
        self.states_to_invoke = set()
        self.invoked = set()
        self.internal_queue, self.external_queue = deque(), deque()
        self.history_value = {}
        self.timers = []
        self.running = True
        self.datamodel = {
            "In": lambda id: self.states[id] in self.configuration,
            "true": True,
            "_event": None,
        }
        self.begin()
        for node in nodes:
            if node.tag == "transition":
                node.source = node.parent.parent if node.parent.tag == "initial" else node.parent
                node.target = [self.states[id] for id in node.get("target", "").split()]
        for node in nodes:  # expandScxmlSource
            if node.tag == "history":
                (node.transition,) = node.children
            elif node.all("initial"):
                (node.initial,) = node.all("initial")[0].children
            elif node.tag == "scxml" or is_compound_state(node):
                target = [self.states[id] for id in node.get("initial", "").split()] or get_child_states(
                    node
                )[:1]
                node.initial = SimpleNamespace(source=node, target=target, children=[], get={}.get)

    def begin(self):
        self.rounds = 0
        self.trace = SimpleNamespace(taken=False, exited=[], entered=[], logs=[], errors=0, invoked=[])

    def atomic_ids(self):
        return {state.id for state in self.configuration if is_atomic_state(state)}

    def interpret(self):
        for datamodel in self.root.all("datamodel"):
            for data in datamodel.children:
                self.datamodel[data.id] = self.evaluate(data.get("expr"))
        self.microstep([self.root.initial])
        self.main_event_loop()

    def send(self, name):
        self.begin()
        if self.running:
            self.external_queue.append(name)
            self.take_external_event()
            self.main_event_loop()

    def fire(self):
        """Deliver the earliest delayed event, if one is due."""
        self.timers.sort(key=lambda timer: timer.due)
        if not self.timers or self.timers[0].due > self.clock():
            return False
        self.send(self.timers.pop(0).event)
        return True

    def main_event_loop(self):
        """Returns where the original would block."""
        while self.running:
            macrostep_done, thrown = False, set()
            while self.running and not macrostep_done:
                self.count()
                enabled = self.select_once(None, thrown)
                if not enabled:
                    if not self.internal_queue:
                        macrostep_done = True
                    else:
                        name = self.internal_queue.popleft()
                        self.datamodel["_event"] = SimpleNamespace(name=name)
                        failed = name == "error.execution"
                        enabled = self.select_once(name, thrown) if failed else self.select_transitions(name)
                        self.trace.errors += failed and not enabled
                if enabled:
                    thrown = set()
                    self.microstep(enabled)
            if not self.running:
                break
            for state in document_order(self.states_to_invoke):
                for invoke in state.all("invoke"):
                    # Departure: a state that is entered without having been exited keeps its invocation.
                    if invoke not in self.invoked:
                        self.invoked.add(invoke)
                        self.trace.invoked.append(invoke)
            self.states_to_invoke.clear()
            if not self.external_queue:
                return
            self.take_external_event()
        self.exit_interpreter()

    def take_external_event(self):
        name = self.external_queue.popleft()
        self.datamodel["_event"] = SimpleNamespace(name=name)
        if enabled := self.select_transitions(name):
            self.microstep(enabled)

    def count(self):
        self.rounds += 1
        if self.rounds > self.patience:
            raise Endless

    def exit_interpreter(self):
        self.final = self.atomic_ids()
        for state in reversed(document_order(self.configuration)):
            for content in state.all("onexit"):
                self.execute_content(content)
            self.configuration.remove(state)
        self.trace.errors += self.internal_queue.count("error.execution")
        self.timers.clear()

    def select_once(self, name, thrown):
        """Departure: a guard that would raise errors for ever raises one until something moves."""
        before, self.throwers = len(self.internal_queue), []
        enabled = self.select_transitions(name)
        if not enabled:
            while len(self.internal_queue) > before:
                self.internal_queue.pop()
            self.internal_queue += ["error.execution" for t in self.throwers if t not in thrown]
            thrown.update(self.throwers)
        return enabled

    def select_transitions(self, name):
        """With no name, selectEventlessTransitions."""
        enabled, self.throwers = [], []
        for state in document_order(filter(is_atomic_state, self.configuration)):
            for t in (t for s in [state, *get_proper_ancestors(state, None)] for t in s.all("transition")):
                event = t.get("event")
                if (event and name_match(event, name) if name else not event) and self.condition_match(t):
                    if t not in enabled:
                        enabled.append(t)
                    break
        return self.remove_conflicting_transitions(enabled)

    def condition_match(self, t):
        try:
            return self.evaluate(t.get("cond", "true"))
        except Failed:
            self.throwers.append(t)
            return False

    def remove_conflicting_transitions(self, enabled):
        filtered = []
        for t1 in enabled:
            preempted, to_remove = False, []
            for t2 in filtered:
                if self.compute_exit_set([t1]) & self.compute_exit_set([t2]):
                    if is_descendant(t1.source, t2.source):
                        to_remove.append(t2)
                    else:
                        preempted = True
                        break
            if not preempted:
                filtered = [t for t in filtered if t not in to_remove] + [t1]
        return filtered

    def microstep(self, enabled):
        self.trace.taken = True
        domains = [self.get_transition_domain(t) for t in enabled]
        self.exit_states(enabled)
        for t in enabled:
            self.execute_content(t)
        self.enter_states(enabled, domains)
        assert is_legal(self.root, self.configuration)

    def exit_states(self, enabled):
        states_to_exit = document_order(self.compute_exit_set(enabled))[::-1]
        self.states_to_invoke -= set(states_to_exit)
        for s in states_to_exit:
            for h in s.all("history"):
                if h.get("type") == "deep":
                    value = [s0 for s0 in self.configuration if is_atomic_state(s0) and is_descendant(s0, s)]
                else:
                    value = [s0 for s0 in self.configuration if s0.parent is s]
                self.history_value[h.id] = document_order(value)
        for s in states_to_exit:
            for content in s.all("onexit"):
                self.execute_content(content)
            self.invoked -= set(s.all("invoke"))
            self.trace.invoked = [invoke for invoke in self.trace.invoked if invoke.parent is not s]
            self.configuration.remove(s)
            self.trace.exited.append(s.id)

    def compute_exit_set(self, transitions):
        domains = [self.get_transition_domain(t) for t in transitions if t.target]
        return {s for domain in domains for s in self.configuration if is_descendant(s, domain)}

    def enter_states(self, enabled, domains):
        entry = self.compute_entry_set(enabled, [self.get_transition_domain(t) for t in enabled])
        if not is_legal(self.root, self.configuration | entry.states):
            # Departure: with some history targets the letter breaks 3.11. Then each transition enters
            # only what lies in the domain that it exited.
            entry = SimpleNamespace(states=set(), default=set(), history_content={})
            for t, domain in zip(enabled, domains, strict=True):
                own = self.compute_entry_set([t], [domain])
                inside = {s for s in own.states if is_descendant(s, domain)}
                entry.states |= inside
                entry.default |= own.default & inside
                entry.history_content |= {s: c for s, c in own.history_content.items() if s in inside}
        for s in document_order(entry.states):
            self.configuration.add(s)
            self.states_to_invoke.add(s)
            self.trace.entered.append(s.id)
            for content in s.all("onentry"):
                self.execute_content(content)
            if s in entry.default:
                self.execute_content(s.initial)
            if s in entry.history_content:
                self.execute_content(entry.history_content[s])
            if s.tag == "final":
                if s.parent is self.root:
                    self.running = False
                else:
                    grandparent = s.parent.parent
                    self.internal_queue.append(f"done.state.{s.parent.id}")
                    if grandparent.tag == "parallel" and self.is_in_final_state(grandparent):
                        self.internal_queue.append(f"done.state.{grandparent.id}")

    def compute_entry_set(self, transitions, domains):
        entry = SimpleNamespace(states=set(), default=set(), history_content={})
        for t, ancestor in zip(transitions, domains, strict=True):
            for s in t.target:
                self.add_descendant_states_to_enter(s, entry)
            for s in self.get_effective_target_states(t):
                self.add_ancestor_states_to_enter(s, ancestor, entry)
        return entry

    def add_descendant_states_to_enter(self, state, entry):
        if state.tag == "history":
            targets = self.history_value.get(state.id)
            if not targets:
                entry.history_content[state.parent] = state.transition
                targets = state.transition.target
            for s in targets:
                self.add_descendant_states_to_enter(s, entry)
            for s in targets:
                self.add_ancestor_states_to_enter(s, state.parent, entry)
            return
        entry.states.add(state)
        if is_compound_state(state):
            entry.default.add(state)
            for s in state.initial.target:
                self.add_descendant_states_to_enter(s, entry)
            for s in state.initial.target:
                self.add_ancestor_states_to_enter(s, state, entry)
        elif state.tag == "parallel":
            self.add_regions(state, entry)

    def add_ancestor_states_to_enter(self, state, ancestor, entry):
        for anc in get_proper_ancestors(state, ancestor):
            entry.states.add(anc)
            if anc.tag == "parallel":
                self.add_regions(anc, entry)

    def add_regions(self, parallel, entry):
        for child in get_child_states(parallel):
            if not any(is_descendant(s, child) for s in entry.states):
                self.add_descendant_states_to_enter(child, entry)

    def is_in_final_state(self, s):
        if is_compound_state(s):
            return any(child.tag == "final" and child in self.configuration for child in get_child_states(s))
        return s.tag == "parallel" and all(map(self.is_in_final_state, get_child_states(s)))

    def get_transition_domain(self, t):
        targets = self.get_effective_target_states(t)
        if not targets:
            return None
        internal = t.get("type") == "internal" and is_compound_state(t.source)
        if t.source is self.root or (internal and all(is_descendant(s, t.source) for s in targets)):
            return t.source
        return find_lcca([t.source, *targets])

    def get_effective_target_states(self, t):
        targets = []
        for s in t.target:
            if s.tag != "history":
                targets.append(s)
            else:
                targets += self.history_value.get(s.id) or self.get_effective_target_states(s.transition)
        return targets

    # Executable content (sections 4 and 6), as far as the random charts use it.

    def evaluate(self, expression):
        try:
            return eval(expression, self.datamodel)
        except (NameError, AttributeError):
            self.internal_queue.append("error.execution")
            raise Failed from None

    def execute_content(self, parent):
        try:
            for element in parent.children:
                self.execute(element)
        except Failed:
            return

    def execute(self, element):
        get = element.get
        if element.tag == "log":
            self.trace.logs.append((get("label"), self.evaluate(get("expr"))))
        elif element.tag == "assign":
            self.datamodel[get("location")] = self.evaluate(get("expr"))
        elif element.tag == "raise" or get("target") == "#_internal":
            self.internal_queue.append(get("event"))
        elif element.tag == "send" and get("delay"):
            due = self.clock() + int(get("delay").removesuffix("s"))
            self.timers.append(SimpleNamespace(due=due, id=get("id"), event=get("event")))
        elif element.tag == "send":
            self.external_queue.append(get("event"))
        elif element.tag == "cancel":
            self.timers = [timer for timer in self.timers if timer.id != get("sendid")]
        else:
            then, _, otherwise = element.children
            try:
                holds = self.evaluate(get("cond"))
            except Failed:  # it counts as false (5.9.1), and still ends the block (4.9)
                self.execute(otherwise)
                raise
            self.execute(then if holds else otherwise)
