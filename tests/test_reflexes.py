"""A fused choice, and a machine's short way past its driver, do exactly what the session would have done."""

from decimal import Decimal
from unittest import mock
from xml.sax.saxutils import quoteattr

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import statechart
from statechart._engine import reflexes
from tests.helpers import chart

# Valid in both languages. Some throw for some events, and one never compiles.
VALUES = ["n + 1", "m + n", "0", "_event.data['k']", "_event.data['k'] + n", "nothing", "_event.name", "n +"]
GUARDS = [
    "true",
    "false",
    "n > 2",
    "m > n",
    "_event.data['k'] > 1",
    "nothing",
    "In('a')",
    "_event.name == 'go'",
]
EFFECTS = {"python": "seen.append(n)", "ecmascript": "seen.push(n) < 0"}
STATES = ["a", "b", "c"]


def assignments():
    one = st.tuples(
        st.sampled_from(["n", "m", "m", "undeclared"]), st.sampled_from([*VALUES, *VALUES[:3], "In('b')"])
    )
    assign = one.map(lambda pair: f'<assign location="{pair[0]}" expr={quoteattr(pair[1])}/>')
    return st.lists(st.one_of(*[assign] * 8, st.just('<raise event="raised"/>')), max_size=2).map("".join)


@st.composite
def bodies(draw, datamodel):
    def transition():
        cond = quoteattr(draw(st.sampled_from([*GUARDS, EFFECTS[datamodel]])))
        event = draw(st.sampled_from(["go", "go", "go", "error"]))
        target = draw(st.sampled_from([*STATES, *STATES, "", "h", "top"]))
        roles = draw(st.sampled_from(["", "", "", 'sc:roles="r"']))
        return f'<transition event="{event}" cond={cond} target="{target}" {roles}>{draw(assignments())}</transition>\n'

    def state(id):
        blocks = "".join(f"<{tag}>{draw(assignments())}</{tag}>\n" for tag in ("onentry", "onexit"))
        return f'<state id="{id}">{blocks}{"".join(transition() for _ in range(draw(st.integers(1, 3))))}</state>'

    data = '<datamodel><data id="n" expr="0"/><data id="m" expr="1"/><data id="seen" expr="[]"/></datamodel>'
    history = '<history id="h"><transition target="b"/></history>'
    return f'{data}<state id="top">{history}{"".join(map(state, STATES))}</state>'


def trace(body, datamodel, payloads, hot):
    seen = []
    with mock.patch.object(reflexes, "HOT", hot):
        try:
            machine = chart(body, datamodel, limits=statechart.Limits(microsteps=20)).start()
            for payload in payloads:
                step = machine.send("go", payload)
                errors = [(error.line, error.expression, error.cause) for error in step.errors]
                seen.append(
                    (bool(step), step.exited, step.entered, errors, machine.states, repr(machine.data))
                )
        except statechart.StepFailed as error:
            seen.append(error.limit)
    return seen


@pytest.mark.parametrize("datamodel", ["python", "ecmascript"])
@settings(max_examples=120)
@given(st.data())
def test_fused_and_unfused_runs_are_the_same(datamodel, data):
    body = data.draw(bodies(datamodel))
    payload = st.sampled_from([None, {"k": 1}, {"k": 2}, {"k": Decimal("1.2345678901234567891")}, [1]])
    payloads = data.draw(st.lists(payload, min_size=10, max_size=16))
    assert trace(body, datamodel, payloads, hot=1) == trace(body, datamodel, payloads, hot=-1)


TIMED = """<datamodel><data id="seen" expr="[]"/><data id="n" expr="0"/></datamodel>
<state id="top">
  <transition event="late" target="a"><assign location="seen" expr="seen + [now()]"/></transition>
  <state id="a">
    <transition event="go" target="b"/>
    <transition event="wait"><send id="t" event="late" delay="3s"/></transition>
  </state>
  <state id="b">
    <transition event="go" sc:roles="r" target="c"/>
    <transition event="go" target="a"/>
    <transition event="wait"><cancel sendid="t"/></transition>
  </state>
  <state id="c">
    <transition event="go" cond="_event.actor == 'ann'" target="a"><assign location="n" expr="n + 1"/></transition>
    <transition event="wait"><assign location="seen" expr="seen + [(_event.roles, _event.data)]"/></transition>
  </state>
</state>"""


