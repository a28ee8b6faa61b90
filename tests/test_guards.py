"""Missing guards, mistyped guards and broken guards."""

import logging
from xml.sax.saxutils import quoteattr

import pytest

from statechart import ChartError, Refused, StepFailed, UsageError
from tests.helpers import chart, scxml

every_model = pytest.mark.parametrize("datamodel", ["python", "ecmascript", "null"])
both_languages = pytest.mark.parametrize("datamodel", ["python", "ecmascript"])

UNGUARDED = """<state id="a">
  <transition event="go" target="b"/>
  <transition event="blank" cond="  " target="b"/>
  <transition event="sure" cond=" true " target="b"/>
  <transition event="never" cond="false" target="b"/>
</state><state id="b"/>"""


@every_model
@pytest.mark.parametrize(
    ("event", "taken"), [("go", True), ("blank", True), ("sure", True), ("never", False)]
)
def test_allow_is_the_default_and_the_standard(datamodel, event, taken):
    loaded = chart(UNGUARDED, datamodel)
    step = loaded.start().send(event)
    assert (bool(step), step.errors, loaded.warnings) == (taken, (), ())


@every_model
def test_error_lists_every_missing_guard(datamodel):
    with pytest.raises(ChartError) as caught:
        chart(UNGUARDED, datamodel, missing_guard="error")
    assert [(p.line, p.code) for p in caught.value.problems] == [(2, "missing-guard"), (3, "missing-guard")]


@every_model
@pytest.mark.parametrize("mode", ["error", "refuse"])
def test_initial_and_history_are_exempt(datamodel, mode):
    body = """<state id="a"><initial><transition target="h"/></initial>
      <history id="h"><transition target="c"/></history><state id="b"/><state id="c"/></state>"""
    assert chart(body, datamodel, missing_guard=mode).start().states == {"c"}


@every_model
@pytest.mark.parametrize("event", ["go", "blank"])
def test_refuse_raises_and_goes_on(datamodel, event):
    machine = chart(UNGUARDED, datamodel, missing_guard="refuse").start()
    with pytest.raises(Refused) as caught:
        machine.send(event)
    refused = caught.value
    assert (refused.reason, refused.status) == ("missing_guard", 409)
    assert (refused.states, refused.allowed) == ({"a"}, ["sure"])
    assert machine.send("sure")


@both_languages
def test_refuse_undoes_the_whole_step(datamodel, clock):
    body = """<datamodel><data id="n" expr="[0]"/></datamodel>
      <state id="a"><transition event="go" cond="true" target="b">
        <assign location="n[0]" expr="1"/><send event="late" delay="1s"/><send type="outbox" event="pay"/>
      </transition></state>
      <state id="b"><transition target="c"/></state><final id="c"/>"""
    machine = chart(body, datamodel, missing_guard="refuse").start(clock=clock)
    before = machine.snapshot()
    with pytest.raises(Refused):
        machine.send("go")
    assert (machine.snapshot(), machine.data, machine.next_due) == (before, {"n": [0]}, None)


def test_a_timer_that_reaches_a_missing_guard_fails_its_step(clock):
    body = '<state><onentry><send event="t" delay="1s"/></onentry><transition event="t"/></state>'
    machine = chart(body, missing_guard="refuse").start(clock=clock)
    clock.advance(1)
    with pytest.raises(StepFailed, match="missing guard"):
        machine.tick()


@pytest.mark.parametrize("caller", ["allow", "refuse", "error"])
@pytest.mark.parametrize("own", ["allow", "refuse", "error"])
def test_the_stricter_mode_holds(caller, own):
    loaded = chart("<state/>", attributes=f'sc:missing-guard="{own}"', missing_guard=caller)
    assert loaded.missing_guard == next(m for m in ("error", "refuse", "allow") if m in (caller, own))


@pytest.mark.parametrize(
    "attributes",
    [
        'sc:missing-guard="eror"',
        'sc:missing-guard=""',
        'sc:missing_guard="error"',
        'sc:missing-guards="error"',
        'missing-guard="error"',
        'xmlns:x="urn:statechart:extension" x:missing-guard="error"',
    ],
)
def test_a_mistyped_demand_is_an_error(attributes):
    with pytest.raises(ChartError):
        chart("<state/>", attributes=attributes)


@pytest.mark.parametrize("invoke", ['<invoke src="child.scxml"/>', "<invoke><content>{}</content></invoke>"])
def test_invoked_charts_inherit_the_mode(tmp_path, invoke):
    child = scxml(UNGUARDED, attributes='sc:missing-guard="allow"')
    (tmp_path / "child.scxml").write_text(child)
    with pytest.raises(ChartError, match="missing guard"):
        chart(f"<state>{invoke.format(child)}</state>", missing_guard="error", folder=tmp_path)


def test_a_child_that_is_named_at_run_time_inherits_it_too(tmp_path):
    (tmp_path / "child.scxml").write_text(scxml(UNGUARDED))
    body = """<state><invoke srcexpr="'child.scxml'"/></state>"""
    (error,) = chart(body, missing_guard="error", folder=tmp_path).start().first_step.errors
    assert "missing guard" in str(error)


