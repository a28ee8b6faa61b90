"""What charts written for other engines, and by editors, often contain."""

import pytest

import statechart
from tests.helpers import Clock, chart

BOTH = pytest.mark.parametrize("datamodel", ["python", "ecmascript"])


def running(actions, datamodel="ecmascript", top=""):
    """A chart that runs `actions` at the start, and ends in `b` on `go` or in `failed` on an error."""
    return chart(
        f"""<datamodel><data id="x"/></datamodel>{top}<state id="a"><onentry>{actions}</onentry>
        <transition event="go" target="b"/><transition event="error.execution" target="failed"/></state>
        <state id="b"/><state id="failed"/>""",
        datamodel,
    )


@pytest.mark.parametrize(
    ("parent", "first"),
    [
        ('<state id="p">{}</state>', {"a"}),
        ('<state id="p" initial="b">{}</state>', {"b"}),
        ('<state id="p" initial="h">{}</state>', {"a"}),
        ('<parallel id="p">{}</parallel>', {"a", "b"}),
    ],
)
def test_a_history_without_a_default_starts_as_its_parent_does(parent, first):
    inner = '<history id="h"/><state id="a"/><state id="b"/>'
    loaded = chart('<state id="out"><transition event="in" target="h"/></state>' + parent.format(inner))
    assert [warning.code for warning in loaded.warnings] == ["empty"]
    machine = loaded.start()
    machine.send("in")
    assert machine.states == first


def test_a_history_without_a_default_still_remembers():
    loaded = chart(
        """<state id="p"><history id="h"/><transition event="out" target="q"/>
        <state id="a"><transition event="next" target="b"/></state><state id="b"/></state>
        <state id="q"><transition event="in" target="h"/></state>"""
    )
    machine = loaded.start()
    for event in ("next", "out", "in"):
        machine = loaded.restore(machine.snapshot())
        machine.send(event)
    assert machine.states == {"b"}


def test_an_initial_element_at_the_top_is_followed():
    loaded = chart(
        '<initial><transition target="b"><log label="first"/></transition></initial><state/><state id="b"/>',
        missing_guard="error",
    )
    machine = loaded.start()
    assert [warning.code for warning in loaded.warnings] == ["misplaced-element"]
    assert (machine.states, machine.first_step.logs[0].label) == ({"b"}, "first")


@pytest.mark.parametrize("datamodel", ["python", "ecmascript", "null"])
@pytest.mark.parametrize(
    "action",
    [
        '<assign location="x"/>',
        '<assign location="x" expr=" "/>',
        '<assign location="" expr="\'1\'"/>',
        '<if cond=""><raise event="go"/></if>',
        '<foreach array="" item="i"/>',
        '<foreach array="[1]" item=""/>',
        '<send event="go"><param name="p" location=""/></send>',
    ],
)
def test_a_blank_expression_is_malformed(action, datamodel):
    loaded = running(action, datamodel)
    assert "an expression is empty" in [warning.message for warning in loaded.warnings]
    assert loaded.start().states == {"failed"}
    with pytest.raises(statechart.ChartError, match="an expression is empty"):
        chart(f"<state><onentry>{action}</onentry></state>", datamodel, missing_guard="error")


@BOTH
@pytest.mark.parametrize("how", ['delay="0"', 'delayexpr="0"', 'delay="0s" target="#_internal"'])
def test_a_delay_of_zero_is_none(how, datamodel):
    assert running(f'<send event="go" {how}/>', datamodel).start().states == {"b"}


@BOTH
def test_cancelling_a_send_that_never_ran_does_nothing(datamodel):
    clock = Clock()
    machine = running('<send event="go" delay="1s"/><cancel sendidexpr="x"/>', datamodel).start(clock=clock)
    assert (machine.states, machine.next_due) == ({"a"}, clock() + 1)


@BOTH
@pytest.mark.parametrize("tag", ['if cond="1"', 'foreach array="[1]" item="i"'])
def test_content_runs_at_the_deepest_nesting_that_loads(tag, datamodel):
    actions = f"<{tag}>" * 199 + '<raise event="go"/>' + f"</{tag.split()[0]}>" * 199
    assert running(actions, datamodel).start().states == {"b"}


@pytest.mark.parametrize(
    "script",
    [
        "let first = 1, n = 2, unused = () => 1",
        "const n = 2; const helper = () => 1 // a comment",
        "'use strict'; var n = 2",
        "var n = 2; { let n = 3 }",
        "const { k: [n] } = { k: [2] }",
    ],
)
def test_a_script_declares_globals_but_keeps_its_temporaries(script):
    loaded = running(f'<script>{script}</script><assign location="n" expr="n + 1"/>')
    assert loaded.restore(loaded.start().snapshot()).data == {"x": None, "n": 3}


def test_a_let_stays_one_variable_with_the_functions_of_its_script():
    actions = '<script>let n = 0; function up() { n++ }</script><script>up()</script><log expr="n"/>'
    assert running(actions).start().first_step.logs[0].value == 1


def test_a_let_that_hides_a_global_leaves_it_alone():
    actions = '<script>let x = 5; let y = 6</script><log expr="[x, y]"/>'
    assert running(actions, top="<script>var y = 1</script>").start().first_step.logs[0].value == [None, 1]


LOST = (
    '<state id="a"><onentry><send event="e" target="#_gone" delay="1s"/></onentry>{}</state><state id="b"/>'
)


@pytest.mark.parametrize("handled", [False, True])
def test_a_delayed_send_without_a_receiver_is_reported_unless_handled(handled, caplog):
    clock = Clock()
    handler = '<transition event="error.communication" target="b"/>' * handled
    machine = chart(LOST.format(handler)).start(clock=clock)
    clock.advance(1)
    (step,) = machine.tick()
    assert machine.states == {"b" if handled else "a"}
    assert len(step.errors) == caplog.text.count("#_gone") == (not handled)


def test_such_a_send_does_not_block_a_stored_instance(tmp_path):
    clock = Clock()
    with statechart.connect(tmp_path / "db", clock=clock) as store:
        store.create(chart(LOST.format('<transition event="go" target="b"/>')), "i")
        clock.advance(1)
        assert store.send("i", "go").states == {"b"}


@pytest.mark.parametrize(
    "other",
    [
        "x = {f: 1}.f // f",
        "[1].map(f => f)",
        "[1].map(function (a, f) { return f })",
        "const {f} = {f: 1}; x = f",
        "let a = 1, f = 2; x = f",
        "x = 'f'",
    ],
)
def test_a_temporary_stays_local_when_others_only_share_its_name(other):
    loaded = running(f"<script>const f = () => 1</script><script>{other}</script>")
    machine = loaded.restore(loaded.start().snapshot())
    assert (machine.states, list(machine.data)) == ({"a"}, ["x"])