@settings(max_examples=150)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["go", "go", "wait", "other"]),
            st.sampled_from([None, {"k": 1}]),
            st.sampled_from([None, "ann", "bo"]),
            st.sampled_from([None, [], ["r"], ("x", "r"), ["x"]]),
        ),
        min_size=20,
        max_size=40,
    )
)
def test_senders_and_timers_fare_the_same_on_the_short_way(sends):
    def run(**options):
        readings = [0]  # one for each send, so that a second reading fails
        machine = chart(TIMED, "python").start(clock=readings.pop, **options)
        for second, (event, data, actor, roles) in enumerate(sends, 1):
            readings[:] = [second]
            step = machine.send(event, data, actor=actor, roles=roles)
            yield bool(step), step.exited, step.entered, machine.states, machine.data, machine.next_due

    with mock.patch.object(reflexes, "HOT", 1):
        assert list(run()) == list(run(handlers={}))  # with handlers, every send takes the long way


@pytest.mark.parametrize("datamodel", ["python", "ecmascript"])
def test_a_choice_is_fused_once_it_is_hot_and_still_reports_errors(datamodel):
    machine = chart(
        """<datamodel><data id="n" expr="0"/></datamodel>
        <state id="a"><transition event="go" cond="_event.data['k'] > 0">
        <assign location="n" expr="n + 1"/></transition></state>""",
        datamodel,
    ).start()
    assert all(machine.send("go", {"k": 1}) for _ in range(100)) and machine.data == {"n": 100}
    assert machine._instance.root.configuration.choices["go"].reflex is not None
    assert not machine.send("go", {"k": 0})
    (error,) = machine.send("go").errors
    assert (error.line, error.expression, machine.data) == (2, "_event.data['k'] > 0", {"n": 100})


@pytest.mark.parametrize("hot", [1, -1])
def test_a_limit_names_its_expression_whether_fused_or_not(hot):
    body = """<datamodel><data id="n" expr="0"/></datamodel>
        <script>function spin(on) { while (on); return 1 }</script>
        <state><transition event="go" cond="false || n &lt; 0"/><transition event="go">
        <assign location="n" expr="spin(_event.data)"/></transition></state>"""
    with mock.patch.object(reflexes, "HOT", hot):
        machine = chart(body, "ecmascript", limits=statechart.Limits(ecmascript_seconds=0.2)).start()
        assert all(machine.send("go", False) for _ in range(4))
        with pytest.raises(statechart.StepFailed) as caught:
            machine.send("go", True)
    assert (caught.value.limit, caught.value.line) == ("ecmascript_seconds", 4)


@pytest.mark.parametrize(
    "value",
    [
        "[++_event.data.k, whole().data.k]",
        "[whole().data.k++, _event.data.k]",
        "[_event.data.k, Object.keys(_event), Object.isFrozen(_event)]",
        "[_event.data.k, eval('_ev' + 'ent.type')]",
        "[_event.data.k, arguments.length, \\u005fevent.type]",
        "(keep.push(() => _event.data.k), keep.map((f) => f()).slice(0, 1))",
    ],
)
def test_a_fused_expression_sees_the_same_event_as_the_functions_that_it_calls(value):
    body = f"""<datamodel><data id="n"/></datamodel>
        <script>function whole() {{ return _event }}; var keep = []</script>
        <state><transition event="go"><assign location="n" expr={quoteattr(value)}/></transition></state>"""
    payloads = [{"k": 1}, {"k": 2}, {"k": 3}, {"k": Decimal("4.5")}, {"k": 5}]
    fused = trace(body, "ecmascript", payloads, hot=1)
    assert fused == trace(body, "ecmascript", payloads, hot=-1)
    assert not any(errors for _, _, _, errors, _, _ in fused)