@pytest.mark.parametrize(
    ("inside", "hint"),
    [
        *(
            (f'<transition event="e" {name}="False"/>', "'cond'")
            for name in ["cnod", "Cond", "COND", "con", "conds"]
        ),
        ('<transition event="e" guard="False"/>', "'cond'"),
        ('<transition event="e" sc:cond="False"/>', "'cond'"),
        ('<transition event="e" colour="red"/>', "takes:"),
        ('<transition event="e" roles="admin"/>', "'sc:roles'"),
        ('<transition event="e" sc:role="admin"/>', "'sc:roles'"),
        ('<transition event="e" xmlns:sc="urn:other" sc:roles="admin"/>', "urn:statechart:extensions"),
        ('<transition event="e" xmlns:s="http://www.w3.org/2005/07/scxml" s:cond="False"/>', "no prefix"),
        ('<transition event="e"> cond="False"</transition>', "remove it"),
        ('<transition event="e"><cond>False</cond></transition>', "attributes"),
        ('<transition event="e"><banana/></transition>', "namespace"),
        ('<transition event="e"><log colour="red"/></transition>', "takes:"),
        ('<transition event="e" sc:ignore="unknown-attribute" cnod="False"/>', "'cond'"),
        ('<trasnition event="e" cond="False"/>', "<transition>"),
        ('<transition xmlns="http://www.w3.org/2005/07/scxml/" event="e"/>', "use http"),
        ('<onentry><if cond="1"><else cond="False"/></if></onentry>', "takes:"),
        ('<onentry><send event="e" cond="False"/></onentry>', "takes:"),
        ('<onentry><send event="e" dealy="1s"/></onentry>', "'delay'"),
        ("<onEntry/>", "<onentry>"),
    ],
)
def test_a_typo_never_removes_a_guard(inside, hint):
    with pytest.raises(ChartError) as caught:
        chart(f"<state>{inside}</state>")
    assert hint in caught.value.problems[0].hint


@pytest.mark.parametrize("body", ['<state colour="red"/>', "<state><banana/></state>", "<state>note</state>"])
def test_other_unknown_names_are_warnings(body):
    assert [p.severity for p in chart(body, missing_guard="error").warnings] == ["warning"]


BROKEN = """<state id="a">
  <transition event="go" cond="nowhere > 1" target="b"/>
  <transition event="go" target="{}"/>
</state>
<state id="b"/><final id="end"/><state id="fallback"/>
<state id="careful"><transition event="error.execution" target="end"/></state>"""


@every_model
@pytest.mark.parametrize("fallback", ["fallback", "end"])
def test_a_broken_guard_is_false_and_reported(datamodel, fallback, caplog):
    machine = chart(BROKEN.format(fallback), datamodel).start()
    caplog.clear()
    with caplog.at_level(logging.WARNING):
        (error,) = machine.send("go").errors
    assert (machine.states, error.expression, error.line) == ({fallback}, "nowhere > 1", 2)
    assert "nowhere > 1" in caplog.text


@every_model
def test_an_error_that_the_chart_handles_is_not_reported(datamodel):
    machine = chart(BROKEN.format("careful"), datamodel).start()
    assert machine.send("go").errors == ()
    assert machine.done


def guarded_by(cond, datamodel, extra="", **options):
    body = f'{extra}<state><transition event="go" cond={quoteattr(cond)} target="b"/></state><final id="b"/>'
    return chart(body, datamodel, **options)


@pytest.mark.parametrize(
    ("datamodel", "extra", "cond", "hint"),
    [
        ("python", "", "hosted", "call it: hosted()"),
        ("python", "", "1 > 0 and not (hosted)", "call it: hosted()"),
        ("python", "<script>def ok():\n  return False</script>", "ok or False", "call it: ok()"),
        ("python", '<datamodel><data id="ok" expr="lambda: False"/></datamodel>', "ok", "call it: ok()"),
        ("ecmascript", "<script>function ok() { return false }</script>", "ok", "call it: ok()"),
        ("ecmascript", "<script>const ok = (a, b) => false</script>", "1 && (ok || 0);", "call it: ok()"),
        ("ecmascript", "<script>async function ok() { return false }</script>", "ok()", "cannot wait"),
        ("ecmascript", '<datamodel><data id="ok" expr="async x => x"/></datamodel>', "!ok(0)", "cannot wait"),
    ],
)
def test_a_guard_that_tests_a_function_itself(datamodel, extra, cond, hint):
    functions = {"hosted": lambda: False}
    (warning,) = guarded_by(cond, datamodel, extra, functions=functions).warnings
    assert "always true" in warning.message and hint in warning.hint
    with pytest.raises(ChartError, match="always true"):
        guarded_by(cond, datamodel, extra, functions=functions, missing_guard="error")


@pytest.mark.parametrize(
    ("datamodel", "extra", "cond"),
    [
        ("python", "", "hosted() and 'hosted' != 'a'"),
        ("python", "", "any(map(hosted, [1])) or max([1], key=hosted) or hosted is None"),
        ("python", '<datamodel><data id="hosted" expr="False"/></datamodel>', "hosted"),
        ("ecmascript", '<datamodel><data id="a" expr="(1) + 2"/></datamodel>', "a || hosted"),
        ("ecmascript", "<script>function ok() {}</script>", "ok && ok()"),
        ("ecmascript", "<script>function ok() {}</script>", "[1].some(ok) || _event.data.ok || typeof ok"),
        ("ecmascript", "<script>var ok; function arm() { ok = () => 1 }</script>", "ok"),
        ("ecmascript", "<script>// async function ok\nfunction ok() {}</script>", "ok()"),
    ],
)
def test_other_uses_of_a_function_in_a_guard_are_left_alone(datamodel, extra, cond):
    assert not guarded_by(cond, datamodel, extra, functions={"hosted": bool}, missing_guard="error").warnings


def test_an_async_function_of_the_host_never_approves():
    async def verified():
        return False

    with pytest.raises(UsageError, match="'verified' is async"):
        guarded_by("verified()", "python", functions={"verified": verified})
    hidden = guarded_by("verified()", "python", functions={"verified": lambda: verified()})
    step = hidden.start().send("go")
    assert not step and "cannot be async" in str(step.errors[0])
